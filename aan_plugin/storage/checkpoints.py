"""Reading and writing fairseq checkpoints, without fairseq and without running pickled code."""

import argparse
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import torch

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.storage import unpickling

Checkpoint = dict[str, Any]

TRUST_FLAG = "--trust-pickle"


def load_checkpoint(path: str | os.PathLike[str], trust_pickle: bool = False) -> Checkpoint:
    """Read a checkpoint of any fairseq build onto the CPU. Tensors are mapped from the file where its format allows.

    Pickled omegaconf objects come back as dicts and lists, and a Namespace as itself. Any other object is refused,
    unless `trust_pickle` lets the file run its own code.
    """
    path = os.fspath(path)
    options: dict[str, Any] = {"mmap": True} if _is_archive(path) else {}
    if not trust_pickle:
        options["pickle_module"] = unpickling
    try:
        state = unpickling.to_plain(torch.load(path, map_location="cpu", weights_only=False, **options))
    except unpickling.ForeignObjectError as error:
        raise InputError(
            f"{path} holds {error}, which cannot be read without running code from the file. "
            f"If you trust the file, pass {TRUST_FLAG}"
        ) from None
    except Exception as error:  # A damaged pickle can raise anything.
        reason = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise InputError(f"{path} is not a readable checkpoint ({reason})") from None
    weights = state.get("model") if isinstance(state, dict) else None
    if not isinstance(weights, dict) or not weights:
        raise InputError(f"{path} is not a fairseq checkpoint: it has no model weights")
    return state


def _is_archive(path: str) -> bool:
    """Tell torch's zip format from its older one, and refuse everything else."""
    try:
        with open(path, "rb") as file:
            magic = file.read(2)
    except OSError as error:
        raise InputError(f"cannot read the checkpoint {path}: {error.strerror}") from None
    if not magic:
        raise InputError(f"{path} is empty: the checkpoint was not written whole")
    if magic.startswith(b"\x80"):
        return False
    if magic != b"PK":
        raise InputError(f"{path} is not a checkpoint")
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise InputError(f"{path} is cut short or damaged: the checkpoint was not written whole") from None
    if any(name.endswith("constants.pkl") for name in names):
        raise InputError(f"{path} is a TorchScript program, not a fairseq checkpoint")
    return True


def save_checkpoint(state: Checkpoint, path: str | os.PathLike[str]) -> None:
    """Write a checkpoint whole or not at all. `path` may be the file that `state` is mapped from."""
    with atomic_file(path) as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch hides a failed write behind its own error
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def verify_checkpoint(path: str | os.PathLike[str]) -> None:
    """Read the whole file against its checksums, which loading does not do."""
    if not _is_archive(os.fspath(path)):
        return
    with zipfile.ZipFile(path) as archive:
        try:
            # torch can be told to write no checksums.
            damaged = any(entry.CRC for entry in archive.infolist()) and archive.testzip() is not None
        except (EOFError, ValueError, NotImplementedError, OSError):
            damaged = True
    if damaged:
        raise InputError(f"{path} is damaged: its contents do not match their checksums")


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
