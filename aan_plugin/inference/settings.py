"""The choices that decide a line's translation."""

import math
from dataclasses import dataclass, field
from numbers import Real
from typing import TypeVar

from aan_plugin.engine.search import SearchOptions, require_count
from aan_plugin.errors import OptionError
from aan_plugin.formats.folder import Defaults

SPLITS = ("sentences", "none")
SHORTLIST_SIZE = 2048
_SMALLEST_SHORTLIST = 8
MOST_PIECES = 1_000_000  # beyond any model's positions

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Settings:
    """All that decides a line's translation besides the model.

    Attributes:
        shortlist: its size, or None for no shortlist.
        split: one of ``SPLITS``, or None for the model folder's default.
        source, target: the languages, or None for the model folder's.
        carry: whether what the model cannot say is carried over to the translation, and the translation checked and
            repaired. None does so if the model folder says that it translates.
        fast: whether the search may be inexact (see fast.py).
        seed: with a line's number, it decides the line's samples.
        scored: False says that nobody reads the scores, which may then be NaN.
    """

    search: SearchOptions = field(default_factory=SearchOptions)
    max_len_a: float = 2
    max_len_b: int = 10
    shortlist: int | None = None
    split: str | None = None
    carry: bool | None = None
    source: str | None = None
    target: str | None = None
    fast: bool = False
    scored: bool = True
    seed: int = 1

    def __post_init__(self) -> None:
        require_count("max_len_b", self.max_len_b, 0)
        require_count("seed", self.seed, 0)
        if not isinstance(self.max_len_a, Real) or not 0 <= self.max_len_a < math.inf:
            raise OptionError(f"`max_len_a` must be a number, at least 0, not {self.max_len_a!r}")
        if self.shortlist is not None:
            require_count("shortlist_size", self.shortlist, _SMALLEST_SHORTLIST)
        if self.split is not None and self.split not in SPLITS:
            raise OptionError(f"`split` must be {' or '.join(SPLITS)}, not {self.split!r}")
        for side, code in (("source", self.source), ("target", self.target)):
            if not isinstance(code, str | None):
                raise OptionError(f"`{side}` must be a language's code, not {code!r}")
        if self.carry not in (True, False, None):
            raise OptionError(f"`carry` must be True, False or None, not {self.carry!r}")
        if self.fast not in (True, False):
            raise OptionError(f"`fast` must be True or False, not {self.fast!r}")

    @classmethod
    def from_options(
        cls,
        defaults: Defaults,
        *,
        source: str | None,
        target: str | None,
        beam: int | None,
        nbest: int,
        lenpen: float | None,
        search: str,
        max_len_a: float | None,
        max_len_b: int | None,
        no_repeat_ngram_size: int | None,
        shortlist: bool | int,
        shortlist_size: int | None,
        split: str | None,
        carry: bool | None,
        fast: bool,
        sampling: bool,
        sampling_topk: int | None,
        sampling_topp: float | None,
        temperature: float,
        seed: int,
    ) -> "Settings":
        """From the options that `aan translate` and ``Translator`` share. All are required, so none is forgotten.

        An option that is None takes the model folder's default, or failing that ours. A user's length limit replaces
        both the folder's ``min_len`` and its ``max_len``.
        """
        min_len = SearchOptions.min_len
        if max_len_a is None and max_len_b is None:
            min_len = _first(defaults.min_len, min_len)
            if defaults.max_len is not None:
                max_len_a, max_len_b = 0, defaults.max_len
        ngram = _first(no_repeat_ngram_size, defaults.no_repeat_ngram_size, 0)
        require_count("no_repeat_ngram_size", ngram, 0)
        options = SearchOptions(
            beam=_sampling_beam(beam, nbest) if sampling else beam_width(beam, defaults),
            nbest=nbest,
            lenpen=_first(lenpen, defaults.lenpen, SearchOptions.lenpen),
            min_len=min_len,
            no_repeat_ngram_size=min(ngram, MOST_PIECES),
            rule=search,
            temperature=temperature,
            sampling=sampling,
            sampling_topk=sampling_topk,
            sampling_topp=sampling_topp,
        )
        max_len_a = _first(max_len_a, defaults.max_len_a, cls.max_len_a)
        max_len_b = _first(max_len_b, defaults.max_len_b, cls.max_len_b)
        size = _shortlist_size(shortlist, shortlist_size)
        return cls(options, max_len_a, max_len_b, size, split, carry, source, target, fast, seed=seed)

    def length_limit(self, source_length: int) -> int:
        """The most pieces that a translation may have. The engine lowers it to the model's positions."""
        limit = min(self.max_len_a, MOST_PIECES) * source_length + min(self.max_len_b, MOST_PIECES)
        return max(self.search.min_len, int(limit))


def beam_width(beam: int | None, defaults: Defaults) -> int:
    return _first(beam, defaults.beam, SearchOptions.beam)


def _sampling_beam(beam: int | None, samples: int) -> int:
    """fairseq's users give the number of samples as the beam too. The search refuses any other but 1."""
    return 1 if beam is None or beam == samples else beam


def _first(*choices: _Value | None) -> _Value:
    return next(choice for choice in choices if choice is not None)


def _shortlist_size(shortlist: bool | int, size: int | None) -> int | None:
    """In Python, ``shortlist`` may itself be the size."""
    if shortlist is True:
        return SHORTLIST_SIZE if size is None else size
    if not shortlist:
        return size
    require_count("shortlist", shortlist, _SMALLEST_SHORTLIST)
    if size not in (None, shortlist):
        raise OptionError(f"`shortlist` is {shortlist} but `shortlist_size` is {size!r}; give only one size")
    return shortlist
