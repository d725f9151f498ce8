"""Averages checkpoints, holding one running sum and one mapped file at a time."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import torch

from aan_plugin.errors import InputError
from aan_plugin.formats import identity
from aan_plugin.formats.checkpoints import (
    Checkpoint,
    load_checkpoint,
    num_updates,
    settings,
    starting_point,
    verify_checkpoint,
)

# Not checkpoint_best.pt, which may be far older than the rest.
RUN_FILE = re.compile(r"checkpoint(\d+|_\d+_\d+|_last)\.pt")


def choose(paths: Sequence[str], last: int | None, trust_pickle: bool = False) -> list[str]:
    """The files to average, oldest first. A folder stands for its run's checkpoints.

    With a folder or ``last``, files of the same update count once: checkpoint_last.pt often copies a numbered one.
    """
    files: list[str] = []
    for path in paths:
        found = (
            sorted(str(p) for p in Path(path).iterdir() if RUN_FILE.fullmatch(p.name))
            if os.path.isdir(path)
            else [path]
        )
        if not found:
            raise InputError(f"{path} holds no checkpoints")
        files += found
    updates = {file: num_updates(load_checkpoint(file, trust_pickle)) for file in files}
    if last or any(map(os.path.isdir, paths)):
        files = list({updates[file]: file for file in files}.values())
    return sorted(files, key=updates.__getitem__)[-(last or len(files)) :]


def average(files: Sequence[str], trust_pickle: bool = False) -> Checkpoint:
    """The last file's checkpoint, with the mean of all the weights. Tied weights stay tied."""
    newest = load_checkpoint(files[-1], trust_pickle)
    owners: dict[tuple[int, torch.Size], str] = {}
    owner = {name: owners.setdefault((x.data_ptr(), x.shape), name) for name, x in newest["model"].items()}
    learnt = [name for name in owners.values() if newest["model"][name].is_floating_point() and "._float_" not in name]
    sums = {name: torch.zeros_like(newest["model"][name], dtype=torch.float64) for name in learnt}
    for file in files:
        verify_checkpoint(file)
        state = load_checkpoint(file, trust_pickle)
        if difference := _difference(state, newest):
            raise InputError(f"{file} and {files[-1]} are of different models: they differ in {difference}")
        for name, total in sums.items():
            if not total.add_(state["model"][name]).sum().isfinite():
                raise InputError(f"{file} is broken: {name} holds NaN or infinity")
    means = {name: (sums.pop(name) / len(files)).to(newest["model"][name].dtype) for name in learnt}
    return starting_point(newest, {name: means.get(owner[name], x) for name, x in newest["model"].items()})


def _difference(state: Checkpoint, other: Checkpoint) -> str | None:
    shapes = [{(name, x.shape) for name, x in found["model"].items()} for found in (state, other)]
    if odd := shapes[0] ^ shapes[1]:
        return min(name for name, _ in odd)
    ours, theirs = settings(state, "model"), settings(other, "model")
    for key in sorted(ours.keys() & theirs.keys()):
        if (
            key.endswith(("_heads", "aan_widths", "_normalize_before", "activation_fn", "scale_embedding"))
            and ours[key] != theirs[key]
        ):
            return "--" + key.replace("_", "-")
    if identity.folder_in(state) != identity.folder_in(other):
        return "their model folders or directions"
    data = identity.stored_in(state), identity.stored_in(other)
    return "their dictionaries or languages" if all(data) and data[0] != data[1] else None
