"""The weights file of a model folder: safetensors, with matrices in fp32, fp16 or int8. Reading needs no torch."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np
import safetensors

from aan_plugin.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

# These follow an int8 matrix's name: an fp32 factor for each row, and (from format 2) one for each column.
_SCALES = _ROW_SCALE, _COLUMN_SCALE = ".scale", ".column_scale"


def save_weights(path: Path, weights: Mapping[str, "Tensor"], storage: str) -> dict[str, str]:
    """Store tied weights once. Returns the names that were left out, each with its twin's."""
    owners: dict[tuple[int, tuple[int, ...]], str] = {}
    tied = {}
    for name, value in weights.items():
        if (owner := owners.setdefault((value.data_ptr(), value.shape), name)) != name:
            tied[name] = owner
    write_weights(path, ((name, weights[name]) for name in owners.values()), storage)
    return tied


def write_weights(path: Path, weights: Iterable[tuple[str, "Tensor"]], storage: str) -> None:
    """Keeps only each weight's stored form, so weights that are made one by one take about the file's size."""
    from safetensors.numpy import save_file

    stored: dict[str, np.ndarray] = {}
    for name, value in weights:
        stored |= {key: part.detach().contiguous().numpy() for key, part in _stored_form(name, value, storage).items()}
    # safetensors makes its file private, and gives a failed write's errno only in words.
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(stored, path)
    except safetensors.SafetensorError as error:
        if found := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from None
        raise
    path.chmod(mode)


def _stored_form(name: str, value: "Tensor", storage: str) -> dict[str, "Tensor"]:
    if not _is_finite(value):
        raise InputError(f"the weight {name} holds NaN or infinity; the training run has diverged")
    if value.dim() < 2 or storage == "fp32":
        return {name: value.float()}
    if storage == "int8":
        return _in_int8(name, value.float())
    if not _is_finite(half := value.half()):
        raise InputError(f"the weight {name} is too large for fp16; use --weights fp32")
    return {name: half}


def _is_finite(value: "Tensor") -> bool:
    """Unlike `isfinite`, this needs no memory."""
    return all(bound.isfinite() for bound in value.aminmax())


def _in_int8(name: str, matrix: "Tensor") -> dict[str, "Tensor"]:
    """Columns are brought to one size first. A small one may meet a large input, and must not be rounded away."""
    import torch

    columns = matrix.abs().mean(0, keepdim=True).clamp(min=1e-30)
    even = matrix / columns
    lowest, highest = even.aminmax(dim=1, keepdim=True)
    rows = highest.maximum(-lowest).clamp(min=1e-30) / 127
    levels = even.div_(rows).round_().to(torch.int8)
    return {name: levels, name + _ROW_SCALE: rows, name + _COLUMN_SCALE: columns}


class StoredWeights(Mapping[str, np.ndarray]):
    """Reads each tensor when it is asked for, into memory of its own: a mapped file could change under a model.

    int8 matrices come in fp32. Tied names give one array for as long as the caller holds it.
    """

    def __init__(self, path: Path, tied: Mapping[str, str]) -> None:
        try:
            self._file = safetensors.safe_open(path, "np", backend="pread")
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is damaged ({error})") from None
        self._path, self._stored = path, set(self._file.keys())
        self._names = {name: name for name in self._stored if not name.endswith(_SCALES)} | dict(tied)
        self._held: WeakValueDictionary[str, np.ndarray] = WeakValueDictionary()

    def __getitem__(self, name: str) -> np.ndarray:
        name = self._names[name]
        if (value := self._held.get(name)) is None:
            value = self._read(name)
            if name + _ROW_SCALE in self._stored:
                value = value * self._read(name + _ROW_SCALE)
            if name + _COLUMN_SCALE in self._stored:
                value *= self._read(name + _COLUMN_SCALE)
            self._held[name] = value
        return value

    @property
    def storage(self) -> str:
        """How the matrices are stored, as `write_weights` names it."""
        kinds = {self._file.get_slice(name).get_dtype() for name in self._stored}
        return "int8" if "I8" in kinds else "fp16" if "F16" in kinds else "fp32"

    def _read(self, name: str) -> np.ndarray:
        try:
            return self._file.get_tensor(name)
        except safetensors.SafetensorError as error:
            raise InputError(f"{self._path} is damaged, or changed while it was read ({error})") from None

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
