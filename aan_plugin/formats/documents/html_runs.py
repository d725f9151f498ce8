"""Groups HTML's tokens into runs of prose and inline markup, in which what must stay together is one piece."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import zip_longest

from turbohtml import unescape

from aan_plugin.formats.documents.html_tokens import Kind, Token
from aan_plugin.text.pipeline.masks import WORD
from aan_plugin.text.pipeline.tags import BLOCK, NOT_READ, SUP_AND_SUB, VOID, attachment

_MOST_PIECES_READ = 24  # in an element whose content decides whether it is one piece
_ANCHOR_MARK = re.compile(r"\s*(?:\[\w{1,4}\]|[¶§#*†‡↩🔗]\ufe0e?)\s*")


class Role(Enum):
    TEXT = auto()
    OPENER = auto()
    CLOSER = auto()
    LONE = auto()  # markup that takes no room among the words
    WORD = auto()
    FOOTNOTE = auto()
    KEPT = auto()  # text that is not prose; it ends a run unless an inline element takes it in
    BOUNDARY = auto()


@dataclass(slots=True)
class Piece:
    """A stretch of the source. ``block`` is 0 but for prose; an opener and its closer have the same ``pair``."""

    role: Role
    start: int
    end: int
    name: str = ""
    block: int = 0
    pair: int | None = None
    reads_as: str = ""


def text_of(html: str, piece: Piece) -> str:
    """What a reader sees of a TEXT piece. HTML ignores an end tag without a name."""
    return unescape(html[piece.start : piece.end].replace("</>", "")) if piece.role is Role.TEXT else ""


def inline_runs(html: str, tokens: list[Token]) -> Iterator[list[Piece]]:
    """The runs that hold prose."""
    run: list[Piece] = []
    block = 0
    for piece in _Pieces(html, tokens).pieces:
        ends_run = piece.role in (Role.BOUNDARY, Role.KEPT)
        if ends_run or (block and piece.block and piece.block != block):
            if block:
                yield run
            run, block = [], 0
        if not ends_run and piece.start < piece.end:
            run.append(piece)
            block = block or piece.block
    if block:
        yield run


class _Pieces:
    """A piece for each token, except that an inline element with nothing to translate becomes one when it closes."""

    def __init__(self, html: str, tokens: list[Token]) -> None:
        self.pieces: list[Piece] = []
        self._html = html
        self._unclosed: dict[str, list[tuple[int, Piece]]] = defaultdict(list)
        self._prose: list[int] = []  # the indexes of such pieces
        self._words: list[int] = []
        self._boundaries: list[int] = []
        self._block_tags: list[int] = []  # the boundaries but for <br>
        for token, following in zip_longest(tokens, tokens[1:]):
            if token.kind is Kind.END and token.name not in BLOCK:
                self._close(token, following)
            else:
                self._add(token)

    def _add(self, token: Token) -> None:
        start = max(token.start, self.pieces[-1].end) if self.pieces else token.start  # a formula may take its start
        piece = Piece(Role.TEXT, start, token.end, token.name, token.block)
        if token.kind is Kind.KEPT:
            piece.role = Role.KEPT
        elif token.name in BLOCK or token.kind is Kind.DOCTYPE:
            piece.role = Role.BOUNDARY
        elif token.kind is Kind.COMMENT or token.name in VOID or token.self_closing:
            piece.role = Role.LONE
        elif token.kind is Kind.START:
            piece.role = Role.OPENER
            self._unclosed[token.name].append((len(self.pieces), piece))
        self._append(piece)

    def _append(self, piece: Piece) -> None:
        if piece.block and piece.start < piece.end:
            self._prose.append(len(self.pieces))
        elif piece.role in (Role.WORD, Role.KEPT):
            self._words.append(len(self.pieces))
        elif piece.role is Role.BOUNDARY:
            self._boundaries.append(len(self.pieces))
            if piece.name != "br":
                self._block_tags.append(len(self.pieces))
        self.pieces.append(piece)

    def _replace_from(self, index: int, whole: Piece) -> None:
        del self.pieces[index:]
        for indexes in (self._prose, self._words, self._boundaries, self._block_tags):
            del indexes[bisect_left(indexes, index) :]
        self._append(whole)

    def _close(self, token: Token, following: Token | None) -> None:
        closer = Piece(Role.CLOSER, token.start, token.end, token.name)
        unclosed = self._unclosed[token.name]
        while unclosed:
            index, opener = unclosed.pop()
            if index < len(self.pieces) and self.pieces[index] is opener:  # else it is part of a larger piece now
                opener.pair = closer.pair = opener.start
                if self._attach(index, closer, following):
                    return
                if role := self._role_as_one(index, closer.name):
                    self._replace_from(index, Piece(role, opener.start, closer.end))
                    return
                break
        self._append(closer)

    def _role_as_one(self, index: int, name: str) -> Role | None:
        """That of the element which opens at ``index``, if it is one piece."""
        if _any_after(self._prose, index):
            content = self._content(index) if name == "a" else None
            return Role.FOOTNOTE if content and _ANCHOR_MARK.fullmatch(content) else None
        if _any_after(self._block_tags, index) and name not in ("svg", "template"):
            return None
        if name in NOT_READ:
            return Role.LONE
        if _any_after(self._words, index):
            return Role.WORD
        holds_only_space = len(self.pieces) == index + 2 and self.pieces[-1].role is Role.TEXT
        return None if holds_only_space or _any_after(self._boundaries, index) else Role.LONE

    def _content(self, index: int) -> str | None:
        """The prose of a short element within one block."""
        if len(self.pieces) - index > _MOST_PIECES_READ or _any_after(self._boundaries, index):
            return None
        return "".join(text_of(self._html, piece) for piece in self.pieces[index:])

    def _attach(self, index: int, closer: Piece, following: Token | None) -> bool:
        """Make one piece of a `sup` or `sub` and its base, if it has one."""
        content = self._content(index) if closer.name in SUP_AND_SUB else None
        if content is None:
            return False
        # The base may have an element of its own, as in <i>x</i><sup>2</sup>.
        earlier = self.pieces[max(0, index - 3) : index]
        is_wrapped = [piece.role for piece in earlier] == [Role.OPENER, Role.TEXT, Role.CLOSER]
        base = earlier[1] if is_wrapped else earlier[-1] if earlier else closer
        before = self._html[base.start : base.end] if base.role is Role.TEXT else ""
        after = self._html[following.start : following.end] if following and following.kind is Kind.PROSE else ""
        attached = attachment(closer.name, content, before, after)
        if not attached:
            return False
        whole = Piece(Role.FOOTNOTE, self.pieces[index].start, closer.end)
        is_link = any(piece.name == "a" for piece in self.pieces[index:])
        if attached.mask == WORD and not is_link and not (is_wrapped and attached.before < len(before)):
            whole = Piece(Role.WORD, whole.start, closer.end + attached.after, reads_as=attached.reads_as)
            if is_wrapped:
                whole.start, index = earlier[0].start, index - 3
            elif attached.before:
                whole.start = base.end = base.end - attached.before
        while index and self.pieces[index - 1].start == self.pieces[index - 1].end:
            index -= 1
        if index and not is_link and self.pieces[index - 1].role is Role.WORD:  # the formula goes on
            index -= 1
            whole = Piece(Role.WORD, self.pieces[index].start, whole.end, reads_as=self.pieces[index].reads_as)
        self._replace_from(index, whole)
        return True


def _any_after(indexes: list[int], index: int) -> bool:
    return bool(indexes) and indexes[-1] > index
