"""Loads the compiled core and turns kernel calls into the records that it replays (see core.h)."""

import ctypes
import functools
import logging
import os
import struct
import weakref
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from numpy import ndarray

logger = logging.getLogger(__name__)

Argument = ndarray | int | float | None
_CALL_FIELDS = 48


class Core:
    """The shared library. ``instruction_sets`` lists those that this CPU can run, the best last."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.dll = dll = ctypes.CDLL(os.fspath(path))
        pointer, size = ctypes.c_void_p, ctypes.c_int64
        dll.aan_find.argtypes, dll.aan_find.restype = [ctypes.c_int, ctypes.c_char_p, size], pointer
        dll.aan_open.argtypes, dll.aan_open.restype = [ctypes.c_int], pointer
        dll.aan_close.argtypes, dll.aan_close.restype = [pointer], None
        dll.aan_run.argtypes = [pointer, ctypes.c_char_p, size, size]
        found = dll.aan_instruction_sets()
        self.instruction_sets = [name for bit, name in ((1, "avx2"), (2, "avx512")) if found & bit]


@functools.cache
def installed() -> Core | None:
    """The core that was built beside this file, if any."""
    for suffix in EXTENSION_SUFFIXES:
        path = Path(__file__).with_name(f"_core{suffix}")
        if path.exists():
            try:
                return Core(path)
            except OSError as error:
                logger.warning("cannot load the native core, so the torch kernels will run: %s", error)
    return None


class Machine:
    """The core's thread pool, and the kernels of one instruction set."""

    def __init__(self, core: Core, instruction_set: str, threads: int) -> None:
        self._dll, self._wide, self._threads = core.dll, instruction_set == "avx512", threads
        self._kernels: dict[str, int] = {}
        self._owner = self._context = 0

    def encode(self, name: str, arguments: tuple[Argument, ...]) -> bytes:
        """An array stands for its address, and None for a null pointer."""
        if name not in self._kernels:
            kernel = self._dll.aan_find(self._wide, name.encode(), 8 * len(arguments))
            if not kernel:
                raise RuntimeError(f"the native core is from another version (at {name}); reinstall aan-plugin")
            self._kernels[name] = kernel
        layout = "".join(["d" if type(value) is float else "q" for value in arguments])
        values = [value.ctypes.data if isinstance(value, ndarray) else value or 0 for value in arguments]
        return struct.pack(f"=q{layout}", self._kernels[name], *values).ljust(8 * _CALL_FIELDS, b"\0")

    def run(self, calls: bytes, repeats: int = 1) -> None:
        if self._owner != os.getpid():  # a forked child has none of its parent's threads
            self._context = self._dll.aan_open(self._threads)
            if not self._context:
                raise MemoryError
            self._owner = os.getpid()
            weakref.finalize(self, _close, self._dll, self._context, self._owner).atexit = False
        if self._dll.aan_run(self._context, calls, len(calls) // (8 * _CALL_FIELDS), repeats):
            raise MemoryError


def _close(dll: ctypes.CDLL, context: int, owner: int) -> None:
    if owner == os.getpid():
        dll.aan_close(context)
