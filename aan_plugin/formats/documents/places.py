"""A file's text with the places where its prose stands. Only a place whose translation differs is written anew."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.text.pipeline.masks import Masked

_LINE_END = re.compile(r"\r\n|\n|\r")
_CONTROLS = re.compile(r"[\x00\x05-\x1f\x7f-\x9f\u2028\u2029]+")  # all but the masks


class ProsePlace(NamedTuple):
    """A stretch of the text, with its segments and what writes it from their translations."""

    start: int
    end: int
    segments: Sequence[Masked]
    write: Callable[[Sequence[Masked]], str]


class PlacedDocument:
    """A `Document` of places that are in order and do not overlap."""

    def __init__(self, text: str, places: Iterable[ProsePlace]) -> None:
        self._text = text
        self._places = [place for place in places if place.segments]
        self.segments = [segment for place in self._places for segment in place.segments]

    def write(self, translations: Sequence[Masked]) -> str:
        usable = iter([usable_translation(new, old) for new, old in zip(translations, self.segments, strict=True)])
        edits = []
        for place in self._places:
            own = list(islice(usable, len(place.segments)))
            if any(new.restored() != old.restored() for new, old in zip(own, place.segments, strict=True)):
                edits.append((place.start, place.end, place.write(own)))
        return edited(self._text, edits)


def usable_translation(translation: Masked, segment: Masked) -> Masked:
    """On one line. An empty translation would drop the text, so the source stands in for it."""
    line = Masked(_CONTROLS.sub(" ", translation.text), translation.spans).stripped()
    return line if line.text.strip() else segment


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """With each stretch from a start to an end replaced. The edits are in order."""
    parts, position = [], 0
    for start, end, new in edits:
        parts += [text[position:start], new]
        position = end
    return "".join(parts) + text[position:]


class TextLine(NamedTuple):
    """A line without its line end, and its offset."""

    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def line_blocks(text: str) -> Iterator[list[TextLine]]:
    """The runs of lines that are not blank. A line ends at LF, CRLF or CR."""
    block: list[TextLine] = []
    for match in re.finditer(r"([^\r\n]*)(?:\r*\n|\r+|\Z)", text):
        is_blank = not match[1].strip()
        if not is_blank:
            block.append(TextLine(match.start(), match[1]))
        if block and (is_blank or match[0].endswith("\r\r")):
            yield block
            block = []


def line_end_at(text: str, offset: int) -> str:
    """The line end that follows an offset, or else the one before it, or LF."""
    if following := _LINE_END.search(text, offset):
        return following[0]
    last = max(text.rfind("\n"), text.rfind("\r"))
    return "\n" if last < 0 else "\r\n" if text.endswith("\r\n", 0, last + 1) else text[last]


def fault_at(text: str, offset: int, problem: str) -> InputError:
    """The error for a problem at an offset, which names its line."""
    line = 1 + text.count("\n", 0, offset) + text.count("\r", 0, offset) - text.count("\r\n", 0, offset)
    return InputError(f"line {line}: {problem}")


@contextmanager
def naming_the_line(text: str, offset: int) -> Iterator[None]:
    """Give an inner document's error the line of this offset, in place of any line of its own."""
    try:
        yield
    except InputError as error:
        raise fault_at(text, offset, re.sub(r"^line \d+: ", "", str(error))) from None
