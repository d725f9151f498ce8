"""A Hugging Face model's stored weights: safetensors or .bin, in one file or several."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import safetensors
import torch
from torch import Tensor

from aan_plugin.conversion.importing.source import Source
from aan_plugin.engine.spec import Shapes
from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import PickledCodeError, read_torch_file, verify_checkpoint

_FORMATS = ("model.safetensors", "pytorch_model.bin")
_INDEX = ".index.json"
_MOST_ZERO_ROWS = 1024  # one after another
_FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)

_Entry = tuple[str, tuple[int, ...], Callable[[], Tensor]]  # a weight's name, its shape, and how to read it


class Shards:
    """Names lose their leading "model.", which depends on the class that saved them."""

    def __init__(self, source: Source) -> None:
        self.shapes: Shapes = {}
        self._readers: dict[str, tuple[Path, Callable[[], Tensor]]] = {}
        for path in _fetch_files(source):
            for full_name, shape, read in _list_safetensors(path) if path.suffix == ".safetensors" else _list_bin(path):
                name = full_name.removeprefix("model.")
                if name in self.shapes:
                    raise InputError(f"{path} and {self._readers[name][0]} both hold the weight {name}")
                self.shapes[name], self._readers[name] = shape, (path, read)

    def read(self, name: str) -> Tensor:
        """In fp32. It must not be changed in place."""
        path, read = self._readers[name]
        try:
            weight = read()
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is damaged, or changed while it was read ({error})") from None
        if weight.dtype not in _FLOATS:
            raise InputError(f"{path} holds {name} as {weight.dtype}; import the model that it was quantised from")
        if _is_zeroed(name, weight):
            raise InputError(f"{path} is damaged: all or much of {name} is zeros; download or copy it again")
        return weight.detach().float()


def _is_zeroed(name: str, weight: Tensor) -> bool:
    """An unfinished copy leaves a stretch of zeros. A bias may be zero, and so may a matrix's row here and there."""
    if name.endswith("bias"):
        return False
    if weight.dim() < 2:
        return not weight.any()
    is_filled, lengths = weight.any(1).unique_consecutive(return_counts=True)
    return bool((lengths[~is_filled] > min(len(weight) // 2, _MOST_ZERO_ROWS)).any())


def _fetch_files(source: Source) -> list[Path]:
    """In transformers' order of preference."""
    for name in _FORMATS:
        others = [other + suffix for other in _FORMATS if other != name for suffix in ("", _INDEX)]
        has_other = any((source.folder / other).exists() for other in others)
        source.fetch(name, name + _INDEX, show_progress=True, optional=has_other)
        if (source.folder / name).exists():
            return [source.folder / name]
        if (source.folder / (name + _INDEX)).exists():
            return _fetch_shards(source, name + _INDEX)
    raise InputError(f"{source.name} has no {' or '.join(_FORMATS)}, whole or in shards")


def _fetch_shards(source: Source, index: str) -> list[Path]:
    places = source.read_json(index).get("weight_map")
    names = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
    if not names or any(Path(name).name != name for name in names):
        raise InputError(f"{source.folder / index} needs a weight_map that names files in its own folder")
    source.fetch(*names, show_progress=True)
    if missing := [name for name in names if not (source.folder / name).is_file()]:
        raise InputError(f"{source.name} lacks {', '.join(missing)}, which {index} names")
    return [source.folder / name for name in names]


def _list_safetensors(path: Path) -> Iterator[_Entry]:
    try:
        file = safetensors.safe_open(path, "pt", backend="pread")
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is cut short or damaged, or is a Git LFS pointer ({error})") from None
    for name in file.offset_keys():
        yield name, tuple(file.get_slice(name).get_shape()), partial(file.get_tensor, name)


def _list_bin(path: Path) -> Iterator[_Entry]:
    verify_checkpoint(path)
    try:
        weights = read_torch_file(path)
    except PickledCodeError as error:
        raise PickledCodeError(str(path), error.held, "load it and save it again as safetensors") from None
    if not isinstance(weights, dict) or not all(isinstance(weight, Tensor) for weight in weights.values()):
        raise InputError(f"{path} holds something other than named weights; `aan export` takes fairseq's checkpoints")
    for name, weight in weights.items():
        yield str(name), tuple(weight.shape), weight.detach
