"""Wraps a translated block, and keeps each of its lines from starting another block."""

import re
from collections.abc import Iterator
from itertools import groupby

from markdown_it.rules_block.html_block import HTML_SEQUENCES

from aan_plugin.formats.documents.markdown_blocks import LONE_TAG, Block, BlockKind
from aan_plugin.formats.documents.markdown_marks import Syntax
from aan_plugin.formats.documents.markdown_parser import DIRECTIVE
from aan_plugin.formats.documents.markdown_parts import BREAKS, InlinePart

_BLOCK_MARKER = re.compile(
    rf"(?:#{{1,6}}|[-+*]|\d{{1,9}}[.)])(?:\s|$)|>|[-=_*:|\s]+$|`{{3,}}[^`]*$|~~~|\[\^[^ \]]+\]:|\+\+\+$|{DIRECTIVE}"
)
_FIRST_LINE_MARKER = re.compile(r"\[(?:[^\[\]\\]|\\.)*\]:|\[[ xX]\](?:\s|$)|\[![A-Za-z]+\]", re.DOTALL)
_MAY_START_A_BLOCK = re.compile(r"\{[%{]|!!!|\?\?\?|```")
_FIRST_SIGN = re.compile(r"\A(\d*)([!-/:-@\[\]-`{-~])")
_CLOSING_HASHES = re.compile(r"(?<!\S)(?=#+\Z|\{:? ?[#.][^{}]*\}\Z)")


def wrap_parts(parts: list[InlinePart], block: Block) -> None:
    """Turn spaces into line breaks. Text with no spaces stays on one line, since a break would be shown as a space."""
    column = block.column
    space: InlinePart | None = None
    for is_space, group in groupby(parts, lambda part: bool(part.line_break)):
        if is_space:
            *_, space = group
            continue
        word = "".join(part.text if part.source is None else part.source for part in group)
        first, *later = word.replace("\r", "\n").split("\n")
        if space:
            column += 1
            if column + len(first.rstrip()) > block.width and not (
                _starts_block(first) or _MAY_START_A_BLOCK.match(first)
            ):
                space.syntax, space.text, space.source = Syntax.SOFT_BREAK, "\n", space.line_break
                column = len(space.line_break.lstrip("\r\n"))
        column = len(later[-1]) if later else column + len(first)


def guard_lines(parts: list[InlinePart], block: Block) -> None:
    """Escape what would be a block's syntax."""
    if block.kind is BlockKind.SETEXT_HEADING:  # with a bar, even an escaped one, it would be a table's head
        for part in parts:
            if part.is_new_text:
                part.respell(part.text.replace("|", "&#124;"))
    for number, line in enumerate(_lines(parts)):
        text = "".join(part.text for part in line).partition("\n")[0]
        if number:
            is_marker = _starts_block(text)
        elif block.starts_line:
            is_title = block.follows_definition and text.startswith(('"', "'", "("))
            is_definition_or_task = _FIRST_LINE_MARKER.match("".join(part.text for part in parts))
            is_marker = bool(_starts_block(text) or is_title or is_definition_or_task or LONE_TAG.match(text))
        else:
            is_marker = bool(re.match(DIRECTIVE, text))
        if is_marker and line[0].syntax is not Syntax.DIRECTIVE:
            _disarm(line[0])
        _guard_end(line[-1], block)
    if block.kind in (BlockKind.ATX_HEADING, BlockKind.SETEXT_HEADING) and parts[-1].is_new_text:
        parts[-1].respell(_CLOSING_HASHES.sub(r"\\", parts[-1].text, count=1))


def _lines(parts: list[InlinePart]) -> Iterator[list[InlinePart]]:
    return (list(line) for is_break, line in groupby(parts, lambda part: part.syntax in BREAKS) if not is_break)


def _starts_block(line: str) -> bool:
    is_html = line.startswith("<") and any(start.match(line) for start, _, interrupts in HTML_SEQUENCES if interrupts)
    return is_html or bool(_BLOCK_MARKER.match(line))


def _disarm(first: InlinePart) -> None:
    """Markup cannot be escaped, so it gets a space before it that is no indent."""
    if first.syntax is Syntax.TEXT and _FIRST_SIGN.match(first.text):
        first.respell(_FIRST_SIGN.sub(r"\1\\\2", first.text))
    else:
        first.guard = "&#32;"


def _guard_end(last: InlinePart, block: Block) -> None:
    """A bar at the end makes a table of a line with dashes under it. A backslash would escape a cell's bar."""
    sign = "\\" if block.kind is BlockKind.CELL else "|"
    if not (last.is_new_text and last.text.endswith(sign)):
        return
    stem = last.text[:-1]
    backslashes = len(stem) - len(stem.rstrip("\\"))
    last.respell(f"{stem[: len(stem) - backslashes % 2]}&#{ord(sign)};")
