"""A translated block as a list of parts: new words and spaces, and the marks that come from the source."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from aan_plugin.formats.documents.html_places import Bounds, NewText, Splices
from aan_plugin.formats.documents.markdown_blocks import Block
from aan_plugin.formats.documents.markdown_marks import Mark, Syntax

OPENERS = (Syntax.EMPHASIS_OPEN, Syntax.LINK_OPEN)
CLOSERS = (Syntax.EMPHASIS_CLOSE, Syntax.LINK_CLOSE)
BREAKS = (Syntax.SOFT_BREAK, Syntax.HARD_BREAK)


@dataclass(slots=True)
class InlinePart:
    """``text`` is what the parser will read, and ``meaning`` what it should make of that, as in a `Mark`.

    Attributes:
        source: how the file spells it, with line ends and prefixes. It is None for what is new or was changed.
        line_break: for a new space, the line end and prefix that may take its place.
        label: for the end of a link whose text is its label, that label.
        guard: what is written before it, to keep it from starting a line.
    """

    syntax: Syntax
    text: str
    meaning: str = ""
    source: str | None = None
    line_break: str = ""
    label: str = ""
    guard: str = ""

    @property
    def is_new_text(self) -> bool:
        return self.syntax is Syntax.TEXT and self.source is None

    @property
    def is_new_space(self) -> bool:
        return self.is_new_text and self.text == " "

    def respell(self, text: str) -> None:
        if text != self.text:
            self.text, self.source = text, None


def translated_parts(block: Block, marks: list[Mark], splices: Splices) -> list[InlinePart]:
    starts = [mark.start for mark in marks]
    labels = dict(_implicit_labels(block.content, marks))
    line_breaks: dict[int, str] = {}
    parts: list[InlinePart] = []
    for stretch in splices.stretches(0, len(block.content)):
        if not isinstance(stretch, NewText):
            parts += _kept(block, marks, bisect_right(starts, stretch[0]) - 1, stretch, labels)
            continue
        place = stretch.place
        around = marks[bisect_right(starts, place.start) - 1]
        if around.syntax is Syntax.HTML and around.start < place.start:
            parts.append(InlinePart(Syntax.HTML, stretch.escaped))
        else:
            if place.start not in line_breaks:
                at = block.content.find("\n", place.start, place.end)
                line_breaks[place.start] = block.source(at, at + 1) if at >= 0 else ""
            parts += _words(stretch, line_breaks[place.start])
    return _without_spare_spaces(_with_spaces_outside(parts))


def _implicit_labels(content: str, marks: list[Mark]) -> Iterator[tuple[int, str]]:
    """The offset at which each link such as `[label]` or `[label][]` closes, and its label."""
    openers = []
    for mark in marks:
        if mark.syntax is Syntax.LINK_OPEN:
            openers.append(mark)
        elif mark.syntax is Syntax.LINK_CLOSE:
            opener = openers.pop()
            if content[mark.start : mark.end] in ("]", "][]"):
                yield mark.start, content[opener.end : mark.start].replace("\n", " ")


def _kept(block: Block, marks: list[Mark], index: int, bounds: Bounds, labels: dict[int, str]) -> Iterator[InlinePart]:
    start, last = bounds
    while start < last:
        mark = marks[index]
        end = min(mark.end, last)
        text = block.content[start:end]
        meaning = text if mark.syntax is Syntax.TEXT and (start, end) != (mark.start, mark.end) else mark.meaning
        yield InlinePart(mark.syntax, text, meaning, block.source(start, end), label=labels.get(start, ""))
        start, index = end, index + 1


def _words(new: NewText, line_break: str) -> Iterator[InlinePart]:
    """A space inside a span is a part of its word."""
    words: list[list[str]] = [[]]
    for item in new.items:
        first, *others = re.split(r"\s+", item) if isinstance(item, str) else [item.text]
        words[-1].append(first)
        words += [[other] for other in others]
    for number, word in enumerate(map("".join, words)):
        if number:
            yield InlinePart(Syntax.TEXT, " ", " ", line_break=line_break)
        if word:
            yield InlinePart(Syntax.TEXT, word, word)


def _with_spaces_outside(parts: list[InlinePart]) -> list[InlinePart]:
    """Emphasis cannot start or end with a space, and a link should not."""
    moved: list[InlinePart] = []
    for part in parts:
        index = len(moved)
        if part.is_new_space:
            while index and moved[index - 1].syntax in OPENERS:
                index -= 1
        elif part.syntax in CLOSERS:
            while index and moved[index - 1].is_new_space:
                index -= 1
        moved.insert(index, part)
    return moved


def _without_spare_spaces(parts: list[InlinePart]) -> list[InlinePart]:
    """Two spaces at the end of a line would be a hard break. Two code spans that touch would be read as one."""
    kept: list[InlinePart] = []
    for part in parts:
        last = kept[-1] if kept else None
        if part.is_new_space and (last is None or last.text[-1] in " \n"):
            continue
        if last and last.is_new_space and part.syntax in BREAKS:
            kept.pop()
        if last and last.syntax is part.syntax is Syntax.CODE and last.text[-1] == part.text[0]:
            kept.append(InlinePart(Syntax.TEXT, " ", " "))
        kept.append(part)
    return kept[:-1] if kept and kept[-1].is_new_space else kept
