"""Turns a model folder of a Transformer into a checkpoint for ``--task aan_folder``."""

import argparse
from typing import Any

from aan_plugin.conversion.students.fitting import fit_mixers
from aan_plugin.formats.checkpoints import Checkpoint
from aan_plugin.models import config
from aan_plugin.models.pretrained import ARCH, kept_layers, load_folder, student_of, student_spec
from aan_plugin.plugin.tasks.folder import NAME, FolderConfig, FolderTask


def convert(
    path: str, langs: tuple[str | None, str | None], mixer: dict[str, Any], layers: int | None, fit: str | None
) -> tuple[Checkpoint, list[str]]:
    """Return the checkpoint, and fairseq-train's flags for its task and model. ``fit`` is a folder of text."""
    task = FolderTask(FolderConfig(data=fit or "", aan_folder=path, source_lang=langs[0], target_lang=langs[1]))
    options = argparse.Namespace(arch=ARCH, _name=ARCH, decoder_layers=layers, **mixer)
    config.resolve(options, ffn=False)
    spec = student_spec(task.folder, options)
    pairs = None if fit is None else task.read_pairs("train")
    teacher = load_folder(task.folder)
    student = student_of(teacher, spec)
    if pairs is not None:
        fit_mixers(teacher, student, kept_layers(teacher.spec.decoder.layers, layers), pairs)

    flags = ["--task", NAME, "--aan-folder", path, "--arch", ARCH, *config.mixer_flags(options)]
    for flag, value in (("-s", langs[0]), ("-t", langs[1]), ("--decoder-layers", layers)):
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
