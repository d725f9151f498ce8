"""What the harness gives a system, and what it expects of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple


class BenchBatch(NamedTuple):
    """Sentences, as ids or as text, and the ``numbers`` of their lines.

    With ``forced``, every output has exactly ``max_len`` tokens before EOS.
    """

    sources: list[Any]
    max_len: int
    forced: bool = False
    numbers: Sequence[int] = ()


@dataclass(frozen=True)
class Setup:
    """How a system is to run.

    Attributes:
        scratch: a folder for its conversion of the model.
        preload: modules that its process imports before it counts memory.
        workers: batches at once, which share the threads.
        mkl: whether CTranslate2 uses packed MKL products.
        products: how the graphs of `exported` make theirs.
    """

    device: str
    precision: str
    threads: int
    shortlist_size: int
    scratch: Path
    preload: tuple[str, ...] = ()
    workers: int = 1
    mkl: bool = False
    products: str = ""


class LoadedSystem(NamedTuple):
    """``decode`` takes batches and a beam. For ids it returns each sentence's ids with EOS, and for text, text.

    ``score`` takes sources and their translations, and returns the log-probabilities of each one's pieces and EOS.
    ``products`` returns the int8 multiply-adds since its last call, and the most that a second could hold.
    """

    description: str
    decode: Callable[[list[BenchBatch], int], list[Any]]
    state_bytes: Callable[[int, int], int] | None = None
    score: Callable[[list[str], list[str]], list[list[float]]] | None = None
    products: Callable[[], tuple[float, float]] | None = None


class Launch(NamedTuple):
    """One variant of the row ``name``. Its process calls ``load(setup)``."""

    name: str
    load: Callable[[Setup], LoadedSystem]
    setup: Setup
