"""Moves out of the way what a recipe is about to replace, unless it can tell that it wrote that itself."""

import itertools
import os
import sys
from pathlib import Path

from aan_plugin.files import atomic_file, sha256

_CONFIG = "config.json"  # it holds the checksums of a model folder's other files


def free_name(path: Path, suffix: str) -> Path:
    """PATH.SUFFIX, or else PATH.SUFFIX2, and so on."""
    numbers = itertools.chain([""], map(str, itertools.count(2)))
    names = (Path(f"{path}.{suffix}{number}") for number in numbers)
    return next(name for name in names if not os.path.lexists(name))


def set_aside(path: Path) -> None:
    if os.path.lexists(path):
        kept = path.rename(free_name(path, "kept"))
        print(f"{path} may not be this job's to replace, so it is now {kept}", file=sys.stderr)


def keep_model(folder: Path) -> None:
    """Sets the model folder aside, unless it is the one that was signed."""
    config, signature = folder / _CONFIG, _signature_of(folder)
    if config.is_file() and not (signature.is_file() and signature.read_text() == sha256(config)):
        set_aside(folder)


def sign_model(folder: Path) -> None:
    """Records that the recipe has just written the model folder."""
    if (folder / _CONFIG).is_file():
        with atomic_file(_signature_of(folder), "w") as file:
            file.write(sha256(folder / _CONFIG))


def _signature_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.sha256")
