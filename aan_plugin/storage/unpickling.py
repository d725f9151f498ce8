"""A `pickle_module` for `torch.load` that builds data and runs none of the code that a file names.

torch's own `weights_only` reader refuses the omegaconf objects, enums and meters that some fairseq builds store. Here
each name outside a short list becomes an inert `Foreign` record, which `to_plain` then reads as data.
"""

import argparse
import codecs
import collections
import importlib
import pickle
from typing import IO, Any

import numpy as np
import torch

_NUMPY_CORE = {"numpy.core.multiarray", "numpy._core.multiarray"}
_TENSOR_BUILDERS = {"_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_parameter"}
_DATA_TYPES: dict[str, Any] = {
    "argparse.Namespace": argparse.Namespace,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
    "collections.defaultdict": lambda *_: {},
    "_codecs.encode": lambda text, _: codecs.latin_1_encode(text)[0],  # How protocol 2 spells bytes.
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    "torch.Size": torch.Size,
    "torch.device": torch.device,
    **{
        f"{module}.{kind.__name__}": kind
        for module in ("builtins", "__builtin__")
        for kind in (set, frozenset, complex)
    },
}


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
        origin = f"{module}.{name}"
        if origin in _DATA_TYPES:
            return _DATA_TYPES[origin]
        if module == "torch._utils" and name in _TENSOR_BUILDERS:
            return getattr(torch._utils, name)
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        if module in _NUMPY_CORE and name in ("scalar", "_reconstruct"):
            core = "numpy._core" if int(np.__version__.split(".")[0]) >= 2 else "numpy.core"
            return getattr(importlib.import_module(f"{core}.multiarray"), name)
        return type("Foreign", (Foreign,), {"origin": origin})

    def _build(self: Any) -> None:
        target = self.stack[-2]
        if not isinstance(target, (Foreign, argparse.Namespace, dict, np.dtype, np.ndarray)):
            raise ForeignObjectError(f"a change to {getattr(target, '__name__', type(target).__name__)}")
        self.load_build()

    dispatch = {**pickle._Unpickler.dispatch, pickle.BUILD[0]: _build}  # noqa: RUF012


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()


def to_plain(value: Any) -> Any:
    """Replace, in place where it can, each `Foreign` record by the data that it holds."""
    if isinstance(value, dict):
        for key, item in value.items():
            value[key] = to_plain(item)
    elif isinstance(value, argparse.Namespace):
        to_plain(vars(value))
    elif type(value) in (list, tuple):
        return type(value)(map(to_plain, value))
    elif isinstance(value, Foreign):
        return _read_foreign(value)
    elif isinstance(value, type) and issubclass(value, Foreign):
        raise ForeignObjectError(value.origin)
    return value


def _read_foreign(record: Foreign) -> Any:
    module, _, name = record.origin.rpartition(".")
    state = record.state if isinstance(record.state, dict) else {}
    if module.startswith("omegaconf."):
        for field in ("_content", "content", "_val"):
            if field in state:
                return to_plain(state[field])
    if module.startswith("fairseq.") and name == "Choices" and len(record.arguments) == 1:
        return record.arguments[0]
    if module in ("fairseq.meters", "fairseq.logging.meters"):
        return None  # Timers and running means of the training log, in checkpoints from before fairseq 0.10.
    if module.startswith("pathlib") and all(isinstance(part, str) for part in record.arguments):
        return "/".join(record.arguments).replace("//", "/")
    raise ForeignObjectError(record.origin)
