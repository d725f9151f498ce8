"""What an output's name leads to, and the files that it must not harm."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import FILES, ModelFolder
from aan_plugin.text.lines import LineReader

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")
_MOST_LINKS = 40


def open_stream(path: str) -> IO[bytes] | None:
    """Open a name for something that cannot be replaced: a pipe, a device, or a descriptor such as /dev/stdout.

    A descriptor is used as it stands, so `>>` appends. For an ordinary file's name, return None.
    """
    for name in _names(path):
        if match := _DESCRIPTOR.fullmatch(str(name)):
            if match["process"] not in (None, str(os.getpid())):
                return open(path, "ab")
            with suppress(OSError):
                if fcntl.fcntl(int(match["number"]), fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                    return open(os.dup(int(match["number"])), "wb")
            raise InputError(f"-o {path} is not open for writing")
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        return open(path, "wb")
    return None


def refuse_in_use(status: os.stat_result, name: str, reader: LineReader, model: ModelFolder) -> None:
    """Refuse an existing file that is the input or a part of the model, under whatever name."""
    if reader.status is not None and reader.size is not None and os.path.samestat(reader.status, status):
        raise InputError(f"{name} is also the input, which would be lost; write to another file")
    for file in filter(Path.exists, (model.path / file for file in FILES)):
        if os.path.samestat(file.stat(), status):
            raise InputError(f"{name} is the model's {file.name}, which would be lost; write to another file")


def refuse_model_file(path: str) -> None:
    """Refuse a name that any model folder keeps for a file of its own."""
    for name in _names(path):
        if name.name in FILES and _is_model_folder(name.parent):
            raise InputError(f"-o {path} names a file of the model in {name.parent}; write to another file")


def _is_model_folder(path: Path) -> bool:
    try:
        ModelFolder.open(path)
    except InputError:
        return False
    return True


def _names(path: str) -> Iterator[Path]:
    """The name, and each that its chain of symbolic links leads to."""
    for _ in range(_MOST_LINKS):
        name = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        yield name
        if not name.is_symlink():
            return
        path = os.path.join(name.parent, os.readlink(name))
    raise InputError(f"-o {path} is a loop of symbolic links")
