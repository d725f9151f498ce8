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
from typing import IO, Any

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.text.cleaning import clean
from aan_plugin.text.decoding import CHUNK, UnreadableError, check_encoding, decode, decompress

logger = logging.getLogger(__name__)

MAX_LINE_CHARS = 1_000_000

_INNER_CR = re.compile(r"[^\r\n]\r+[^\r\n]")


class LineReader:
    """An iterator over the cleaned lines of a path, of "-" (standard input) or of a binary stream.

    Lines end at LF; a lone CR or a Unicode separator is a space. Only text with no LF in its first
    `MAX_LINE_CHARS` characters is split at those instead. Memory is bounded by that limit, and a line from a pipe
    is handed over as soon as its end arrives. A fault raises `InputError` after all the lines before it.

    Attributes:
        name: what messages call the input.
        number: how many lines have been returned, so the number of the last one.
        size: the file's size in bytes as stored, or None for a pipe or a terminal.
        status: the open file's `os.stat_result`, or None for a stream in memory.
        position: how many of those bytes have been read.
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
        self.number = self.position = 0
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
        self._wait: float | None = None
        self._starved = False
        self._fault: InputError | None = None
        self._lines: deque[str] = deque()
        self._batches: Iterator[list[str]] | None = self._split(decode(decompress(self._read()), encoding))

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

    def __enter__(self) -> "LineReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fill(self, wait: float | None) -> bool:
        self._wait, self._starved = wait, False
        while not self._lines and self._batches is not None:
            if self._starved:
                return False
            try:
                self._lines.extend(next(self._batches))
            except StopIteration:
                self.close()
            except (UnreadableError, OSError) as error:
                self._fault = InputError(f"{self.name}, line {self.number + 1}: {error}")
                self.close()
        return True

    def _read(self) -> Iterator[bytes]:
        read = getattr(self._file, "read1", self._file.read)
        while True:
            if self._may_block and not self._readable():
                self._starved = True
                yield b""
            elif chunk := read(CHUNK):
                self.position += len(chunk)
                yield chunk
            else:
                return

    def _readable(self) -> bool:
        return bool(select.select([self._file], [], [], self._wait)[0])

    def _split(self, texts: Iterator[str]) -> Iterator[list[str]]:
        rest = ""
        end = None  # the character that ends this file's lines, once known
        warned = False
        try:
            for text in texts:
                rest += text
                if end is None and "\n" in text:
                    end = "\n"
                elif end is None and len(rest) > MAX_LINE_CHARS:
                    end = _line_end(rest, whole=False)
                if end == "\n" and not warned and "\r" in rest and (inner := _INNER_CR.search(rest)):
                    line = self.number + 1 + rest.count("\n", 0, inner.start())
                    logger.warning("%s, line %d: a carriage return inside a line is read as a space", self.name, line)
                    warned = True
                lines, rest = _cut(rest, end) if end else ([], rest)
                # A chunk is shorter than the limit, so only its first line and its unfinished last can be too long.
                if len(lines[0] if lines else rest) > MAX_LINE_CHARS:
                    raise UnreadableError(
                        f"longer than the limit of {MAX_LINE_CHARS:,} characters; put each sentence or paragraph "
                        "on a line of its own"
                    )
                yield lines
        except UnreadableError:
            if end is None and "\r" in rest:
                yield _cut(rest + " ", "\r")[0]  # so that the fault's line number is right
            raise
        if rest := rest.rstrip("\ufeff\x1a\0"):  # a mark or DOS's end-of-file character is not a line
            end = end or _line_end(rest, whole=True)
            yield _cut(rest if rest.endswith((end, "\n")) else rest + end, end, final=True)[0]


def _line_end(text: str, whole: bool) -> str:
    """What ends the lines of a text without LF. A whole text that merely has a Unicode separator in it is one line."""
    if "\r" in text:
        return "\r"
    return next((end for end in "\x85\u2028\u2029" if (text.endswith(end) if whole else end in text)), "\n")


def _cut(text: str, end: str, final: bool = False) -> tuple[list[str], str]:
    """Split off the finished lines. LF always ends one, so a last CR waits to see whether LF follows."""
    held = ""
    if end != "\n":
        if not final and text.endswith("\r"):
            text, held = text[:-1], "\r"
        text = text.replace("\r\n", "\n").replace(end, "\n")
    *lines, rest = text.split("\n")
    return lines, rest + held


def read_lines(source: StrPath | IO[bytes], encoding: str | None = None) -> list[str]:
    """All the cleaned lines of a small file."""
    with LineReader(source, encoding) as reader:
        return list(reader)
