"""An HTML page or fragment as segments of prose, whose translations are spliced into the source."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from html import escape
from itertools import pairwise
from typing import NamedTuple

from aan_plugin.formats.documents.html_places import Place, Splices
from aan_plugin.formats.documents.html_runs import Piece, Role, inline_runs, text_of
from aan_plugin.formats.documents.html_tokens import Token, read_tokens
from aan_plugin.text.pipeline.masks import CLOSER, OPENER, WORD, Masked, Span
from aan_plugin.text.pipeline.tags import names

_EMPHASIS = names("b big cite del dfn em font i ins mark q s small strike strong tt u")
_CONTROLS = names("a button label")
_SPACES = re.compile(r"(?:[\s\ufeff]|&(?:nbsp|ensp|emsp|thinsp|#160|#[xX][aA]0);)+")
_STOP = re.compile(r"""[.!?…。！？]['"”“’»)]?\Z""")
_ABBREVIATION = re.compile(r"(?:\b(?:[^\W\d]|[A-Z][b-df-hj-np-tv-z]{1,3}|Prof|Rev|Gen|Sen|Gov|Fig|No|vs|cf))\.\Z")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_MENU_BAR = re.compile(r"\s*[|¦·•‣›»‹«→]+\s*")
_LETTER = re.compile(r"[^\W\d_]")
_AMOUNT = re.compile(r"[.,'’\s]\d")  # digits with a separator, which the target may write otherwise
_MOST_MENU_LEVELS = 6  # of menus within menus; each reads the line again

_escape = partial(escape, quote=False)


class HtmlDocument:
    """A `Document`. All but the segments that a translation changes comes back character for character.

    Raises:
        InputError: past one of the limits in `html_tokens`.
    """

    def __init__(self, html: str) -> None:
        self._html = html
        self._places = list(prose_places(html, read_tokens(html)))
        self.segments = [place.segment for place in self._places]

    def write(self, translations: Sequence[Masked]) -> str:
        splices = Splices(zip(self._places, translations, strict=True))
        return splices.written(len(self._html), lambda start, end: self._html[start:end])


def prose_places(html: str, tokens: list[Token]) -> Iterator[Place]:
    """The segments of the text between the tags."""
    for run in inline_runs(html, tokens):
        for line in _lines(html, _with_spaces_apart(html, run)):
            for pieces in _menu_items(html, line):
                segment = Masked.of(_items(html, pieces))
                if segment.has_letters or _AMOUNT.search(segment.text):
                    spans = [(piece.start, piece.end) for piece in pieces if piece.role is not Role.TEXT]
                    yield Place(pieces[0].start, pieces[-1].end, segment, spans, _escape)


def _items(html: str, pieces: list[Piece]) -> Iterator[str | Span]:
    for piece in pieces:
        source = html[piece.start : piece.end]
        if piece.role is Role.TEXT:
            yield text_of(html, piece)
        elif piece.role is Role.WORD:
            yield Span(source, WORD, markup=True, reads_as=piece.reads_as)
        elif piece.role is Role.FOOTNOTE:
            yield Span(source, CLOSER, markup=True)
        else:
            mask = CLOSER if piece.role is Role.CLOSER else OPENER
            yield Span(source, mask, tag=True, lone=piece.role is Role.LONE, markup=True)


def _with_spaces_apart(html: str, run: list[Piece]) -> list[Piece]:
    """Line breaks, and the white space at a text's ends, are pieces of their own, which belong to no block."""
    pieces = []
    for piece in run:
        position = piece.start
        for space in _SPACES.finditer(html, piece.start, piece.end) if piece.block else ():
            if space.start() == piece.start or space.end() == piece.end or "\n" in space[0] or "\r" in space[0]:
                if position < space.start():
                    pieces.append(Piece(Role.TEXT, position, space.start(), block=piece.block))
                pieces.append(Piece(Role.TEXT, *space.span()))
                position = space.end()
        if position < piece.end:
            pieces.append(piece if position == piece.start else replace(piece, start=position))
    return pieces


def _is_space(piece: Piece) -> bool:
    return piece.role is Role.TEXT and not piece.block


def _lines(html: str, run: list[Piece]) -> Iterator[list[Piece]]:
    """Cut at the line breaks between sentences. One inside a sentence is a space, and has no place in a translation."""
    start, line_break, last_text = 0, None, ""
    for index, piece in enumerate(run):
        if _is_space(piece):
            space = html[piece.start : piece.end]
            has_stop = _STOP.search(last_text) and not _ABBREVIATION.search(last_text)
            if _BLANK_LINE.search(space) or (has_stop and ("\n" in space or "\r" in space)):
                line_break = index
        elif piece.role in (Role.TEXT, Role.WORD):
            text = text_of(html, piece)
            if line_break is not None and not text[:1].islower():
                yield run[start:line_break]
                start = line_break
            line_break, last_text = None, text[-8:]
    yield run[start:]


def _trimmed(pieces: list[Piece]) -> list[Piece]:
    """Without the space and markup at the ends, but for the tags of an element that holds a part of the words."""
    content = [index for index, piece in enumerate(pieces) if piece.block or piece.role is Role.WORD]
    if not content:
        return []
    first, last = content[0], content[-1]
    inner_tags = Counter(piece.pair for piece in pieces[first:last])
    needed = [index for index, piece in enumerate(pieces) if piece.pair is not None and inner_tags[piece.pair] == 1]
    return pieces[min([first, *needed]) : max([last, *needed]) + 1]


class _OpenElement(NamedTuple):
    """One that holds letters, from its opener's index to its closer's."""

    first: int
    last: int
    name: str
    text: str


def _menu_items(html: str, line: list[Piece], level: int = 0) -> Iterator[list[Piece]]:
    """The line, trimmed, or each of its items if elements stand side by side in it without making a sentence."""
    pieces = _trimmed(line)
    elements = list(_outer_elements(html, pieces)) if level < _MOST_MENU_LEVELS else []
    if len(elements) < 2:
        parts = []
    elif _is_menu(html, pieces, elements):
        parts = [pieces[element.first : element.last + 1] for element in elements]
    else:
        cuts = [(one.last, other.first) for one, other in pairwise(elements) if _stand_apart(html, pieces, one, other)]
        ends = [(0, 0), *cuts, (len(pieces), 0)] if cuts else []
        parts = [pieces[start : end + 1] for (_, start), (end, _) in pairwise(ends)]
    for part in parts:
        yield from _menu_items(html, part, level + 1)
    if not parts:
        yield pieces


def _outer_elements(html: str, pieces: list[Piece]) -> Iterator[_OpenElement]:
    closers = {piece.pair: index for index, piece in enumerate(pieces) if piece.role is Role.CLOSER}
    last = -1
    for index, piece in enumerate(pieces):
        if index > last and piece.role is Role.OPENER and piece.pair is not None and piece.pair in closers:
            last = closers[piece.pair]
            text = _text(html, pieces[index:last])
            if _LETTER.search(text):
                is_link = any(inner.name == "a" for inner in pieces[index:last]) and piece.name in _EMPHASIS
                yield _OpenElement(index, last, "a" if is_link else piece.name, text)


def _is_menu(html: str, pieces: list[Piece], elements: list[_OpenElement]) -> bool:
    around = pieces[: elements[0].first] + pieces[elements[-1].last :]
    around += [piece for one, other in pairwise(elements) for piece in pieces[one.last : other.first]]
    if _LETTER.search(_text(html, around)):
        return False
    if all(element.name in _CONTROLS for element in elements):
        return True
    if all(element.name in _EMPHASIS for element in elements) or any(piece.role is Role.WORD for piece in around):
        return False
    # An editor cuts a sentence into spans wherever its style changes.
    first_words = [element.text.split()[0] for element in elements]
    ends_with_stop = _STOP.search(_text(html, pieces).rstrip())
    goes_on = any(word.islower() for word in first_words[1:])
    return not (goes_on and (ends_with_stop or not first_words[0].islower()))


def _stand_apart(html: str, pieces: list[Piece], one: _OpenElement, other: _OpenElement) -> bool:
    """Whether two elements among prose have a bar between them, or would run together as in "PriceColour"."""
    between = pieces[one.last : other.first]
    if any(piece.role is Role.WORD for piece in between):
        return False
    gap = _text(html, between)
    return bool(_MENU_BAR.fullmatch(gap)) if gap else one.text[-1].islower() and other.text[0].isupper()


def _text(html: str, pieces: list[Piece]) -> str:
    return "".join(text_of(html, piece) for piece in pieces)
