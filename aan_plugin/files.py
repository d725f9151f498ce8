"""Files and folders that appear whole or not at all.

Each is written under a hidden name beside its destination, synced, and renamed. The writer holds a lock on the
hidden one, so a later run can tell what a killed process left behind, and remove it.
"""

import fcntl
import fnmatch
import glob
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from aan_plugin.errors import InputError

StrPath = str | os.PathLike[str]

_UPDATE = ".aan-update"  # a finished update whose files are not all in place yet
_PLAN = ".plan.json"


def sha256(path: StrPath) -> str:
    """The hex digest of a file, read in blocks."""
    digest, block = hashlib.sha256(), memoryview(bytearray(1 << 20))
    with open(path, "rb", buffering=0) as file:
        while size := file.readinto(block):
            digest.update(block[:size])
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

    An existing folder is replaced only if each of its entries is a plain file that matches one of the glob patterns
    in `replaces`, and that its config.json lists: we overwrite our own earlier output, and never a user's files.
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


@contextmanager
def folder_update(path: Path, plan: Callable[[Path], tuple[list[str], list[str]]]) -> Iterator[Path]:
    """Yield an empty draft for files that go into the folder `path`, where all else stays as it is.

    When the block ends, `plan` is given the draft, and returns the names to remove from the folder and then those
    to move in, each in order. So old and new files are never there together. If the process is killed in between,
    the next update finishes this one first.
    """
    lock = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another job is writing {path}") from None
        except OSError:
            pass  # this file system has no locks
        _finish_update(path)
        with _draft_of(path / _UPDATE, folder=True, shown=path) as (draft, ready):
            yield draft
            (draft / _PLAN).write_text(json.dumps(plan(draft)))
            for entry in [*draft.iterdir(), draft]:
                _sync(entry)
            draft.rename(ready)
            try:
                _finish_update(path)
            except KeyboardInterrupt:
                _finish_update(path)
                raise
    finally:
        os.close(lock)


def _finish_update(path: Path) -> None:
    ready = path / _UPDATE
    if (ready / _PLAN).exists():
        old, new = json.loads((ready / _PLAN).read_text())
        waiting = _present(ready, new)
        if waiting == new:  # nothing has moved in, so these names are still the old files
            for name in _present(path, old):
                (path / name).unlink()
        for name in waiting:
            os.replace(ready / name, path / name)
        _sync(path)
        (ready / _PLAN).unlink()
    _remove(ready)


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    entries = set(os.listdir(folder))
    return [name for name in names if name in entries]


def _check_replaceable(path: StrPath, replaces: Sequence[str]) -> None:
    if not os.path.exists(path):
        return
    if not os.path.isdir(path):
        raise InputError(f"{path} is a file; name a folder to write")
    if os.path.ismount(os.path.realpath(path)) or os.path.samefile(path, "."):
        raise InputError(f"{path} is a mount point or the working folder, so cannot be replaced; name a folder in it")
    recorded = _recorded(Path(path, "config.json"))
    ours = {".DS_Store", *(name for name in recorded if any(fnmatch.fnmatchcase(name, p) for p in replaces))}
    others = sorted(entry.name for entry in Path(path).iterdir() if entry.name not in ours or not entry.is_file())
    if others:
        shown = ", ".join(others[:3]) + (", ..." if len(others) > 3 else "")
        raise InputError(f"{path} holds other files ({shown}), which would be lost; name a new or empty folder")


def _recorded(record: Path) -> list[str]:
    try:
        return [record.name, *json.loads(record.read_bytes())["files"].keys()]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []


@contextmanager
def _draft_of(path: StrPath, folder: bool, shown: StrPath | None = None) -> Iterator[tuple[Path, Path]]:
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
            raise OSError(error.errno, error.strerror, os.fspath(shown or path)) from error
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
