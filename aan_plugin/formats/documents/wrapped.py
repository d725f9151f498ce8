"""Plain text whose paragraphs were broken into lines. Each is translated whole, and wrapped again to its width."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from aan_plugin.formats.documents.lines import TextDocument
from aan_plugin.formats.documents.places import (
    PlacedDocument,
    ProsePlace,
    TextLine,
    line_blocks,
    line_end_at,
    naming_the_line,
)
from aan_plugin.formats.documents.wrapping import columns, first_word, unwrapped, wrap
from aan_plugin.text.pipeline.masks import Masked

_NARROWEST = 45  # in columns; a narrower block is an address or a list, unless its sentences plainly go on
_WIDEST = 132  # a wider line was not wrapped
_FULL = 0.85  # of the width; people break their lines earlier than programs do
_WORDS_IN_PROSE = 4

_MARGIN = re.compile(r"\s*(?:>+(?:\s+|$))*")
_MARK = re.compile(
    r"(?:[-*+–—•◦▪‣●○]|\(?(?:\d{1,3}|[A-Za-z]|[ivx]{2,4})\)|(?:\d{1,3}|[a-z]|[ivx]{2,4})\.(?!\s\w\.)|\[\d{1,3}\]"
    r"|\d{1,2}(?:\.\d{1,2}){1,5}\.)\s+(?:\[[ xX]\]\s+)?(?=\S)|・"
)
_RULE = re.compile(r"[-=~^*_+#─━═]{3,}")
_HEADING_OR_ROW = re.compile(r"#{1,6}\s|={2,}\s|[|$]\s")
_FIELD = re.compile(r"[A-Z][\w-]{0,30}:\s")  # as in a mail's header
_COLUMN_GAP = re.compile(r"\s{3,}|(?<![.!?:;\"”)])\s{2}|\t|[\v\f\x1c-\x1e\x85\u2028\u2029]")
_STOP = re.compile(r"""[.!?:…。！？]['"”’»)」]?\Z""")


@dataclass(frozen=True, slots=True)
class _WrappedLine:
    """``margin`` is its indent and quote marks, ``mark`` a list's bullet or number, and ``prose`` the rest."""

    line: TextLine
    margin: str
    mark: str
    prose: str
    width: int

    @classmethod
    def read(cls, line: TextLine) -> "_WrappedLine":
        text = line.text.rstrip()
        margin = found[0] if (found := _MARGIN.match(text)) else ""
        mark = found[0] if (found := _MARK.match(text, len(margin))) else ""
        return cls(line, margin, mark, text[len(margin + mark) :], columns(text.expandtabs()))

    @property
    def has_stop(self) -> bool:
        return bool(_STOP.search(self.prose[-2:]))

    @property
    def stands_alone(self) -> bool:
        """Whether it is a rule, a heading, a table's row or an empty line of a quotation."""
        prose = self.prose
        return not prose or bool(_RULE.match(prose) or _HEADING_OR_ROW.match(prose) or _COLUMN_GAP.search(prose))


_Lines = list[_WrappedLine]


class WrappedText(PlacedDocument):
    """A `Document`. Headings, tables and blocks of short lines are translated line by line."""

    def __init__(self, text: str, source: str, target: str) -> None:
        paragraphs = [each for block in line_blocks(text) for each in _paragraphs(list(map(_WrappedLine.read, block)))]
        usual_width = max((_width(lines) for lines in paragraphs if len(lines) > 1), default=0)
        places: list[ProsePlace] = []
        for lines in paragraphs:
            first = lines[0]
            if len(lines) > 1:
                places.append(_paragraph_place(text, lines, _width(lines)))
            elif first.has_stop and not first.stands_alone and max(first.width, _NARROWEST) <= usual_width:
                places.append(_paragraph_place(text, lines, usual_width))
            else:
                with naming_the_line(text, first.line.start):
                    places += _cell_places(first.line, source)
        super().__init__(text, places)


def _width(lines: _Lines) -> int:
    """A line of one word, such as a long address, may stand out beyond the width."""
    return max([line.width for line in lines if " " in line.prose] or [line.width for line in lines])


def _paragraphs(block: _Lines) -> Iterator[_Lines]:
    width = _width([line for line in block if not line.stands_alone] or block)
    is_sentence_a_line = all(line.has_stop for line in block)
    has_list = sum(bool(line.mark) for line in block) > 1
    paragraph = block[:1]
    for index, line in enumerate(block[1:], 1):
        last = paragraph[-1]
        is_underlined = any(_RULE.fullmatch(below.prose) for below in block[index + 1 : index + 2])
        is_heading = is_underlined and not line.prose[:1].islower()
        is_item = bool(line.mark) and (has_list or last.has_stop or line.margin != last.margin)
        is_apart = is_sentence_a_line or is_heading or is_item or last.stands_alone or line.stands_alone
        if is_apart or not _lines_up(paragraph, line) or not _goes_on(last, line, width):
            yield paragraph
            paragraph = []
        paragraph.append(line)
    yield paragraph


def _lines_up(paragraph: _Lines, line: _WrappedLine) -> bool:
    """Only a paragraph's first line may have an indent of its own."""
    margin = paragraph[-1].margin
    return margin == line.margin or (len(paragraph) == 1 and margin.count(">") == line.margin.count(">"))


def _goes_on(line: _WrappedLine, following: _WrappedLine, width: int) -> bool:
    """Whether the break after a line is there only because the next word did not fit."""
    if _FIELD.match(following.prose) and (_FIELD.match(line.prose) or line.has_stop):
        return False
    reach = line.width + 1 + columns(first_word(following.mark + following.prose[:_WIDEST]))
    if _NARROWEST <= width <= _WIDEST and reach > _FULL * width:
        return not (line.prose.endswith(":") and len(following.margin) > len(line.margin + line.mark))
    is_unspaced = first_word(line.prose[:_WIDEST]) != line.prose[:_WIDEST].partition(" ")[0]
    if line.has_stop or following.mark:
        return False
    if is_unspaced:
        return reach > max(width, _NARROWEST // 2)
    is_prose = line.prose.count(" ") + 1 >= _WORDS_IN_PROSE and following.prose[0].islower()
    return is_prose and reach > width / 2


def _paragraph_place(text: str, lines: _Lines, width: int) -> ProsePlace:
    first, last = lines[0], lines[-1]
    lead = first.margin + first.mark
    margin = lines[1].margin if len(lines) > 1 else first.margin + re.sub(r"\S", " ", first.mark)
    segment = unwrapped([[first.prose], *([line.mark + line.prose] for line in lines[1:])])
    start, end = first.line.start + len(lead), last.line.start + len(last.line.text.rstrip())
    line_break = text[first.line.end : lines[1].line.start] if len(lines) > 1 else line_end_at(text, end)
    indent = columns(margin.expandtabs())
    write = partial(_rewrapped, width - indent, columns(lead.expandtabs()) - indent, line_break + margin)
    return ProsePlace(start, end, [segment] if segment.text else [], write)


def _rewrapped(width: int, first_indent: int, line_break: str, translations: Sequence[Masked]) -> str:
    lines = wrap(translations[0], width, first_indent=first_indent, may_start_line=_is_no_mark)
    return line_break.join(line.restored() for line in lines)


def _is_no_mark(word: Masked) -> bool:
    start = word.restored() + " x"
    return not (_MARK.match(start) or _RULE.match(start) or _HEADING_OR_ROW.match(start) or start[0] == ">")


def _cell_places(line: TextLine, lang: str) -> Iterator[ProsePlace]:
    """What stands between the gaps of a table's row, or else the whole line."""
    start = 0
    for end, following in [*(gap.span() for gap in _COLUMN_GAP.finditer(line.text)), (len(line.text), 0)]:
        cell = TextDocument(line.text[start:end], lang)
        yield ProsePlace(line.start + start, line.start + end, cell.segments, cell.write)
        start = following
