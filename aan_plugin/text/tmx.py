"""TMX translation memories, streamed through expat. No DTD is fetched, and a file that declares entities is refused."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, NoReturn
from xml.parsers import expat

from aan_plugin.errors import InputError
from aan_plugin.text.encodings import UnreadableError, check_encoding, decode, decompress
from aan_plugin.text.lines import MAX_LINE_CHARS
from aan_plugin.text.memories import Unit

MAX_DEPTH = 100

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["'](?!(?i:utf))([\w.:-]+)""")
_CODES = {"bpt", "ept", "it", "ph", "ut"}  # their content is the original file's markup
_VARIABLE = re.compile(r"[$%]?\{\{?[\w.:, ]+\}\}?|%[\w$().]+|\$\w+\$?")
_LINE_BREAK = re.compile(r"\s+|<br\b.*|\\(?:n|t|line|tab|par)\s*", re.IGNORECASE)
_LEFT_OUT = "\0"  # where a code stood that may have parted two words; XML cannot hold this character
_BETWEEN_WORDS = re.compile(rf"(?<=[\w.,;:!?]){_LEFT_OUT}+(?=[^\W\u3040-\u9fff])")


def read_units(path: str, encoding: str | None) -> Iterator[tuple[int, Unit]]:
    """Each unit with its line. ``encoding`` serves for a file with no byte-order mark that declares UTF or nothing."""
    reader, lines = _UnitReader(path), 1
    try:
        with open(path, "rb") as named, open(named.fileno(), "rb", closefd=False) as nameless:
            for text in _texts(path, nameless, check_encoding(encoding)):
                lines += text.count("\n")
                yield from reader.feed(text)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnreadableError as error:
        raise InputError(f"{path}, line {lines}: {error}") from None
    yield from reader.feed("", is_last=True)


def _texts(path: str, file: IO[bytes], encoding: str | None) -> Iterator[str]:
    chunks = decompress(file)
    head = next(filter(None, chunks), b"")
    if declared := _DECLARED_ENCODING.match(head):
        try:
            encoding = check_encoding(declared[1].decode())
        except InputError:
            raise InputError(f"{path}, line 1: its encoding, {declared[1].decode()}, is unknown") from None
    return decode(chain([head], chunks), encoding)


class _UnitReader:
    def __init__(self, path: str) -> None:
        self._path = path
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = lambda name, *_: self._refuse(f"it declares the entity {name}, which TMX forbids")
        parser.SkippedEntityHandler = lambda name, _: self._refuse(f"the entity &{name}; is not defined")
        self._finished: list[tuple[int, Unit]] = []
        self._open: list[str] = []
        self._unit: dict[str, str] = {}
        self._line, self._lang = 0, ""
        self._segment: list[str] | None = None
        self._code: list[str] = []
        self._length = self._open_codes = 0

    def feed(self, text: str, is_last: bool = False) -> list[tuple[int, Unit]]:
        """The units that this text completes."""
        try:
            self._parser.Parse(text, is_last)
        except expat.ExpatError as error:
            problem = "the file ends early" if is_last and self._open else expat.ErrorString(error.code)
            raise InputError(f"{self._path}, line {error.lineno}: broken XML: {problem}") from None
        finished, self._finished = self._finished, []
        return finished

    def _refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self._path}, line {self._parser.CurrentLineNumber}: {problem}")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if not self._open and name != "tmx":
            self._refuse(f"its root is <{name}>, so it is not TMX")
        if len(self._open) == MAX_DEPTH:
            self._refuse(f"elements nest more than {MAX_DEPTH} deep")
        self._open.append(name)
        if self._segment is not None:
            self._open_codes += name in _CODES
        elif name == "tu":
            self._unit, self._line = {}, self._parser.CurrentLineNumber
        elif name == "tuv":
            self._lang = attributes.get("xml:lang", attributes.get("lang", "")).strip()  # TMX 1.1 has the second
            if not self._lang:
                self._refuse("a <tuv> has no xml:lang")
        elif name == "seg" and self._open[-2] == "tuv":
            self._segment, self._length = [], 0

    def _text(self, text: str) -> None:
        if self._segment is None:
            return
        self._length += len(text)
        if self._length > MAX_LINE_CHARS:
            self._refuse(f"a <seg> is longer than the limit of {MAX_LINE_CHARS:,} characters")
        (self._code if self._open_codes else self._segment).append(text)

    def _end(self, _: str) -> None:
        name = self._open.pop()
        if self._segment is None:
            if name == "tu":
                self._finished.append((self._line, self._unit))
        elif name in _CODES:
            self._open_codes -= 1
            if not self._open_codes:
                self._segment.append(_in_place_of(name, "".join(self._code)))
                self._code = []
        elif name == "seg":
            text = re.sub(f"{_LEFT_OUT}+", _LEFT_OUT, "".join(self._segment))
            self._unit.setdefault(self._lang, _BETWEEN_WORDS.sub(" ", text).replace(_LEFT_OUT, ""))
            self._segment = None


def _in_place_of(name: str, code: str) -> str:
    """Formatting is left out. A variable is a word of the sentence, so it stays."""
    if name not in ("ph", "ut"):
        return ""
    if _VARIABLE.fullmatch(code):
        return code
    return " " if _LINE_BREAK.fullmatch(code) else _LEFT_OUT if name == "ph" else ""
