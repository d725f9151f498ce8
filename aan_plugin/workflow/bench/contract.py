"""What a benchmark gives a system, and what it expects of one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Batch(NamedTuple):
    """Sentences, as ids or as text. With ``forced``, every output has exactly ``max_len`` tokens before EOS."""

    sources: list[Any]
    max_len: int
    forced: bool = False


@dataclass(frozen=True)
class Setup:
    """``workers`` (batches at once, sharing the threads) and ``mkl`` (packed MKL products) are CTranslate2's."""

    device: str
    precision: str
    threads: int
    shortlist: int
    workers: int = 1
    mkl: bool = False


class System(NamedTuple):
    """``decode`` takes batches and a beam. For ids it returns each sentence's ids with EOS, and for text, text.

    ``score`` takes sources and their translations, and returns the log-probabilities of each one's pieces and EOS.
    """

    description: str
    decode: Callable[[list[Batch], int], list[Any]]
    state_bytes: Callable[[int, int], int] | None = None
    score: Callable[[list[str], list[str]], list[list[float]]] | None = None
