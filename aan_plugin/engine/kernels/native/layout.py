"""Fills the core's structures of arguments by name, from the layouts that the core itself gives (see layout.h)."""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from aan_plugin.errors import InputError

Arguments = Mapping[str, Any]
"""By field name: a number, a numpy array, None for a null pointer, or the ``Arguments`` of an inner structure."""

_FORMATS = {"integer": "q", "real": "d", "array": "Q", "rows": "Qq"}  # rows are an address and a stride


class CoreMismatchError(InputError):
    """The compiled core and the Python code disagree."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"the native core was built from another version ({cause}); reinstall aan-plugin")


class Program:
    """Encoded calls. They hold bare addresses, so the arrays behind them are kept alive here."""

    def __init__(self) -> None:
        self.calls: list[bytes] = []
        self.arrays: list[np.ndarray] = []


class KernelLayout:
    """How one kernel's calls are encoded. ``described`` is its entry in the core's description."""

    def __init__(self, name: str, described: Mapping[str, Any], arguments_offset: int, call_bytes: int) -> None:
        self._name, self._handle = name, described["handle"]
        self._arguments = _Structure(name, described["fields"], arguments_offset)
        layout = "=Q"
        for offset, code in self._arguments.formats:
            layout += f"{offset - struct.calcsize(layout)}x{code}"
        self._call = struct.Struct(f"{layout}{call_bytes - struct.calcsize(layout)}x")

    def encode(self, arguments: Arguments, program: Program) -> None:
        words = [self._handle]
        self._arguments.flatten(arguments, words, program.arrays)
        try:
            program.calls.append(self._call.pack(*words))
        except struct.error as error:
            raise CoreMismatchError(f"a number in {self._name}: {error}") from None


class _Field(NamedTuple):
    name: str
    kind: str
    dtype: np.dtype | None  # of an array; None where the kernel takes any, as bytes
    inner: "_Structure | None"


class _Structure:
    def __init__(self, path: str, described: Mapping[str, Any], start: int) -> None:
        self._path, self._names = path, described.keys()
        self._fields: list[_Field] = []
        self.formats: list[tuple[int, str]] = []  # for `struct`, by offset in the call
        for name, field in sorted(described.items(), key=lambda item: item[1]["offset"]):
            kind, offset, element = field["kind"], start + field["offset"], field.get("element", "any")
            inner = _Structure(f"{path}.{name}", field["fields"], offset) if kind == "structure" else None
            self.formats += inner.formats if inner else [(offset, _FORMATS[kind])]
            self._fields.append(_Field(name, kind, None if element == "any" else np.dtype(element), inner))

    def flatten(self, arguments: Arguments, words: list[Any], arrays: list[np.ndarray]) -> None:
        """Append the fields' values in the order of ``formats``."""
        if arguments.keys() != self._names:
            differing = ", ".join(sorted(arguments.keys() ^ self._names))
            raise CoreMismatchError(f"only one side has these fields of {self._path}: {differing}")
        for name, kind, dtype, inner in self._fields:
            value = arguments[name]
            if kind == "integer" or kind == "real":
                words.append(value)
            elif inner:
                inner.flatten(value, words, arrays)
            elif value is None:
                words += (0, 0) if kind == "rows" else (0,)
            elif not _fits(value, kind, dtype):
                wanted = f"{'contiguous' if kind == 'array' else 'rows of'} {dtype or 'bytes'}"
                raise CoreMismatchError(f"{self._path}.{name} takes {wanted}, not {_describe(value)}")
            else:
                arrays.append(value)
                words.append(value.ctypes.data)
                if kind == "rows":
                    words.append(value.strides[0] // (1 if dtype is None else dtype.itemsize))


def _fits(value: object, kind: str, dtype: np.dtype | None) -> bool:
    if not isinstance(value, np.ndarray) or (dtype is not None and value.dtype != dtype):
        return False
    if kind == "array":
        return value.flags.c_contiguous
    return value.ndim == 2 and (value.strides[1] == value.itemsize or value.shape[1] == 1 or not value.size)


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} with the shape {value.shape} and the strides {value.strides}"
    return type(value).__name__
