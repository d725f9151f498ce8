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
from typing import IO, Any

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.storage.folder import ModelFolder
from aan_plugin.text.lines import LineReader
from aan_plugin.translating.destination import open_stream, refuse_in_use, refuse_model_file

logger = logging.getLogger(__name__)

_WORTH_KEEPING = 1000  # lines


class Output:
    """``lines`` counts the input lines whose translations have been written."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.lines = file, 0

    def write(self, sources: Sequence[str], text: str) -> None:
        data = memoryview(text.encode())
        while data:  # an unbuffered file may take only a part
            data = data[self.file.write(data) :]
        self.file.flush()
        self.lines += len(sources)


class _Resumable(Output):
    """Writes NAME.partial. After each block is on disk, NAME.partial.json records how much of it counts."""

    def __init__(self, file: IO[bytes], record: Path, job: dict[str, Any]) -> None:
        super().__init__(file)
        self.record, self.job = record, json.loads(json.dumps(job))
        self.read, self.written = hashlib.sha256(), hashlib.sha256()

    def write(self, sources: Sequence[str], text: str) -> None:
        super().write(sources, text)
        os.fsync(self.file.fileno())
        self.read.update("".join(line + "\n" for line in sources).encode())
        self.written.update(text.encode())
        with atomic_file(self.record, "w") as file:
            digests = {"input": self.read.hexdigest(), "output": self.written.hexdigest()}
            json.dump({"job": self.job, "lines": self.lines, "bytes": self.file.tell(), **digests}, file)

    def resume(self, reader: LineReader) -> None:
        """Skip the input that is done, if it, the settings and the output so far are all as recorded."""
        again = "to start again, leave out --resume"
        try:
            record = json.loads(self.record.read_text())
            changed = [key for key, value in self.job.items() if record["job"].get(key) != value]
            lines, size, digests = int(record["lines"]), int(record["bytes"]), (record["input"], record["output"])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{self.record} is damaged; {again}") from None
        if changed:
            raise InputError(f"cannot resume: the job was started with another {', '.join(changed)}; {again}")
        for line in islice(reader, lines):
            self.read.update(line.encode() + b"\n")
        if self.read.hexdigest() != digests[0]:
            raise InputError(f"cannot resume: the first {lines} lines of {reader.name} have changed; {again}")
        self.file.seek(0)
        while block := self.file.read(min(1 << 20, size - self.file.tell())):
            self.written.update(block)
        if self.written.hexdigest() != digests[1]:
            raise InputError(f"cannot resume: {self.file.name} is damaged; {again}")
        self.file.truncate(size)
        self.lines = lines
        logger.info("resuming after line %d", lines)


@contextmanager
def open_output(
    path: str | None, reader: LineReader, model: ModelFolder, job: dict[str, Any], resume: bool
) -> Iterator[Output]:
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
            yield Output(stream)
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
    with open(partial, "a+b", buffering=0) as stream:
        _lock(stream, path)
        output = _Resumable(stream, record, job)
        try:
            if resume and record.exists() and partial.stat().st_size:
                output.resume(reader)
            else:
                if record.exists():
                    logger.warning("starting again; --resume would have gone on from %s", partial)
                record.unlink(missing_ok=True)
                stream.truncate(0)
            yield output
        except BaseException as error:
            # A fault near the top of the input leaves too little to be worth resuming.
            if not record.exists() or (isinstance(error, InputError) and 0 < output.lines < _WORTH_KEEPING):
                record.unlink(missing_ok=True)
                partial.unlink(missing_ok=True)
            elif output.lines:
                logger.warning("%d lines are safe in %s; add --resume to go on", output.lines, partial)
            if isinstance(error, OSError) and error.errno and error.filename is None:
                raise OSError(error.errno, error.strerror, path) from error
            raise
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)
        record.unlink(missing_ok=True)


def _lock(stream: IO[bytes], path: str) -> None:
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"another job is writing {path}") from None
    except OSError:
        pass  # this file system has no locks
