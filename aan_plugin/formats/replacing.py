"""A command replaces its output only if it can tell that the same job wrote it. A job is known by a digest."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath, atomic_folder
from aan_plugin.formats import folder


def job_digest(command: str, *facts: object) -> str:
    """``facts`` tell this job from the command's other jobs, and are the same when it is run again."""
    return hashlib.sha256(json.dumps([command, *facts], sort_keys=True, default=str).encode()).hexdigest()


def relative_place(source: StrPath, output: StrPath) -> str:
    """Where an input lies, as seen from the output. It stays the same when the two are moved together."""
    return os.path.relpath(os.path.realpath(source), os.path.dirname(os.path.realpath(output)))


def refusal_to_replace(output: StrPath, found: str) -> InputError:
    return InputError(f"-o {output} would replace {found}; name another output, or pass --overwrite")


@contextmanager
def new_model_folder(output: str, job: str, overwrite: bool) -> Iterator[Path]:
    """As `atomic_folder`. ``overwrite`` lets any model folder be replaced, but never other files."""
    is_model = Path(output, folder.DICTIONARIES[0]).exists()
    with atomic_folder(output, folder.FILES if is_model else ()) as draft:
        if not overwrite:
            _check_same_job(output, job)
        yield draft
        if not overwrite:  # another job may have finished meanwhile
            _check_same_job(output, job)


def _check_same_job(output: str, job: str) -> None:
    if not Path(output, folder.CONFIG).exists():
        return
    try:
        old = folder.ModelFolder.open(output)
    except InputError:
        raise refusal_to_replace(output, f"a model folder whose {folder.CONFIG} cannot be read") from None
    if old.job != job:
        kind = "a different model" if old.job else "a model that does not record what it was made from"
        origin = f", from {old.origin.name}" if old.origin else ""
        raise refusal_to_replace(output, f"{kind} ({old.directions}{origin})")
