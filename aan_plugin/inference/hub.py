"""A model by its name on the Hugging Face Hub: imported once into a cache, and found there afterwards, offline too."""

import fcntl
import logging
import os
import re
import subprocess
import sys
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.formats.folder import CONFIG

logger = logging.getLogger(__name__)

CACHE_VARIABLE = "AAN_CACHE"

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_ERROR = "aan import: error: "


def is_hub_name(model: StrPath) -> bool:
    """A path whose first part is a folder here is a mistyped path, and is never sent to the Hub."""
    return isinstance(model, str) and bool(_NAME.fullmatch(model)) and not os.path.lexists(os.path.dirname(model))


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "aan-plugin")
    return Path(os.environ.get(CACHE_VARIABLE) or usual).absolute()


def folder_of(model: StrPath) -> StrPath:
    """The model folder for a user's MODEL. Of processes that start together, one imports and the others wait."""
    if not is_hub_name(model):
        return model
    folder = cache_folder() / "models" / str(model).replace("/", "--")
    if not (folder / CONFIG).is_file():  # an import's folder appears only when whole
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(folder.with_name(f".{folder.name}.lock"), "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / CONFIG).is_file():
                _import(str(model), folder)
    return folder


def _import(name: str, folder: Path) -> None:
    """In a process of its own, since importing needs torch and translating does not. A terminal shows its progress."""
    logger.info("importing %s into %s", name, folder)
    command = [sys.executable, "-m", "aan_plugin", "import", name, "-o", str(folder)]
    stderr = None if os.isatty(2) else subprocess.PIPE
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=stderr, text=True)
    said = done.stderr or ""
    if done.returncode:
        raise InputError(said.rpartition(_ERROR)[2].strip() or f"{name} could not be imported")
    for line in said.splitlines():
        if line.startswith("warning: "):
            logger.warning("%s", line.removeprefix("warning: "))
