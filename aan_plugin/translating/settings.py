"""The choices that decide a line's translation."""

import math
from dataclasses import dataclass, field
from numbers import Real

from aan_plugin.engine.search import SearchOptions, require_count
from aan_plugin.errors import OptionError

SPLITS = ("sentences", "none")
SHORTLIST_SIZE = 2048
_SMALLEST_SHORTLIST = 8
MOST_PIECES = 1_000_000  # beyond any model's positions


@dataclass(frozen=True)
class Settings:
    """All that decides a line's translation besides the model.

    Attributes:
        shortlist: its size, or None for no shortlist.
        split: one of ``SPLITS``, or None for the model folder's default.
        carry: whether what the model cannot say is carried over to the translation.
    """

    search: SearchOptions = field(default_factory=SearchOptions)
    max_len_a: float = 2
    max_len_b: int = 10
    shortlist: int | None = None
    split: str | None = None
    carry: bool = True

    def __post_init__(self) -> None:
        require_count("max_len_b", self.max_len_b, 0)
        if not isinstance(self.max_len_a, Real) or not 0 <= self.max_len_a < math.inf:
            raise OptionError(f"`max_len_a` must be a number, at least 0, not {self.max_len_a!r}")
        if self.shortlist is not None:
            require_count("shortlist_size", self.shortlist, _SMALLEST_SHORTLIST)
        if self.split is not None and self.split not in SPLITS:
            raise OptionError(f"`split` must be {' or '.join(SPLITS)}, not {self.split!r}")
        if self.carry not in (True, False):
            raise OptionError(f"`carry` must be True or False, not {self.carry!r}")

    @classmethod
    def from_options(
        cls,
        *,
        beam: int,
        nbest: int,
        lenpen: float,
        search: str,
        max_len_a: float,
        max_len_b: int,
        no_repeat_ngram_size: int,
        shortlist: bool | int,
        shortlist_size: int | None,
        split: str | None,
        carry: bool,
    ) -> "Settings":
        """From the options that `aan translate` and ``Translator`` share. None has a default, so none is forgotten."""
        require_count("no_repeat_ngram_size", no_repeat_ngram_size, 0)
        ngram = min(no_repeat_ngram_size, MOST_PIECES)
        options = SearchOptions(beam, nbest, lenpen, no_repeat_ngram_size=ngram, rule=search)
        return cls(options, max_len_a, max_len_b, _shortlist_size(shortlist, shortlist_size), split, carry)

    def length_limit(self, source_length: int) -> int:
        """The most pieces that a translation may have. The engine lowers it to the model's positions."""
        limit = min(self.max_len_a, MOST_PIECES) * source_length + min(self.max_len_b, MOST_PIECES)
        return max(self.search.min_len, int(limit))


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
