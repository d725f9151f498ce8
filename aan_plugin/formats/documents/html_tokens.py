"""Cuts HTML into tokens with their offsets, and asks the standard's tree which texts are prose.

A tree has no offsets for its texts, and joins and moves them. So the tree is built from an outline of the page, which
has the same tags, and each text's number in its place. A tag with a label has its number in a comment.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from turbohtml import Comment, Element, Node, Text, Tokenizer, TokenType, parse

from aan_plugin.errors import InputError
from aan_plugin.text.pipeline.tags import BLOCK, NOT_PROSE, VOID, asks_translation, names

MAX_DEPTH = 500
"""Of the elements around a text. The parser, like a browser, stops nesting soon after."""

MAX_REOPENED = 1_000_000
"""Of the copies that unclosed formatting elements may need: the standard opens each again in every later block."""

LABELS = names("alt title")
"""The attributes that hold prose."""

_FORMATTING = names("a b big code em font i nobr s small strike strong tt u")
_CLOSES_ITS_LIKE = names("a button nobr")
_MOST_COPIES_ALIKE = 3  # the standard's "Noah's Ark clause"
_FOREIGN = names("math svg")
_TABLE_PARTS = names("caption col colgroup tbody td tfoot th thead tr")
_RAW_TEXT = names("iframe noembed noframes plaintext script style textarea title xmp")
_TRANSLATE_ATTRIBUTE = {None: "", True: " translate=yes ", False: " translate=no "}
_UP_TO_A_TAG_END = re.compile("[^>]*>|[^>]+")
_UNFINISHED_MARKUP = re.compile("<[A-Za-z!?]|</[^>]")
_MAY_HAVE_LABEL = re.compile("|".join(LABELS), re.IGNORECASE)
_NOT_SPACE = re.compile("[^ \t\n\f\r]")


class HtmlLimitError(InputError):
    """The HTML is past a limit, because of what stands at ``offset``."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset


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
    """``block`` numbers the block element that holds prose. ``translate`` is what a start tag's attributes say.

    A start tag is ``labelled`` if it has one of the `LABELS`, and stands where they are to be translated.
    """

    kind: Kind
    start: int
    end: int
    name: str = ""
    self_closing: bool = False
    translate: bool | None = None
    block: int = 0
    labelled: bool = False


_MARKUP_KINDS = {TokenType.START_TAG: Kind.START, TokenType.END_TAG: Kind.END, TokenType.DOCTYPE: Kind.DOCTYPE}


def read_tokens(html: str) -> list[Token]:
    """Tokens that make up the whole text, but for a byte-order mark before it and unfinished markup at its end."""
    tokens = list(_tokens(html))
    left_open = _formatting_left_open(tokens)
    if _most_reopened(tokens, left_open) > MAX_REOPENED:
        raise HtmlLimitError(
            f"the HTML leaves so many tags such as <b> open that it may need over {MAX_REOPENED:,} copies of them: "
            "close them, or translate it in parts",
            left_open[0].start,
        )
    tree = parse(_outline(html, tokens), positions=False, allow_declarative_shadow_roots=False)
    _mark_prose(tree, tokens)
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


def _formatting_left_open(tokens: list[Token]) -> list[Token]:
    """The start tags of the formatting elements that are not closed in order, within their block."""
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
    return [tag for tag in loose + opened if tag.name in _FORMATTING]


def _most_reopened(tokens: list[Token], left_open: list[Token]) -> int:
    """A bound on the copies."""
    alike = Counter((tag.name, tag.translate) for tag in left_open)
    closing_tags = sum(
        token.kind is Kind.END or token.name in BLOCK or token.name in _CLOSES_ITS_LIKE for token in tokens
    )
    return closing_tags * sum(min(count, _MOST_COPIES_ALIKE) for count in alike.values())


def _outline(html: str, tokens: list[Token]) -> str:
    first_tag = next((token.name for token in tokens if token.kind is Kind.START), "")
    parts = ["<table>"] if first_tag in _TABLE_PARTS else []  # a fragment of a table
    for number, token in enumerate(tokens):
        if token.kind is Kind.START:
            tag = f"<{token.name}{_TRANSLATE_ATTRIBUTE[token.translate]}{'/' * token.self_closing}>"
            comment = f"<!--{number}-->" if _MAY_HAVE_LABEL.search(html, token.start, token.end) else ""
            parts.append(comment + tag if token.name in _RAW_TEXT else tag + comment)
        elif token.kind is Kind.KEPT:
            parts.append(f"{number} ")
        elif token.kind is not Kind.COMMENT:
            parts.append(html[token.start : token.end])
    return "".join(parts)


def _mark_prose(tree: Node, tokens: list[Token]) -> None:
    """Mark each text that is to be translated, with the number of its block, and each such label."""
    blocks = 0
    pending = [(node, True, 0, 0) for node in tree.children]
    while pending:
        node, translate, block, depth = pending.pop()
        if isinstance(node, Text):
            texts = _numbered(node.data, tokens)
            if depth > MAX_DEPTH:
                raise HtmlLimitError(
                    f"the HTML nests its elements more than {MAX_DEPTH} deep: close the tags left open",
                    texts[0].start if texts else tokens[-1].start,
                )
            for text in texts if translate else ():
                text.kind, text.block = Kind.PROSE, block
        elif isinstance(node, Comment):
            for tag in _numbered(node.data, tokens):
                tag.labelled = translate if tag.translate is None else tag.translate
        elif isinstance(node, Element):
            if "translate" in node.attrs:
                translate = node.attrs["translate"] == "yes"
            children = node.children
            if node.tag in NOT_PROSE:  # its own label is prose all the same
                children = tuple(child for child in children[:1] if isinstance(child, Comment))
            elif node.tag in BLOCK:
                block = blocks = blocks + 1
            pending += [(child, translate, block, depth + 1) for child in children]


def _numbered(numbers: str, tokens: list[Token]) -> list[Token]:
    return [tokens[int(number)] for number in numbers.split() if number.isdecimal()]
