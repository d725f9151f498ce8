"""The choices that decide a line's translation."""

import math
from dataclasses import dataclass, field
from numbers import Real

from aan_plugin.engine.search import SearchOptions, require_count
from aan_plugin.errors import InputError

SPLITS = ("sentences", "none")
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
        require_count("--max-len-b", self.max_len_b, 0)
        if not isinstance(self.max_len_a, Real) or not 0 <= self.max_len_a < math.inf:
            raise InputError(f"--max-len-a must be a number, at least 0, not {self.max_len_a!r}")
        if self.shortlist is not None:
            require_count("--shortlist-size", self.shortlist, 8)
        if self.split is not None and self.split not in SPLITS:
            raise InputError(f"--split must be {' or '.join(SPLITS)}, not {self.split!r}")
        if self.carry not in (True, False):
            raise InputError(f"carry must be True or False, not {self.carry!r}")

    def length_limit(self, source_length: int) -> int:
        """The most pieces that a translation may have. The engine lowers it to the model's positions."""
        limit = min(self.max_len_a, MOST_PIECES) * source_length + min(self.max_len_b, MOST_PIECES)
        return max(self.search.min_len, int(limit))
