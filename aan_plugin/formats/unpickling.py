"""The one list of what a checkpoint may hold, and a reader that runs none of the code that a file names.

torch's `weights_only` loader, given the list, reads what today's fairseq writes. It cannot read the omegaconf objects
of other builds, which name whatever classes and type hints their settings had, nor enums, meters or a pickle protocol
after 2. In `read_data` each name outside the list becomes an inert `Foreign` record, which is then read as data.

The build copies this file into the bundled fairseq, so it imports nothing from aan_plugin.
"""

import argparse
import codecs
import collections
import pickle
import sys
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import torch

_NUMPY_BUILDERS: list[Any] = [value.__reduce__()[0] for value in (np.float64(0), np.zeros(0))]
_NUMPY_TYPES = [np.dtype, np.ndarray, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}]
_CLASSES: list[Any] = [argparse.Namespace, collections.OrderedDict, collections.Counter, *_NUMPY_TYPES]
_TENSOR_BUILDERS = {"_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_parameter"}

# By the name that a pickle gives each. Tensors come on top of these.
ALLOWED: dict[str, Any] = {
    **{f"{kind.__module__}.{kind.__name__}": kind for kind in _CLASSES},
    **{f"numpy.{core}.multiarray.{build.__name__}": build for core in ("core", "_core") for build in _NUMPY_BUILDERS},
    **{f"builtins.{kind.__name__}": kind for kind in (set, frozenset, complex, dict, list, int)},
    "torch.Size": torch.Size,
    "torch.device": torch.device,
}
# Narrower than the real ones, which would call a function or look up a codec of the file's choosing.
_STAND_INS: dict[str, Any] = {
    "collections.defaultdict": lambda *_: {},
    "_codecs.encode": lambda text, _: codecs.latin_1_encode(text)[0],  # How protocol 2 spells bytes.
}


def safe_globals() -> list[Any]:
    """`ALLOWED`, as `torch.serialization.add_safe_globals` takes it."""
    return [(kind, name) for name, kind in ALLOWED.items()]


def read_data(file: str | IO[bytes], classes: Sequence[type] = (), **options: Any) -> Any:
    """`torch.load` onto the CPU. An object of one of `classes` is given its stored attributes, and no call."""
    loaded = torch.load(file, map_location="cpu", pickle_module=sys.modules[__name__], weights_only=False, **options)
    return _to_plain(loaded, {f"{kind.__module__}.{kind.__name__}": kind for kind in classes})


class ForeignObjectError(pickle.UnpicklingError):
    """The file holds an object that only its own code could rebuild. The message is the object's full name."""


class Foreign:
    """Stands in for a class or function that a pickle names, and records what it was given."""

    origin = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class Unpickler(pickle._Unpickler):
    """The Python unpickler, because the C one cannot be kept from setting attributes on classes and functions."""

    def find_class(self, module: str, name: str) -> Any:
        origin = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if origin in _STAND_INS:
            return _STAND_INS[origin]
        if origin in ALLOWED:
            return ALLOWED[origin]
        if module == "torch._utils" and name in _TENSOR_BUILDERS:
            return getattr(torch._utils, name)
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        return type("Foreign", (Foreign,), {"origin": origin})

    def _build(self: Any) -> None:
        target = self.stack[-2]
        if not isinstance(target, (Foreign, argparse.Namespace, dict, np.dtype, np.ndarray)):
            raise ForeignObjectError(f"a change to {getattr(target, '__name__', type(target).__name__)}")
        self.load_build()

    dispatch = {**pickle._Unpickler.dispatch, pickle.BUILD[0]: _build}  # noqa: RUF012


def load(file: IO[bytes], **options: Any) -> Any:
    """With `Unpickler`, this makes the module a `pickle_module` for `torch.load`."""
    return Unpickler(file, **options).load()


def _to_plain(value: Any, classes: dict[str, type]) -> Any:
    """Replace, in place where it can, each `Foreign` record by the data that it holds."""
    if isinstance(value, dict):
        for key, item in value.items():
            value[key] = _to_plain(item, classes)
    elif isinstance(value, argparse.Namespace):
        _to_plain(vars(value), classes)
    elif type(value) in (list, tuple):
        return type(value)(_to_plain(item, classes) for item in value)
    elif isinstance(value, Foreign):
        return _read_foreign(value, classes)
    elif isinstance(value, type) and issubclass(value, Foreign):
        raise ForeignObjectError(value.origin)
    return value


def _read_foreign(record: Foreign, classes: dict[str, type]) -> Any:
    module, _, name = record.origin.rpartition(".")
    state = record.state if isinstance(record.state, dict) else {}
    if record.origin in classes:
        rebuilt: Any = object.__new__(classes[record.origin])
        vars(rebuilt).update(_to_plain(state, classes))
        return rebuilt
    if module.startswith("omegaconf."):
        for field in ("_content", "content", "_val"):
            if field in state:
                return _to_plain(state[field], classes)
    if module.startswith("fairseq.") and name == "Choices" and len(record.arguments) == 1:
        return record.arguments[0]
    if module in ("fairseq.meters", "fairseq.logging.meters"):
        return None  # Timers and running means of the training log, in checkpoints from before fairseq 0.10.
    if module.startswith("pathlib") and all(isinstance(part, str) for part in record.arguments):
        return "/".join(record.arguments).replace("//", "/")
    raise ForeignObjectError(record.origin)
