"""Cuts a block's inline content into marks: stretches of text, and each piece of syntax."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from markdown_it.token import Token
from markdown_it.utils import EnvType

from aan_plugin.formats.documents.markdown_parser import markdown_parser

_PLAIN_OR_SPECIAL = re.compile("[^<&]+|[<&]")


class Syntax(Enum):
    TEXT = auto()
    SOFT_BREAK = auto()
    HARD_BREAK = auto()
    EMPHASIS_OPEN = auto()  # strong emphasis and strikethrough too
    EMPHASIS_CLOSE = auto()
    LINK_OPEN = auto()  # an image's too
    LINK_CLOSE = auto()
    CODE = auto()  # a formula and an address in angle brackets too
    FOOTNOTE = auto()
    HTML = auto()
    DIRECTIVE = auto()


_SYNTAX_OF_TOKEN = {
    "code_inline": Syntax.CODE,
    "math": Syntax.CODE,
    "footnote_ref": Syntax.FOOTNOTE,
    "html_inline": Syntax.HTML,
    "directive": Syntax.DIRECTIVE,
    "softbreak": Syntax.SOFT_BREAK,
    "hardbreak": Syntax.HARD_BREAK,
    "link_open": Syntax.LINK_OPEN,
    "link_close": Syntax.LINK_CLOSE,
}


@dataclass(frozen=True, slots=True)
class Mark:
    """``meaning`` is what a reader sees of text, and the name of the HTML element for emphasis, a link or an image."""

    syntax: Syntax
    start: int
    end: int
    meaning: str = ""


def read_marks(content: str, definitions: EnvType) -> list[Mark]:
    """Marks that make up the whole content. An escape, an entity, "<" and "&" are each a TEXT of their own."""
    parser = markdown_parser()
    marks: list[Mark] = []
    position = 0
    for mark in _syntax(content, parser.inline.parse(content, parser, definitions, []), 0):
        start = mark.start
        if mark.syntax in (Syntax.SOFT_BREAK, Syntax.HARD_BREAK) and content[start] == "\n":
            start = position + len(content[position:start].rstrip(" "))
        marks += _text(content, position, start)
        marks.append(Mark(mark.syntax, start, mark.end, mark.meaning))
        position = mark.end
    return [*marks, *_text(content, position, len(content))]


def _text(content: str, start: int, end: int) -> Iterator[Mark]:
    return (Mark(Syntax.TEXT, *text.span(), text[0]) for text in _PLAIN_OR_SPECIAL.finditer(content, start, end))


def _syntax(content: str, tokens: list[Token], offset: int) -> Iterator[Mark]:
    for token in tokens:
        if token.type == "text" or "bounds" not in token.meta:
            continue
        start, end = (offset + bound for bound in token.meta["bounds"])
        if token.type == "text_special":
            yield Mark(Syntax.TEXT, start, end, token.content)
        elif token.markup == "autolink":
            yield Mark(Syntax.CODE, start, end)
        elif token.type == "image":
            yield Mark(Syntax.LINK_OPEN, start, start + 2, "img")
            yield from _syntax(content, token.children or [], start + 2)
            yield Mark(Syntax.LINK_CLOSE, start + 2 + len(token.content), end, "img")
        elif token.type in _SYNTAX_OF_TOKEN:
            yield Mark(_SYNTAX_OF_TOKEN[token.type], start, end, token.tag if token.nesting else "")
        elif token.nesting > 0:  # of the two characters in "**", the inner one has the token
            yield Mark(Syntax.EMPHASIS_OPEN, end - len(token.markup), end, token.tag)
        else:
            yield Mark(Syntax.EMPHASIS_CLOSE, start, start + len(token.markup), token.tag)
