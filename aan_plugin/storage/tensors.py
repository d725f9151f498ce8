"""The weights file of a model folder: safetensors, with matrices in fp32, fp16 or int8. Reading needs no torch."""

from collections.abc import Iterator, Mapping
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
    from safetensors.torch import save

    stored: dict[str, Tensor] = {}
    owners: dict[tuple[int, tuple[int, ...]], str] = {}
    tied = {}
    for name, value in weights.items():
        if (owner := owners.setdefault((value.data_ptr(), value.shape), name)) != name:
            tied[name] = owner
        elif not value.isfinite().all():
            raise InputError(f"the weight {name} holds NaN or infinity; the training run has diverged")
        elif value.dim() < 2 or storage == "fp32":
            stored[name] = value.float().contiguous()
        elif storage == "fp16":
            stored[name] = value.half().contiguous()
            if not stored[name].isfinite().all():
                raise InputError(f"the weight {name} is too large for fp16; use --weights fp32")
        else:
            stored |= _in_int8(name, value.float())
    path.write_bytes(save(stored))
    return tied


def _in_int8(name: str, matrix: "Tensor") -> dict[str, "Tensor"]:
    """Columns are brought to one size first. A small one may meet a large input, and must not be rounded away."""
    import torch

    columns = matrix.abs().mean(0, keepdim=True).clamp(min=1e-30)
    even = matrix / columns
    rows = even.abs().amax(1, keepdim=True).clamp(min=1e-30) / 127
    levels = (even / rows).round().to(torch.int8).contiguous()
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
