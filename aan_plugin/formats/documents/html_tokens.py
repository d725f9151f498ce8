"""Cuts HTML into tokens with their offsets, and asks the standard's tree which texts are prose.

A tree has no offsets for its texts, and joins and moves them. So the tree is built from an outline of the page, which
has the same tags, and each text's number in its place.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from turbohtml import Element, Node, Text, Tokenizer, TokenType, parse

from aan_plugin.errors import InputError
from aan_plugin.text.pipeline.tags import BLOCK, NOT_PROSE, VOID, asks_translation, names

MAX_DEPTH = 500
"""Of the elements around a text. The parser, like a browser, stops nesting soon after."""

MAX_REOPENED = 1_000_000
"""Of the copies that unclosed formatting elements may need: the standard opens each again in every later block."""

_FORMATTING = names("a b big code em font i nobr s small strike strong tt u")
_CLOSES_ITS_LIKE = names("a button nobr")
_MOST_COPIES_ALIKE = 3  # the standard's "Noah's Ark clause"
_FOREIGN = names("math svg")
_TABLE_PARTS = names("caption col colgroup tbody td tfoot th thead tr")
_RAW_TEXT = names("iframe noembed noframes plaintext script style textarea title xmp")
_TRANSLATE_ATTRIBUTE = {None: "", True: " translate=yes ", False: " translate=no "}
_UP_TO_A_TAG_END = re.compile("[^>]*>|[^>]+")
_UNFINISHED_MARKUP = re.compile("<[A-Za-z!?]|</[^>]")
_NOT_SPACE = re.compile("[^ \t\n\f\r]")


class Kind(Enum):
    START = auto()
    END = auto()
    COMMENT = auto()
    DOCTYPE = auto()
    SPACE = auto()
    PROSE = auto()
    KEPT = auto()  # text that is not to be translated


@dataclass(slots=True)
class Token:
    """``block`` numbers the block element that holds prose. ``translate`` is what a start tag's attributes say."""

    kind: Kind
    start: int
    end: int
    name: str = ""
    self_closing: bool = False
    translate: bool | None = None
    block: int = 0


_MARKUP_KINDS = {TokenType.START_TAG: Kind.START, TokenType.END_TAG: Kind.END, TokenType.DOCTYPE: Kind.DOCTYPE}


def read_tokens(html: str) -> list[Token]:
    """Tokens that make up the whole text, but for a byte-order mark before it and unfinished markup at its end."""
    tokens = list(_tokens(html))
    if _most_reopened(tokens) > MAX_REOPENED:
        raise InputError(
            f"the HTML leaves so many tags such as <b> open that it may need over {MAX_REOPENED:,} copies of them: "
            "close them, or translate it in parts"
        )
    tree = parse(_outline(html, tokens), positions=False, allow_declarative_shadow_roots=False)
    for number, block in _prose(tree):
        tokens[number].kind, tokens[number].block = Kind.PROSE, block
    return tokens


def _tokens(html: str) -> Iterator[Token]:
    """The tokenizer is fed up to each ">", so a tag that it gives ends there. All text is KEPT at first."""
    tokenizer = Tokenizer(capture_source=True)
    position = int(html.startswith("\ufeff"))
    open_foreign, in_raw_text = 0, False
    same_length = html.replace("\r", "\n").replace("\0", "\ufffd")
    for chunk in _UP_TO_A_TAG_END.finditer(same_length, position):
        for found in list(tokenizer.feed(chunk[0])):
            if found.type is TokenType.TEXT or not found.source:
                continue
            kind, name = _MARKUP_KINDS.get(found.type, Kind.COMMENT), found.tag or ""
            start = chunk.end() - len(found.source)
            yield from _text(html, position, start)
            position = chunk.end()
            translate = asks_translation(found) if kind is Kind.START else None
            yield Token(kind, start, position, name, found.self_closing, translate)
            if name in _FOREIGN and not found.self_closing:
                open_foreign = max(0, open_foreign + (1 if kind is Kind.START else -1))
            in_raw_text = kind is Kind.START and name in _RAW_TEXT
            if name == "noscript" or (in_raw_text and open_foreign and found.self_closing):
                tokenizer.reset()  # what follows is markup, which only a tree builder can know
                in_raw_text = False
    unfinished = None if in_raw_text else _UNFINISHED_MARKUP.search(html, position)
    yield from _text(html, position, unfinished.start() if unfinished else len(html))


def _text(html: str, start: int, end: int) -> Iterator[Token]:
    if start < end:
        yield Token(Kind.KEPT if _NOT_SPACE.search(html, start, end) else Kind.SPACE, start, end)


def _most_reopened(tokens: list[Token]) -> int:
    """A bound on the copies. An element that is closed in order, within its block, needs none."""
    loose: list[Token] = []
    opened: list[Token] = []
    for token in tokens:
        if token.name in BLOCK:
            loose += opened
            opened.clear()
        elif token.kind is Kind.START and token.name not in VOID:
            opened.append(token)
        elif token.kind is Kind.END and opened and opened[-1].name == token.name:
            opened.pop()
    alike = Counter((tag.name, tag.translate) for tag in loose + opened if tag.name in _FORMATTING)
    closing_tags = sum(
        token.kind is Kind.END or token.name in BLOCK or token.name in _CLOSES_ITS_LIKE for token in tokens
    )
    return closing_tags * sum(min(count, _MOST_COPIES_ALIKE) for count in alike.values())


def _outline(html: str, tokens: list[Token]) -> str:
    first_tag = next((token.name for token in tokens if token.kind is Kind.START), "")
    parts = ["<table>"] if first_tag in _TABLE_PARTS else []  # a fragment of a table
    for number, token in enumerate(tokens):
        if token.kind is Kind.START:
            parts.append(f"<{token.name}{_TRANSLATE_ATTRIBUTE[token.translate]}{'/' * token.self_closing}>")
        elif token.kind is Kind.KEPT:
            parts.append(f"{number} ")
        elif token.kind is not Kind.COMMENT:
            parts.append(html[token.start : token.end])
    return "".join(parts)


def _prose(tree: Node) -> Iterator[tuple[int, int]]:
    """The number of each text that is to be translated, and that of its block."""
    blocks = 0
    pending = [(node, True, 0, 0) for node in tree.children]
    while pending:
        node, translate, block, depth = pending.pop()
        if isinstance(node, Text):
            if depth > MAX_DEPTH:
                raise InputError(f"the HTML nests its elements more than {MAX_DEPTH} deep: close the tags left open")
            if translate:
                yield from ((int(number), block) for number in node.data.split() if number.isdecimal())
        elif isinstance(node, Element) and node.tag not in NOT_PROSE:
            if "translate" in node.attrs:
                translate = node.attrs["translate"] == "yes"
            if node.tag in BLOCK:
                block = blocks = blocks + 1
            pending += [(child, translate, block, depth + 1) for child in node.children]
