"""Turns a model folder of a Transformer into a checkpoint for ``--task aan_folder``."""

import argparse
from typing import Any

from aan_plugin.conversion.pruning.prune import prune
from aan_plugin.conversion.students.fitting import draw_batches, fit_mixers
from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import Checkpoint
from aan_plugin.mixers import STOCK
from aan_plugin.models import config
from aan_plugin.models.narrowing import widths_flag
from aan_plugin.models.pretrained import ARCH, kept_layers, load_folder, resolve_options, student_of, student_spec
from aan_plugin.plugin.tasks.folder import NAME, FolderConfig, FolderTask

_PRUNING_TOKENS = 60_000
_AS_WIDE_AS_ATTENTION = (STOCK, "projected")


def convert(
    path: str,
    langs: tuple[str | None, str | None],
    mixer: dict[str, Any],
    layers: int | None,
    fit: str | None,
    keep: float = 1,
) -> tuple[Checkpoint, list[str]]:
    """Return the checkpoint, and fairseq-train's flags for its task and model. ``fit`` is a folder of text.

    ``keep`` is the share of the layers' multiply-adds that pruning leaves.
    """
    task = FolderTask(FolderConfig(data=fit or "", aan_folder=path, source_lang=langs[0], target_lang=langs[1]))
    options = argparse.Namespace(arch=ARCH, _name=ARCH, decoder_layers=layers, **mixer)
    resolve_options(options)
    student_spec(task.folder, options)  # refuse bad options before the slow part
    pairs = None if fit is None else task.read_pairs("train")
    teacher = load_folder(task.folder)
    if keep < 1:
        if pairs is None:
            raise InputError("--keep chooses what to remove on text: name its folder with --fit")
        if layers:
            raise InputError("--keep chooses the sublayers to remove by itself, so does not go with --decoder-layers")
        if teacher.spec.is_pruned:
            raise InputError(f"{path} is already pruned; give --keep the model that it was made from")
        batches = draw_batches(pairs, teacher.max_positions(), _PRUNING_TOKENS)
        teacher = prune(teacher, keep, batches, keeps_mixer_width=options.aan_mixer not in _AS_WIDE_AS_ATTENTION)
        options.aan_widths = widths_flag(teacher.spec)
    student = student_of(teacher, student_spec(task.folder, options))
    if pairs is not None and options.aan_mixer != STOCK:
        fit_mixers(teacher, student, kept_layers(teacher.spec.decoder.layers, layers), pairs)

    flags = ["--task", NAME, "--aan-folder", path, "--arch", ARCH, *config.mixer_flags(options)]
    widths = getattr(options, "aan_widths", None)
    for flag, value in (("-s", langs[0]), ("-t", langs[1]), ("--decoder-layers", layers), ("--aan-widths", widths)):
        flags += [flag, str(value)] if value else []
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
