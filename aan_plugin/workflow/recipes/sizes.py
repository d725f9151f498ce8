"""Sizes of model folders that can be compared, however each stores its weights."""

import math
from collections.abc import Iterable
from pathlib import Path

import safetensors

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import WEIGHTS

_BYTES = {"F32": 4, "F16": 2, "I8": 1}


def comparable_megabytes(folders: Iterable[Path]) -> tuple[dict[Path, float], str]:
    """The size of each folder's weights, and a note for the reader. If they are stored unlike, all count as int8."""
    files = {folder: folder / WEIGHTS for folder in folders if (folder / WEIGHTS).exists()}
    tensors = {folder: _tensors_in(file) for folder, file in files.items()}
    sizes = {folder: file.stat().st_size for folder, file in files.items()}
    storages = {folder: min(_BYTES[dtype] for dtype, _ in found) for folder, found in tensors.items()}
    notes = []
    if len(set(storages.values())) > 1:
        notes.append("Sizes are with int8 weights.")
        for folder in (folder for folder, width in storages.items() if width > 1):
            notes.append(f"As it is stored, {folder.parent.name} takes {sizes[folder] / 1e6:.1f} MB.")
            sizes[folder] -= sum(_saved_by_int8(dtype, shape) for dtype, shape in tensors[folder])
    return {folder: size / 1e6 for folder, size in sizes.items()}, " ".join(notes)


def _tensors_in(file: Path) -> list[tuple[str, list[int]]]:
    try:
        with safetensors.safe_open(file, "np") as stored:
            slices = map(stored.get_slice, stored.keys())
            return [(tensor.get_dtype(), tensor.get_shape()) for tensor in slices]
    except safetensors.SafetensorError as error:
        raise InputError(f"{file} is damaged ({error})") from None


def _saved_by_int8(dtype: str, shape: list[int]) -> int:
    """A matrix takes a byte for each weight, and an fp32 factor for each row and column. Vectors stay as they are."""
    if len(shape) < 2:
        return 0
    return math.prod(shape) * (_BYTES[dtype] - 1) - _BYTES["F32"] * sum(shape)
