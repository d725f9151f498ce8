"""Where translations go: a stream, or a file that appears only when whole and whose job can be resumed."""

import fcntl
import hashlib
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.destination import open_stream, refuse_in_use, refuse_model_file
from aan_plugin.text.lines import LineReader

logger = logging.getLogger(__name__)

_OPENING = 256  # bytes
_WORTH_KEEPING = 1000  # lines


class OutputWriter:
    """``lines`` counts the input lines whose translations have been written."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.lines = file, 0

    def write(self, sources: Sequence[str], text: str) -> None:
        data = memoryview(text.encode())
        while data:  # an unbuffered file may take only a part
            data = data[self.file.write(data) :]
        self.file.flush()
        self.lines += len(sources)


class _ResumeRecord(NamedTuple):
    """The record NAME.partial.json. ``input`` and ``output`` are digests of the lines and bytes that are done.

    While none is done, ``opening`` has the first bytes that are about to be written, in hexadecimal.
    """

    job: dict[str, Any]
    lines: int
    bytes: int
    input: str
    output: str
    opening: str = ""


class _Resumable(OutputWriter):
    """Writes NAME.partial. After each block is on disk, NAME.partial.json records how much of it counts."""

    def __init__(self, file: IO[bytes], record: Path, job: dict[str, Any]) -> None:
        super().__init__(file)
        self.record, self.job = record, json.loads(json.dumps(job))
        self.read, self.written = hashlib.sha256(), hashlib.sha256()
        self.safe_lines = 0

    def write(self, sources: Sequence[str], text: str) -> None:
        if not self.file.tell():
            self._save(text.encode()[:_OPENING].hex())
        super().write(sources, text)
        self.read.update("".join(line + "\n" for line in sources).encode())
        self.written.update(text.encode())
        self._save()

    def start(self) -> None:
        """The record is there from the start, since it is how a later run knows the file for ours."""
        self.file.seek(0)
        self.file.truncate()
        self.written = hashlib.sha256()
        self._save()

    def recognises(self, progress: _ResumeRecord) -> bool:
        """Whether the file begins with the recorded output. A kill may have left a part of a block after that."""
        if not progress.bytes:
            return progress.opening.startswith(self.file.read(_OPENING).hex())
        while block := self.file.read(min(1 << 20, progress.bytes - self.file.tell())):
            self.written.update(block)
        return self.written.hexdigest() == progress.output

    def resume(self, progress: _ResumeRecord, reader: LineReader) -> None:
        """After `recognises`: skip the input that is done, if it and the settings are as recorded."""
        again = "to start again, leave out --resume"
        if changed := [key for key, value in self.job.items() if progress.job.get(key) != value]:
            raise InputError(f"cannot resume: the job was started with another {', '.join(changed)}; {again}")
        for line in islice(reader, progress.lines):
            self.read.update(line.encode() + b"\n")
        if self.read.hexdigest() != progress.input:
            raise InputError(f"cannot resume: the first {progress.lines} lines of {reader.name} have changed; {again}")
        self.file.truncate(progress.bytes)
        self.lines = self.safe_lines = progress.lines
        logger.info("resuming after line %d", progress.lines)

    def _save(self, opening: str = "") -> None:
        os.fsync(self.file.fileno())
        progress = _ResumeRecord(
            self.job, self.lines, self.file.tell(), self.read.hexdigest(), self.written.hexdigest(), opening
        )
        with atomic_file(self.record, "w") as file:
            json.dump(progress._asdict(), file)
        self.safe_lines = self.lines


@contextmanager
def open_output(
    path: str | None, reader: LineReader, model: ModelFolder, job: dict[str, Any], resume: bool
) -> Iterator[OutputWriter]:
    """``job`` is all that the translations depend on besides the input."""
    if path is None or path == "-":
        opened: AbstractContextManager[IO[bytes]] | None = nullcontext(sys.stdout.buffer)
    else:
        opened = open_stream(path)
    if opened is not None:
        with opened as stream:
            if resume:
                raise InputError("--resume needs -o FILE")
            with suppress(OSError):  # a stream in memory has no file
                refuse_in_use(os.fstat(stream.fileno()), path or "standard output", reader, model)
            yield OutputWriter(stream)
        return
    assert path is not None
    if os.path.isdir(path) or not os.path.basename(path):
        raise InputError(f"-o {path} is a folder; name a file to write")
    refuse_model_file(path)
    final = Path(os.path.realpath(path))
    partial, record = Path(f"{final}.partial"), Path(f"{final}.partial.json")
    for file in filter(Path.exists, (final, partial, record)):
        refuse_in_use(file.stat(), str(file), reader, model)
    final.parent.mkdir(parents=True, exist_ok=True)
    for file in (partial, record):
        if file.is_symlink() or (file.exists() and not file.is_file()):
            raise _in_the_way(file, path)
    progress, is_new = _read_progress(record, path), not partial.exists()
    with open(partial, "x+b" if is_new else "r+b", buffering=0) as stream:
        _lock(stream, path)
        output = _Resumable(stream, record, job)
        if not is_new:
            if progress is None or not output.recognises(progress):
                raise _in_the_way(partial, path)
            if progress.lines and resume:
                output.resume(progress, reader)
            elif progress.lines:
                logger.warning("starting again; --resume would have gone on from %s", partial)
        try:
            if not output.lines:
                output.start()
            yield output
        except BaseException as error:
            # A fault near the top of the input leaves too little to be worth resuming.
            if not output.safe_lines or (isinstance(error, InputError) and output.lines < _WORTH_KEEPING):
                partial.unlink(missing_ok=True)
                record.unlink(missing_ok=True)
            else:
                logger.warning("%d lines are safe in %s; add --resume to go on", output.safe_lines, partial)
            if isinstance(error, OSError) and error.errno and error.filename is None:
                raise OSError(error.errno, error.strerror, path) from error
            raise
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)
        record.unlink(missing_ok=True)


def _read_progress(record: Path, path: str) -> _ResumeRecord | None:
    if not record.exists():
        return None
    try:
        progress = _ResumeRecord(**json.loads(record.read_bytes()))
    except (ValueError, TypeError):
        raise _in_the_way(record, path) from None
    if list(map(type, progress)) != [dict, int, int, str, str, str] or min(progress.lines, progress.bytes) < 0:
        raise _in_the_way(record, path)
    return progress


def _in_the_way(file: Path, path: str) -> InputError:
    return InputError(
        f"-o {path} needs the name {file}, but aan translate did not write what is there, or it was changed or "
        "damaged since; move it away, or write to another file"
    )


def _lock(stream: IO[bytes], path: str) -> None:
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"another job is writing {path}") from None
    except OSError:
        pass  # this file system has no locks
