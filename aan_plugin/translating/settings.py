"""The choices that decide a line's translation."""

import math
from dataclasses import dataclass, field
from numbers import Real

from aan_plugin.engine.search import SearchOptions, require_count
from aan_plugin.errors import InputError


@dataclass(frozen=True)
class Settings:
    """All that decides a line's translation besides the model. ``shortlist`` is its size, or None for no shortlist."""

    search: SearchOptions = field(default_factory=SearchOptions)
    max_len_a: float = 2
    max_len_b: int = 10
    shortlist: int | None = None

    def __post_init__(self) -> None:
        require_count("--max-len-b", self.max_len_b, 0)
        if not isinstance(self.max_len_a, Real) or not 0 <= self.max_len_a < math.inf:
            raise InputError(f"--max-len-a must be a number, at least 0, not {self.max_len_a!r}")
        if self.shortlist is not None:
            require_count("--shortlist-size", self.shortlist, 8)
