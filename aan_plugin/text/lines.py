"""The one line reader, behind `aan translate`, `aan prepare` and `aan score`."""

import io
import logging
import os
import re
import select
import stat
import sys
from collections import deque
from collections.abc import Iterator
from typing import IO, Any, TypeVar

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.text.cleaning import clean
from aan_plugin.text.encodings import CHUNK, UnreadableError, check_encoding, decode, decompress

logger = logging.getLogger(__name__)

MAX_LINE_CHARS = 1_000_000

_Reader = TypeVar("_Reader", bound="LineReader")
_INNER_CR = re.compile(r"[^\r\n]\r+[^\r\n]")
_CR_OR_LF = re.compile(r"\r\n|\n|\r(?!\Z)")  # a last CR waits to see whether LF follows


class LineReader:
    """An iterator over the cleaned lines of a path, of "-" (standard input) or of a binary stream.

    Lines end at LF; a lone CR or a Unicode separator is a space. Only text with no LF in its first
    `MAX_LINE_CHARS` characters is split at CR instead. Memory is bounded by that limit, and a line from a pipe
    is handed over as soon as its end arrives. A fault raises `InputError` after all the lines before it.

    Attributes:
        name: what messages call the input.
        number: how many lines have been returned, so the number of the last one.
        size: the file's size in bytes as stored, or None for a pipe or a terminal.
        status: the open file's `os.stat_result`, or None for a stream in memory.
    """

    def __init__(self, source: StrPath | IO[bytes], encoding: str | None = None, *, raw: bool = False) -> None:
        """With `raw`, lines are split and decoded but not cleaned."""
        encoding = check_encoding(encoding)
        self._file: Any = sys.stdin.buffer if source == "-" else source
        self._owned = isinstance(self._file, str | os.PathLike)
        if self._owned:
            self.name = os.fspath(source)  # type: ignore[arg-type]
            try:
                self._file = open(self.name, "rb", buffering=0)  # noqa: SIM115
            except OSError as error:
                raise InputError(f"cannot read {self.name}: {error.strerror}") from None
        else:
            self.name = "standard input" if source == "-" else str(getattr(source, "name", "the input"))
        self.number = 0
        self.size: int | None = None
        self.status: os.stat_result | None = None
        self._may_block = False
        try:
            self.status = status = os.fstat(self._file.fileno())
            self._may_block = not stat.S_ISREG(status.st_mode)
            self.size = None if self._may_block else status.st_size
        except (io.UnsupportedOperation, AttributeError):
            pass  # a stream in memory
        self._raw = raw
        self._stored = _Counted(self._file)
        self._fault: InputError | None = None
        self._lines: deque[str] = deque()
        self._texts = decode(decompress(io.BufferedReader(self._stored, CHUNK)), encoding)
        self._batches: Iterator[list[str]] | None = _split(self._texts, self.name)

    def whole_text(self, most: int) -> str:
        """In place of the lines: all the text as it stands, or more than ``most`` characters of it."""
        whole = io.StringIO(newline="")
        try:
            for text in self._texts:
                if whole.tell() + whole.write(text) > most:
                    break
        except UnreadableError as error:
            line = whole.getvalue().count("\n") + 1
            raise InputError(f"{self.name}, line {line}: {error}") from None
        return whole.getvalue()

    def __iter__(self) -> "LineReader":
        return self

    def __next__(self) -> str:
        if not self._lines:
            self._fill(None)
            if not self._lines:
                raise self._fault or StopIteration
        self.number += 1
        line = self._lines.popleft()
        return line if self._raw else clean(line)

    @property
    def position(self) -> int:
        """How many of the stored bytes have been read."""
        return self._stored.position

    @property
    def buffered(self) -> int:
        """How many lines have been read from the file but not yet returned."""
        return len(self._lines)

    def ready(self, timeout: float = 0.0) -> bool:
        """Whether `next` would return at once (a line, the end or a fault), giving a pipe `timeout` seconds."""
        return self._fill(timeout)

    def close(self) -> None:
        self._batches = None
        if self._owned:
            self._file.close()

    def __enter__(self: _Reader) -> _Reader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fill(self, wait: float | None) -> bool:
        while not self._lines and self._batches is not None:
            if wait is not None and self._may_block and not select.select([self._file], [], [], wait)[0]:
                return False
            try:
                self._lines.extend(next(self._batches))
            except StopIteration:
                self.close()
            except InputError as error:
                self._fault = error
                self.close()
        return True


class _Counted(io.RawIOBase):
    """A nameless view of a stream, which takes what a pipe has without waiting for more."""

    def __init__(self, file: Any) -> None:
        self._read = getattr(file, "read1", file.read)
        self.position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def _split(texts: Iterator[str], name: str) -> Iterator[list[str]]:
    """The finished lines of each chunk of text."""
    rest, count, warned = "", 0, False
    end = None  # the character that ends this file's lines, once known
    try:
        for text in texts:
            rest += text
            end = end or ("\n" if "\n" in text else "\r" if len(rest) > MAX_LINE_CHARS else None)
            if end == "\n" and not warned and "\r" in rest and (inner := _INNER_CR.search(rest)):
                line = count + 1 + rest.count("\n", 0, inner.start())
                logger.warning("%s, line %d: a carriage return inside a line is read as a space", name, line)
                warned = True
            *lines, rest = _CR_OR_LF.split(rest) if end == "\r" else rest.split("\n")
            # A chunk is shorter than the limit, so only its first line and its unfinished last can be too long.
            if len(lines[0] if lines else rest) > MAX_LINE_CHARS:
                raise UnreadableError(
                    f"longer than the limit of {MAX_LINE_CHARS:,} characters; put each sentence or paragraph "
                    "on a line of its own"
                )
            count += len(lines)
            yield lines
    except UnreadableError as error:
        count += 0 if end else rest.count("\r")
        raise InputError(f"{name}, line {count + 1}: {error}") from None
    if rest := rest.rstrip("\ufeff\x1a\0"):  # a mark or DOS's end-of-file character is not a line
        yield [rest] if end == "\n" else rest.removesuffix("\r").split("\r")


def read_lines(source: StrPath | IO[bytes], encoding: str | None = None) -> list[str]:
    """All the cleaned lines of a small file."""
    with LineReader(source, encoding) as reader:
        return list(reader)
