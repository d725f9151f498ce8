"""Loads the compiled core, asks it for its layouts and sizes, and runs programs on it (see core.cpp)."""

import ctypes
import functools
import json
import logging
import os
import weakref
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from aan_plugin.engine.kernels import int8
from aan_plugin.engine.kernels.native.layout import Arguments, CoreMismatchError, KernelLayout, Program
from aan_plugin.engine.spec import ACTIVATIONS

logger = logging.getLogger(__name__)

_HANDLE, _INTEGER = ctypes.c_void_p, ctypes.c_int64
_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "aan_describe": (ctypes.c_char_p, []),
    "aan_packed_bytes": (_INTEGER, [_HANDLE, _INTEGER, _INTEGER, _INTEGER, _INTEGER]),
    "aan_quantised_row_bytes": (_INTEGER, [_INTEGER]),
    "aan_open": (_HANDLE, [_HANDLE, _INTEGER]),
    "aan_close": (None, [_HANDLE]),
    "aan_run": (_INTEGER, [_HANDLE, ctypes.c_char_p, _INTEGER, _INTEGER]),
}


class Core:
    """The shared library.

    Attributes:
        description: what ``aan_describe`` answers.
        instruction_sets: those that this CPU can run, the best last.
        activations: each activation's code.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.functions = self._load(path)
        self.description = json.loads(self.functions.aan_describe())
        self.instruction_sets: list[str] = list(self.description["instruction_sets"])
        self.activations: dict[str, int] = self.description["activations"]
        if self.description["rotation_block"] != int8.BLOCK:
            raise CoreMismatchError(f"it rotates blocks of {self.description['rotation_block']}, not {int8.BLOCK}")
        if missing := sorted(set(ACTIVATIONS) - set(self.activations)):
            raise CoreMismatchError(f"it has no activation {missing[0]}")

    def _load(self, path: str | os.PathLike[str]) -> Any:
        library = ctypes.CDLL(os.fspath(path))
        for name, (result, parameters) in _FUNCTIONS.items():
            if not hasattr(library, name):
                raise CoreMismatchError(f"{path} has no {name}")
            function = getattr(library, name)
            function.restype, function.argtypes = result, parameters
        return library

    def run(self, context: int, program: Program, repeats: int) -> None:
        if self.functions.aan_run(context, b"".join(program.calls), len(program.calls), repeats):
            raise MemoryError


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
        self._core, self._threads = core, threads
        self._set = core.description["instruction_sets"][instruction_set]
        self._layouts: dict[str, KernelLayout] = {}
        self._owner = self._context = 0
        self.title: str = self._set["title"]

    def packed_bytes(self, outputs: int, inputs: int, is_int8: bool, is_int4: bool = False) -> int:
        return self._core.functions.aan_packed_bytes(self._set["handle"], outputs, inputs, is_int8, is_int4)

    def quantised_row_bytes(self, inputs: int) -> int:
        return self._core.functions.aan_quantised_row_bytes(inputs)

    def encode(self, name: str, arguments: Arguments, program: Program) -> None:
        """Add a call of this kernel to the program."""
        if name not in self._layouts:
            if name not in self._set["kernels"]:
                raise CoreMismatchError(f"it has no kernel {name}")
            call = self._core.description
            kernel = self._set["kernels"][name]
            self._layouts[name] = KernelLayout(name, kernel, call["arguments_offset"], call["call_bytes"])
        self._layouts[name].encode(arguments, program)

    def run(self, program: Program, repeats: int = 1) -> None:
        if self._owner != os.getpid():  # a forked child has none of its parent's threads
            self._context = self._core.functions.aan_open(self._set["handle"], self._threads)
            if not self._context:
                raise MemoryError
            self._owner = os.getpid()
            weakref.finalize(self, _close, self._core, self._context, self._owner).atexit = False
        self._core.run(self._context, program, repeats)


def _close(core: Core, context: int, owner: int) -> None:
    if owner == os.getpid():
        core.functions.aan_close(context)
