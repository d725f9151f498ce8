"""Files and folders that appear whole or not at all.

Each is written under a hidden name beside its destination, synced, and renamed. The writer holds a lock on the
hidden one, so a later run can tell what a killed process left behind, and remove it.
"""

import fcntl
import fnmatch
import glob
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from aan_plugin.errors import InputError

StrPath = str | os.PathLike[str]


def sha256(path: StrPath) -> str:
    """The hex digest of a file, read in blocks."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def refuse_overwriting(output: StrPath, inputs: Sequence[StrPath]) -> None:
    for path in inputs:
        if os.path.exists(output) and os.path.exists(path) and os.path.samefile(output, path):
            raise InputError(f"-o {output} is also an input, which would be lost; name another file")


@contextmanager
def atomic_file(path: StrPath, mode: str = "wb") -> Iterator[IO[Any]]:
    """Open a file that replaces `path` when the block ends without an error. Mode "w" writes UTF-8 with LF.

    Missing parent folders are made. A device or a named pipe cannot be replaced, and is written directly.
    """
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": "\n"}
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder; name a file to write")
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, mode, **text) as file:
            yield file
        return
    with _draft_of(path, folder=False) as (draft, final):
        with open(draft, mode, **text) as file:
            yield file
        _sync(draft)
        os.replace(draft, final)


@contextmanager
def atomic_folder(path: StrPath, replaces: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` when the block ends without an error.

    An existing folder is replaced only if each of its entries matches one of the glob patterns in `replaces`:
    we overwrite our own earlier output, and never a user's other files.
    """
    _check_replaceable(path, replaces)
    with _draft_of(path, folder=True) as (draft, final):
        yield draft
        for entry in [*draft.rglob("*"), draft]:
            _sync(entry)
        _check_replaceable(path, replaces)
        if not final.exists():
            draft.rename(final)
            return
        old = _hidden_name(final)
        final.rename(old)
        try:
            draft.rename(final)
        except BaseException:
            old.rename(final)
            raise
        _remove(old)


def _check_replaceable(path: StrPath, replaces: Sequence[str]) -> None:
    if not os.path.exists(path):
        return
    if not os.path.isdir(path):
        raise InputError(f"{path} is a file; name a folder to write")
    if os.path.ismount(os.path.realpath(path)) or os.path.samefile(path, "."):
        raise InputError(f"{path} is a mount point or the working folder, so cannot be replaced; name a folder in it")
    ours = [*replaces, ".DS_Store"]
    others = sorted(name for name in os.listdir(path) if not any(fnmatch.fnmatchcase(name, p) for p in ours))
    if others:
        shown = ", ".join(others[:3]) + (", ..." if len(others) > 3 else "")
        raise InputError(f"{path} holds other files ({shown}), which would be lost; name a new or empty folder")


@contextmanager
def _draft_of(path: StrPath, folder: bool) -> Iterator[tuple[Path, Path]]:
    final = Path(os.path.realpath(path))
    draft = _hidden_name(final)
    lock = None
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts(final)
        if folder:
            draft.mkdir()
        else:
            draft.touch(exist_ok=False)
        lock = os.open(draft, os.O_RDONLY)
        with suppress(OSError):  # some network file systems have no locks; their drafts are then never removed
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if final.exists():
            draft.chmod(final.stat().st_mode & 0o7777 | 0o600)
        yield draft, final
        _sync(final.parent)
    except OSError as error:
        # A failed write (a full disk) names no file, or the hidden one; the user knows only `path`.
        if error.errno and (error.filename is None or str(error.filename).startswith(str(draft))):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        _remove(draft)
        if lock is not None:
            os.close(lock)


def _hidden_name(final: Path) -> Path:
    return final.with_name(f".{final.name[:50]}.{os.urandom(4).hex()}.draft")


def _remove_abandoned_drafts(final: Path) -> None:
    for draft in final.parent.glob(f".{glob.escape(final.name[:50])}.{'[0-9a-f]' * 8}.draft"):
        with suppress(OSError):
            lock = os.open(draft, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(draft)
            finally:
                os.close(lock)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # not every file system can sync a folder
            raise
    finally:
        os.close(descriptor)
