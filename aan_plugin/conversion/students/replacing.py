"""A converted checkpoint records its job, so that `aan convert` replaces no other file."""

import os

from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import load_checkpoint
from aan_plugin.formats.replacing import refusal_to_replace

JOB_KEY = "aan_convert_job"


def check_same_job(output: str, job: str) -> None:
    if not os.path.isfile(output) or not os.path.getsize(output):
        return
    try:
        old_job = load_checkpoint(output).get(JOB_KEY)
    except InputError:
        old_job = None
    if old_job is None:
        raise refusal_to_replace(output, "a file that does not record that `aan convert` wrote it")
    if old_job != job:
        raise refusal_to_replace(output, "a checkpoint that was converted from another model, or with other options")
