"""Finds the blocks of a Markdown file that may hold prose, and where their content stands in the source."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from markdown_it.common.html_re import HTML_OPEN_CLOSE_TAG_STR
from markdown_it.token import Token
from markdown_it.utils import EnvType

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.markdown_parser import MAX_NESTING, markdown_parser

MAX_PARAGRAPH = 200_000
"""Characters in one paragraph, heading or cell."""

LONE_TAG = re.compile(rf"(?:{HTML_OPEN_CLOSE_TAG_STR})\s*$")
"""As a block's first line, it makes the block HTML."""

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_FRONT_MATTER_ENDS = {"---": ("---", "..."), "+++": ("+++",)}
_CONTAINERS = ("blockquote", "list_item", "footnote_reference")
_LEADING_MARKER = {
    "list_item_open": re.compile(r"\[[ xX]\](?:\s+|\Z)"),
    "blockquote_open": re.compile(r"\[![A-Za-z]+\][-+]?(?:\s+|\Z)"),
}
_HEADING_ID = re.compile(r"(?<=\s)\{:? ?[#.][^{}]*\}\Z")
_HEADING_MARKER = re.compile(r"(?:\[\^[^\]]*\]:|[^#])*#+")


class OffsetMap:
    """From the offsets of a derived text to those of its source. The two run in step from each anchor."""

    def __init__(self) -> None:
        self._derived: list[int] = []
        self._source: list[int] = []

    def anchor(self, derived: int, source: int) -> None:
        self._derived.append(derived)
        self._source.append(source)

    def __getitem__(self, offset: int) -> int:
        index = bisect_right(self._derived, offset) - 1
        return self._source[index] + offset - self._derived[index]


class BlockKind(Enum):
    PARAGRAPH = auto()
    ATX_HEADING = auto()
    SETEXT_HEADING = auto()
    CELL = auto()
    HTML = auto()


@dataclass(slots=True)
class Block:
    """``content`` is what the parser reads: lines joined by "\\n", without their indents and list or quote prefixes.

    Attributes:
        line: the number of its first line, from 1.
        column: where the content starts in its line.
        width: that of its longest line which has a space to break at, with the prefix.
        starts_line: whether a block's marker would be read as one at the start of the content.
        follows_definition: whether it might be read as the title of a link's definition.
        attributes: a heading's `{#id}` or `{.class}` with the space before it, which the content leaves out.
    """

    kind: BlockKind
    file: str = field(repr=False)
    content: str
    offsets: OffsetMap
    line: int
    column: int = 0
    width: int = 0
    starts_line: bool = True
    follows_definition: bool = False
    attributes: str = ""

    def source(self, start: int, end: int) -> str:
        """A part of the content as the file has it, with its own line ends and prefixes."""
        return self.file[self.offsets[start] : self.offsets[end]]


class BlockReader:
    """The parser gives a block's lines and its content, which is then looked up in those lines."""

    def __init__(self, text: str) -> None:
        self._text = text
        matches = list(_LINE.finditer(text))
        self._starts = [match.start() for match in matches]
        self._lines = [match[1].replace("\0", "\ufffd") for match in matches]
        self._cell_end = 0
        self.definitions: EnvType = {}

    def blocks(self, is_limited: bool = True) -> Iterator[Block]:
        hidden = self._front_matter_lines()
        tokens = markdown_parser().parse("\n" * hidden + "\n".join(self._lines[hidden:]), self.definitions)
        if is_limited:
            _check_limits(tokens)
        for index, token in enumerate(tokens):
            line = token.map[0] if token.map else 0
            if token.type == "tr_open":
                self._cell_end = self._row_start(line, tokens[index + 2].content)
            elif token.type == "html_block":
                yield from self._html(line, token.content)
            elif token.type == "inline" and token.content:
                yield self._inline(line, token.content, tokens[index - 1], tokens[max(0, index - 2)])

    def _front_matter_lines(self) -> int:
        """YAML or TOML. A rule followed by an empty line starts neither."""
        ends = _FRONT_MATTER_ENDS.get(self._lines[0].rstrip())
        if not ends or len(self._lines) < 2 or not (self._lines[1].strip() or self._looks_like_keys()):
            return 0
        return next((number + 1 for number, line in enumerate(self._lines) if number and line.rstrip() in ends), 0)

    def _looks_like_keys(self) -> bool:
        first = next((line for line in self._lines[1:] if line.strip()), "")
        return bool(re.match(r"[\w-]+ ?[:=]", first))

    def _inline(self, line: int, content: str, opener: Token, before: Token) -> Block:
        if opener.type in ("th_open", "td_open"):
            return self._cell(line, content)
        if opener.type == "heading_open":
            heading_id = _HEADING_ID.search(content)
            kept = len(content) - len(content[: heading_id.start()].rstrip(" \t")) if heading_id else 0
            is_atx = opener.markup.startswith("#")
            block = (
                self._atx_heading(line, content) if is_atx else self._of_lines(BlockKind.SETEXT_HEADING, line, content)
            )
            end = len(block.content) - kept
            block.content, block.attributes = block.content[:end], block.content[end:]
        else:
            marker = _LEADING_MARKER[before.type].match(content) if before.type in _LEADING_MARKER else None
            skipped = marker[0] if marker else ""
            block = self._of_lines(BlockKind.PARAGRAPH, line + skipped.count("\n"), content[len(skipped) :])
        block.follows_definition = before.type == "definition" and before.map is not None and before.map[1] == line
        return block

    def _html(self, line: int, content: str) -> Iterator[Block]:
        """A tag that has the first line to itself must keep it, so that line is a block of its own."""
        first, _, rest = content.rstrip("\n").partition("\n")
        if rest and LONE_TAG.match(first.lstrip()):
            yield self._of_lines(BlockKind.HTML, line, first)
            yield self._of_lines(BlockKind.HTML, line + 1, rest)
        else:
            yield self._of_lines(BlockKind.HTML, line, content.rstrip("\n"))

    def _of_lines(self, kind: BlockKind, first_line: int, content: str) -> Block:
        """Each line of the content is the end of a line of the file, but for white space."""
        lines = [line.lstrip(" \t") for line in content.split("\n")]
        block = Block(kind, self._text, "\n".join(lines), OffsetMap(), first_line + 1)
        position = 0
        for number, line in enumerate(lines, first_line):
            column = self._lines[number].rindex(line)
            block.offsets.anchor(position, self._starts[number] + column)
            position += len(line) + 1
            if number == first_line:
                block.column = column
            if " " in line.rstrip():
                block.width = max(block.width, column + len(line.rstrip()))
        return block

    def _atx_heading(self, line: int, content: str) -> Block:
        marker = _HEADING_MARKER.match(self._lines[line])
        offsets = OffsetMap()
        offsets.anchor(0, self._starts[line] + self._lines[line].index(content, marker.end() if marker else 0))
        return Block(BlockKind.ATX_HEADING, self._text, content, offsets, line + 1, starts_line=False)

    def _row_start(self, line: int, first_cell: str) -> int:
        """Where to look for the first cell. What it holds may also be in the prefix, as in "> > | a"."""
        text, cell = self._lines[line], first_cell.replace("|", "\\|")
        pipes = [pipe.start() for pipe in re.finditer(r"(?<!\\)\|", text)]
        before_pipe = text[: pipes[0] if pipes else len(text)].rstrip()
        return len(before_pipe) - len(cell) if before_pipe.endswith(cell) else len(before_pipe)

    def _cell(self, line: int, content: str) -> Block:
        text, written = self._lines[line], content.replace("|", "\\|")
        column = text.index(written, self._cell_end)
        self._cell_end = column + len(written)
        offsets = OffsetMap()
        offsets.anchor(0, self._starts[line] + column)
        for count, pipe in enumerate(re.finditer(r"\|", content), 1):
            offsets.anchor(pipe.end(), self._starts[line] + column + pipe.end() + count)
        return Block(BlockKind.CELL, self._text, content, offsets, line + 1, starts_line=text.find("|") >= column)


def _check_limits(tokens: list[Token]) -> None:
    depth = 0
    for token in tokens:
        line = token.map[0] + 1 if token.map else 1
        if token.type.startswith(_CONTAINERS):
            depth += token.nesting
        if depth > MAX_NESTING:
            raise InputError(f"line {line}: lists and quotes are nested more than {MAX_NESTING} deep")
        if token.type == "inline" and len(token.content) > MAX_PARAGRAPH:
            raise InputError(f"line {line}: a paragraph has over {MAX_PARAGRAPH:,} characters: add empty lines")
