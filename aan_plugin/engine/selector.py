"""A low-rank preview of the output layer, which picks the few pieces that are worth scoring exactly."""

from typing import NamedTuple

import numpy as np

from aan_plugin.engine.kernels.contract import Kernels, PackedSelector
from aan_plugin.engine.rounding import PREVIEW, Rounding
from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.spec import StackSpec
from aan_plugin.errors import InputError

_WIDEST_MARGIN = 40.0  # it leaves the limit to `most`; kernels need a finite one to narrow their picks quickly


class Selector(NamedTuple):
    """The preview of a final decoder state ``y`` is ``up @ down @ (y - mean) + bias``. The arrays are fp32.

    Of the ordinary pieces (not PAD, EOS or UNK), it picks those within ``margin`` of the best, and at most ``most``.
    They are scored exactly, and so are EOS, UNK and a forced piece. The softmax is taken over those alone.
    """

    mean: np.ndarray
    down: np.ndarray
    up: np.ndarray
    bias: np.ndarray
    most: int
    margin: float
    rounding: Rounding = Rounding()

    def pack(self, decoder: StackSpec, kernels: Kernels) -> PackedSelector:
        dim, pieces, rank = decoder.dim, decoder.vocabulary, len(self.down)
        arrays = self.mean, self.down, self.up, self.bias
        fits = [array.shape for array in arrays] == [(dim,), (rank, dim), (pieces, rank), (pieces,)] and 0 < rank <= dim
        if not (fits and self.most >= 1 and self.margin >= 0 and all(np.isfinite(array).all() for array in arrays)):
            raise InputError("the selector of the output layer is damaged, or was made for another model")
        down, up = kernels.pack(self.down, -self.down @ self.mean), kernels.pack(self.up, self.bias)
        if int4 := self.rounding.layer(PREVIEW, pieces, rank):
            up = kernels.as_int4(kernels.with_int4(up, int4))
        return PackedSelector(down, up, min(self.most, pieces), float(self.margin))


def widened(selector: PackedSelector, options: SearchOptions) -> PackedSelector:
    """The selector with picks for every place that the search would fill.

    EOS is always scored. Were its betters left out, an unlikely EOS would take their place and end a hypothesis early.
    """
    most = max(selector.most, min(options.window, selector.up.outputs))
    return selector._replace(most=most, margin=max(selector.margin, min(options.threshold, _WIDEST_MARGIN)))
