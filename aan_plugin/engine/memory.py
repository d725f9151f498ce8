"""Zeroed buffers on the CPU. Large ones come straight from the system: a page costs nothing until it is written."""

import contextlib
import math
import mmap

import numpy as np
from numpy.typing import DTypeLike

HUGE_PAGE = 2 << 20
_CACHE_LINE = 64


def mapped_zeros(size: int, huge_pages: bool = False) -> np.ndarray:
    """That many bytes. Huge pages suit what every step streams through, where the system has them."""
    try:
        memory = mmap.mmap(-1, size + HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError:
        raise MemoryError from None
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE if huge_pages else mmap.MADV_NOHUGEPAGE)
    return _aligned(np.frombuffer(memory, np.uint8), HUGE_PAGE)[:size]


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """They start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= HUGE_PAGE:
        return mapped_zeros(size).view(dtype).reshape(shape)
    return _aligned(np.zeros(size + _CACHE_LINE, np.uint8), _CACHE_LINE)[:size].view(dtype).reshape(shape)


class Arena:
    """Zeroed bytes, end to end on huge pages, so that the prefetching of one matrix runs on into the next."""

    def __init__(self) -> None:
        self._rest = np.zeros(0, np.uint8)

    def take(self, size: int) -> np.ndarray:
        if size > len(self._rest):
            self._rest = mapped_zeros(max(size, 8 * HUGE_PAGE), huge_pages=True)
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken


def give_back(part: np.ndarray) -> None:
    """Return the whole pages of a contiguous part of `mapped_zeros` to the system. Other buffers keep theirs."""
    whole = part
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole.base, memoryview):
        return
    memory, offset = whole.base.obj, part.ctypes.data - whole.ctypes.data
    start = offset + -offset % mmap.PAGESIZE
    length = (offset + part.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if isinstance(memory, mmap.mmap) and length > 0:
        memory.madvise(mmap.MADV_DONTNEED, start, length)


def _aligned(block: np.ndarray, boundary: int) -> np.ndarray:
    return block[-block.ctypes.data % boundary :]
