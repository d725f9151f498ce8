"""Reading and writing fairseq checkpoints, without fairseq and without running pickled code."""

import argparse
import errno
import os
import pickletools
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import torch

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.formats import unpickling

Checkpoint = dict[str, Any]

TRUST_FLAG = "--trust-pickle"

_OLD_FORMAT_PICKLES = 5  # a magic number, a version, the machine, the object and its storages' keys; then their bytes
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)


class DamagedCheckpointError(InputError):
    """The file's own bytes are at fault: nobody could load it, on any machine."""


class PickledCodeError(InputError):
    """The file may well be healthy, but holds an object that only its own code could rebuild."""

    def __init__(self, path: str, held: str, cure: str = f"pass {TRUST_FLAG}") -> None:
        super().__init__(
            f"{path} holds {held}, which cannot be read without running code from the file. "
            f"If you trust the file, {cure}"
        )
        self.held = held


def load_checkpoint(path: str | os.PathLike[str], trust_pickle: bool = False) -> Checkpoint:
    """Read a checkpoint of any fairseq build onto the CPU. Tensors are mapped from the file where its format allows.

    Pickled omegaconf objects come back as dicts and lists, and a Namespace as itself. Any other object is refused,
    unless `trust_pickle` lets the file run its own code.
    """
    state = read_torch_file(path, trust_pickle)
    weights = state.get("model") if isinstance(state, dict) else None
    if not isinstance(weights, dict) or not weights:
        raise InputError(f"{os.fspath(path)} is not a fairseq checkpoint: it has no model weights")
    return state


def read_torch_file(path: str | os.PathLike[str], trust_pickle: bool = False) -> Any:
    """Whatever `torch.save` wrote, on the terms of `load_checkpoint`."""
    path = os.fspath(path)
    is_archive = _is_archive(path)
    options: dict[str, Any] = {"mmap": True} if is_archive else {}
    try:
        if trust_pickle:
            return torch.load(path, map_location="cpu", weights_only=False, **options)
        return unpickling.read_data(path, **options)
    except unpickling.ForeignObjectError as error:
        raise PickledCodeError(path, str(error)) from None
    except Exception as error:  # A damaged pickle can raise anything, and so can a machine that is short of memory.
        reason = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        if not is_archive and _old_format_is_damaged(path, reason):
            raise DamagedCheckpointError(f"{path} is cut short or damaged ({reason})") from None
        raise InputError(f"{path} is not a readable checkpoint ({reason})") from None


def _is_archive(path: str) -> bool:
    """Tell torch's zip format from its older one, and refuse everything else."""
    try:
        with open(path, "rb") as file:
            magic = file.read(2)
    except OSError as error:
        raise _unreadable(path, error) from None
    if not magic:
        raise DamagedCheckpointError(f"{path} is empty: the checkpoint was not written whole")
    if magic.startswith(b"\x80"):
        return False
    if magic != b"PK":
        raise DamagedCheckpointError(f"{path} is not a checkpoint")
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except _ZIP_FAULTS as error:
        raise _zip_fault(path, error, "is cut short or damaged: the checkpoint was not written whole") from None
    if any(name.endswith("constants.pkl") for name in names):
        raise InputError(f"{path} is a TorchScript program, not a fairseq checkpoint")
    return True


def _unreadable(path: str, error: OSError) -> InputError:
    return InputError(f"cannot read the checkpoint {path}: {error.strerror}")


def _zip_fault(path: str, error: Exception, damage: str) -> InputError:
    """zipfile reports some failed reads as a bad archive, and a damaged offset as a failed seek (EINVAL)."""
    for cause in (error, error.__context__):
        if isinstance(cause, OSError) and cause.errno not in (None, errno.EINVAL):
            return _unreadable(path, cause)
    return DamagedCheckpointError(f"{path} {damage}")


def _old_format_is_damaged(path: str, reason: str) -> bool:
    """torch's older format has no checksums. Go by why it did not load, and by whether its pickles are well formed."""
    if reason.startswith(("unexpected EOF", "storage has wrong", "Invalid magic number")):
        return True
    try:
        with open(path, "rb") as file:
            for _ in range(_OLD_FORMAT_PICKLES):
                list(pickletools.genops(file))
    except ValueError:
        return True
    return False


def save_checkpoint(state: Checkpoint, path: str | os.PathLike[str]) -> None:
    """Write a checkpoint whole or not at all. `path` may be the file that `state` is mapped from."""
    with atomic_file(path) as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch hides a failed write behind its own error
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def verify_checkpoint(path: str | os.PathLike[str]) -> None:
    """Read the whole file against its checksums, which loading does not do."""
    path, damage = os.fspath(path), "is damaged: its contents do not match their checksums"
    if not _is_archive(path):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            # torch can be told to write no checksums.
            damaged = any(entry.CRC for entry in archive.infolist()) and archive.testzip() is not None
    except _ZIP_FAULTS as error:
        raise _zip_fault(path, error, damage) from None
    if damaged:
        raise DamagedCheckpointError(f"{path} {damage}")


def starting_point(state: Checkpoint, weights: dict[str, torch.Tensor]) -> Checkpoint:
    """A checkpoint with other weights, and without the optimiser's state and moving average that went with the old."""
    kept = {key: value for key, value in state.items() if key != "last_optimizer_state"}
    extra = {key: value for key, value in (state.get("extra_state") or {}).items() if not key.startswith("ema")}
    return {**kept, "model": weights, "extra_state": extra}


def settings(state: Checkpoint, group: str) -> dict[str, Any]:
    """A copy of one group of the training settings ("model", "task", ...), whichever way the build stored them."""
    config = state.get("cfg")
    found = config.get(group) if config is not None else state.get("args")
    if isinstance(found, argparse.Namespace):
        return dict(vars(found))
    return dict(found) if isinstance(found, Mapping) else {}


def num_updates(state: Checkpoint) -> int:
    """How many updates the checkpoint has had."""
    history = state.get("optimizer_history") or [{}]
    return int(history[-1].get("num_updates", 0))
