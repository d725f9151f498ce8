"""What goes into a search and what comes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from aan_plugin.engine.spec import EOS
from aan_plugin.errors import OptionError

RULES = ("fairseq", "paper")
MAX_BEAM = 128
MAX_SAMPLES = 1024
_COLDEST_SEARCH = 0.001  # below this temperature, logits outgrow the range in which kernels compare beams


@dataclass(frozen=True)
class SearchOptions:
    """The options of fairseq's search, under its names.

    Under the rule "fairseq", a score is divided by ``n ** lenpen`` and the first ``beam`` hypotheses to end are kept.
    Under "paper", it is divided by ``((5 + n) / 6) ** lenpen`` and the search goes on until no live hypothesis can beat
    the ``beam`` best that have ended. ``n`` counts EOS.

    With ``free_prefix``, a forced token scores 0, as in transformers, and not its real log-probability.

    Four options make the search inexact:

    - A continuation is dropped if its sum is more than ``threshold`` below the step's best, or below the sum with
      which it would tie the best hypothesis that has ended.
    - A beam is dropped if its last ``recombine`` tokens are those of a better one, since the two would go on alike.
    - ``selects`` uses the model's selector (selector.py), if it has one and there is no shortlist or n-gram blocking.
    - ``rounded`` uses the int4 weights and the int8 keys and values that come with the selector (rounding.py).

    Greedy search needs no softmax. With ``scored`` False it may leave that out, and all its scores are NaN.

    With ``sampling``, the beam is 1, and a request gets ``nbest`` independent samples in the order of their drawing.
    After all bans, a token is drawn from the ``sampling_topk`` likeliest, or from the fewest whose probabilities reach
    ``sampling_topp``, and any that tie with the last of those. Its score is not normalised again. There is no selector.
    """

    beam: int = 4
    nbest: int = 1
    lenpen: float = 1.0
    min_len: int = 1
    unkpen: float = 0.0
    temperature: float = 1.0
    no_repeat_ngram_size: int = 0
    rule: str = "fairseq"
    free_prefix: bool = False
    threshold: float = math.inf
    recombine: int = 0
    rounded: bool = False
    selects: bool = False
    scored: bool = True
    sampling: bool = False
    sampling_topk: int | None = None
    sampling_topp: float | None = None

    def __post_init__(self) -> None:
        require_count("beam", self.beam, 1, MAX_BEAM)
        require_count("nbest", self.nbest, 1, MAX_SAMPLES if self.sampling else self.beam)
        self._check_sampling()
        require_count("recombine", self.recombine, 0)
        require_count("min_len", self.min_len, 0)
        require_count("no_repeat_ngram_size", self.no_repeat_ngram_size, 0)
        if not isinstance(self.lenpen, Real) or not abs(self.lenpen) <= 10:
            raise OptionError(f"`lenpen` must be a number from -10 to 10, not {self.lenpen!r}")
        if not isinstance(self.temperature, Real) or not 0 < float(self.temperature) < math.inf:
            raise OptionError(f"`temperature` must be above 0, not {self.temperature!r}")
        if self.temperature < _COLDEST_SEARCH and not self.sampling:
            raise OptionError(f"`temperature` must be at least {_COLDEST_SEARCH} without `sampling`")
        if not isinstance(self.unkpen, Real) or not float(self.unkpen) > -math.inf:
            raise OptionError(f"`unkpen` must be a number, not {self.unkpen!r}")
        if not isinstance(self.threshold, Real) or not float(self.threshold) >= 0:
            raise OptionError(f"`threshold` must be at least 0, not {self.threshold!r}")
        if not self.scored and (self.beam > 1 or self.rule != "fairseq"):
            raise OptionError("only greedy search under fairseq's rule can do without scores")
        if self.rule not in RULES:
            raise OptionError(f"`search` must be one of {', '.join(RULES)}, not {self.rule!r}")

    def _check_sampling(self) -> None:
        topk, topp = self.sampling_topk, self.sampling_topp
        if self.sampling not in (True, False):
            raise OptionError(f"`sampling` must be True or False, not {self.sampling!r}")
        if self.sampling and self.beam > 1:
            raise OptionError("`sampling` has no `beam`: leave it out, or make it the number of samples")
        if topk is not None:
            require_count("sampling_topk", topk, 1)
        if topp is not None and (not isinstance(topp, Real) or not 0 < float(topp) <= 1):
            raise OptionError(f"`sampling_topp` must be above 0 and at most 1, not {topp!r}")
        if topk is not None and topp is not None:
            raise OptionError("`sampling_topk` and `sampling_topp` exclude each other")
        if not self.sampling and (topk or topp):
            raise OptionError(f"`sampling_top{'k' if topk else 'p'}` needs `sampling`")

    @property
    def window(self) -> int:
        """How many of a step's best candidates may end a hypothesis; also, how many each beam must supply."""
        return 2 * self.beam if self.rule == "paper" else self.beam

    def penalties(self, positions: int) -> np.ndarray:
        """The divisor of the score of a hypothesis that ends at each step."""
        n = np.arange(1, positions + 1, dtype=np.float64)
        return ((5 + n) / 6 if self.rule == "paper" else n) ** self.lenpen


class Request(NamedTuple):
    """A sentence's ids with EOS, and the most tokens that its translation may have before EOS.

    A shortlist holds the only ids that may be chosen: distinct, starting 0, 1, 2, 3, as many as in the call's others.

    Every hypothesis starts with ``prefix``, at its real log-probability, as far as ``max_len`` allows. As in fairseq, a
    PAD in it leaves that step free, and ``min_len`` does not hold within it. An EOS in it ends the only hypothesis.

    ``start`` is the decoder's first input. It is no part of a hypothesis. ``seed`` decides all the request's samples.
    """

    source: Sequence[int] | np.ndarray
    max_len: int
    shortlist: np.ndarray | None = None
    prefix: Sequence[int] = ()
    start: int = EOS
    seed: int = 0


class Hypothesis(NamedTuple):
    """``tokens`` ends with EOS. Scores are natural logarithms. ``truncated`` means that the length limit ended it."""

    tokens: np.ndarray
    score: float
    token_scores: np.ndarray
    truncated: bool


def require_count(name: str, value: object, low: int, high: float = math.inf) -> None:
    """``name`` is the Python parameter's."""
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise OptionError(f"`{name}` must be a whole number, {bounds}, not {value!r}")
