"""The state of a beam search over a fixed number of slots, each holding one sentence. It stays on the device."""

from typing import NamedTuple

import torch
from torch import Tensor

from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.spec import EOS

STEP, LIMIT, SOURCE_LENGTH, KEPT, DONE = range(5)  # the columns of SearchState.status


class Shape(NamedTuple):
    """Room for ``slots`` sentences of ``source`` tokens, and ``positions`` steps."""

    slots: int
    source: int
    positions: int
    shortlist: int = 0


class RowIndex(NamedTuple):
    """Where each hypothesis of the active slots stands. Row ``i * beam + k`` is beam k of the i-th active slot.

    Each slot has two halves of recurrent state, which swap roles at every step. A row reads its parent's state in one
    (``read``; -1 at the first step) and writes its own in the other (``write``), so reordering beams moves nothing.
    """

    token: Tensor
    position: Tensor
    read: Tensor
    write: Tensor


class SearchState:
    """The tensors are int32 or fp32. There is one slot more than asked for: the idle one, which pads a batch.

    Attributes:
        status: slot x 5; see the column names above.
        tokens, parents, scores: slot x position x beam. The input at that position, the beam that it came from, and the
            summed log-probability. The flat index into these is a *cell*.
        lineage: for each row of recurrent state, the cell of each of its positions. Only a key/value cache and n-gram
            blocking look back, so otherwise it is None.
        kept_at: slot x beam x 2. The step and beam at which each finished hypothesis ended.
        kept_scores: slot x beam x 2. Its sum, and its sum divided by the length penalty.
        active: the slots that a step works on.
    """

    def __init__(self, shape: Shape, options: SearchOptions, looks_back: bool, device: torch.device) -> None:
        def ints(*size: int) -> Tensor:
            return torch.zeros(size, dtype=torch.int32, device=device)

        slots, beam = shape.slots + 1, options.beam
        self.shape, self.options, self.beam, self.idle = shape, options, beam, shape.slots
        self.status = ints(slots, 5)
        self.status[:, SOURCE_LENGTH] = self.status[:, DONE] = 1
        self.tokens = ints(slots, shape.positions, beam).fill_(EOS)
        self.parents = ints(slots, shape.positions, beam)
        self.scores = ints(slots, shape.positions, beam).float()
        self.scores[:, 0, 1:] = -torch.inf
        self.state_rows = slots * 2 * beam
        self.lineage = ints(self.state_rows, shape.positions) if looks_back or options.no_repeat_ngram_size else None
        self.kept_at = ints(slots, beam, 2)
        self.kept_scores = ints(slots, beam, 2).float()
        self.penalties = torch.from_numpy(options.penalties(shape.positions)).to(device, torch.float32)
        self.active = ints(shape.slots).fill_(self.idle)
