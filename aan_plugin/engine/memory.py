"""Large zeroed buffers on the CPU, straight from the system: a page costs nothing until it is written."""

import contextlib
import mmap

import torch
from torch import Tensor

HUGE_PAGE = 2 << 20


def mapped_zeros(size: int, huge_pages: bool = False) -> Tensor:
    """That many bytes. Huge pages suit what every step streams through, where the system has them."""
    try:
        memory = mmap.mmap(-1, size + HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError:
        raise MemoryError from None
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE if huge_pages else mmap.MADV_NOHUGEPAGE)
    block = torch.frombuffer(memory, dtype=torch.uint8)
    return block[-block.data_ptr() % HUGE_PAGE :][:size]
