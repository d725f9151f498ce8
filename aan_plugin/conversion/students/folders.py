"""Turns a model folder of a Transformer into a checkpoint for ``--task aan_folder``."""

import argparse
from typing import Any, NamedTuple

from aan_plugin.conversion.pruning.prune import prune
from aan_plugin.conversion.students.fitting import draw_batches, fit_mixers
from aan_plugin.conversion.students.whitening import whiten_adapters
from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import Checkpoint
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.mixers import STOCK
from aan_plugin.models import config
from aan_plugin.models.narrowing import widths_flag
from aan_plugin.models.pretrained import (
    ARCH,
    SHAPING_OPTIONS,
    kept_layers,
    load_folder,
    resolve_options,
    shaping_flags,
    student_of,
    student_spec,
)
from aan_plugin.plugin.tasks.folder import NAME, FolderConfig, FolderTask
from aan_plugin.plugin.training.int8_layers import use_int8


class Changes(NamedTuple):
    """What is done to the model, besides putting in mixers.

    Attributes:
        layers: how many decoder layers stay.
        keep: the share of the layers' multiply-adds that pruning leaves, in so many ``rounds``.
        rank: of the adapters.
    """

    layers: int | None = None
    keep: float = 1
    rounds: int = 1
    rank: int | None = None


def convert(
    path: str, langs: tuple[str | None, str | None], mixer: dict[str, Any], changes: Changes, fit: str | None
) -> tuple[Checkpoint, list[str]]:
    """Return the checkpoint, and fairseq-train's flags for its task and model. ``fit`` is a folder of text."""
    task = FolderTask(FolderConfig(data=fit or "", aan_folder=path, source_lang=langs[0], target_lang=langs[1]))
    options = _options(task.folder, mixer, changes, has_text=fit is not None)
    pairs = None if fit is None else task.read_pairs("train")
    teacher = load_folder(task.folder).requires_grad_(False)
    if changes.keep < 1:
        teacher = prune(teacher, changes.keep, draw_batches(pairs, teacher.max_positions()), changes.rounds)
        options.aan_widths = widths_flag(teacher.spec)
    student = student_of(teacher, student_spec(task.folder, options))
    if pairs is not None and student.has_new_mixers:
        use_int8(teacher)
        fit_mixers(teacher, student, kept_layers(teacher.spec.decoder.layers, changes.layers), pairs)
    if changes.rank:
        student.adapt(changes.rank)
        use_int8(student)
        whiten_adapters(student, draw_batches(pairs, teacher.max_positions()))

    flags = ["--task", NAME, "--aan-folder", path, "--arch", ARCH, *config.mixer_flags(options)]
    for flag, value in (("-s", langs[0]), ("-t", langs[1]), ("--decoder-layers", changes.layers)):
        flags += [flag, str(value)] if value else []
    flags += [word for name in SHAPING_OPTIONS for word in shaping_flags(name, getattr(options, name, None))]
    history = {"criterion_name": "", "optimizer_name": "", "lr_scheduler_state": {}, "num_updates": 0}
    checkpoint = {
        "args": None,
        "cfg": {"model": options, "task": {"_name": NAME}},
        "model": student.state_dict(),
        "optimizer_history": [history],
        "extra_state": {"train_iterator": {"epoch": 1, "iterations_in_epoch": 0}},
        "task_state": task.state_dict(),
    }
    return checkpoint, flags


def _options(folder: ModelFolder, mixer: dict[str, Any], changes: Changes, has_text: bool) -> argparse.Namespace:
    """Refuses bad ones before the slow part. An AAN model keeps its own mixer."""
    own = folder.spec.mixer
    options = argparse.Namespace(arch=ARCH, _name=ARCH, decoder_layers=changes.layers, aan_rank=changes.rank, **mixer)
    if own != STOCK:
        if changes == Changes() or options.aan_ffn is not None or options.aan_gate is not None:
            raise InputError(f"{folder.path} is already an AAN model; it takes --keep, --decoder-layers or --aan-rank")
        options.aan_mixer = options.aan_mixer or own
    options.aan_lag = options.aan_mixer == "projected" and own == STOCK
    resolve_options(options)
    student_spec(folder, options)
    for flag, is_given in (("--keep", changes.keep < 1), ("--aan-rank", changes.rank)):
        if is_given and not has_text:
            raise InputError(f"{flag} measures the model on text: name its folder with --fit")
    return options
