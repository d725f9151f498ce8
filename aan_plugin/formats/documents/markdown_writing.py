"""Spells a translated block so that the parser finds the source's markup in it, and nothing else.

Whether a character is syntax depends on the whole block. So the plainest spelling is parsed, and more is escaped only
if that goes wrong.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from itertools import groupby

from markdown_it.common.utils import normalizeReference
from markdown_it.utils import EnvType

from aan_plugin.formats.documents.markdown_blocks import Block, BlockKind
from aan_plugin.formats.documents.markdown_lines import guard_lines, wrap_parts
from aan_plugin.formats.documents.markdown_marks import Syntax, read_marks
from aan_plugin.formats.documents.markdown_parser import URL
from aan_plugin.formats.documents.markdown_parts import CLOSERS, OPENERS, InlinePart


class _Escaping(Enum):
    LEAST = auto()
    LIKELY = auto()  # the signs that may be syntax where they stand
    ALL = auto()  # every sign, and emphasis is written as HTML


_TO_ESCAPE = {
    _Escaping.LEAST: re.compile(r"(?P<sign>~{3,})"),  # parsers disagree on these
    _Escaping.LIKELY: re.compile(
        rf"{URL}|(?<=[^\W_])_+(?=[^\W_])|(?P<sign>[`*_~\[\]]|<(?=[^\d=-])|&(?=#?\w+;)|\\(?![^\W_])|\$(?!\d))"
    ),
    _Escaping.ALL: re.compile(r"(?P<sign>[!#$&(*:<>\[-`{~])"),
}


def write_block(block: Block, parts: list[InlinePart], definitions: EnvType) -> str | None:
    """The text for the file, or None if no spelling keeps the markup."""
    for escaping in _Escaping:
        spelled = [replace(part) for part in parts]
        _escape(spelled, escaping)
        _mend_pairs(spelled, as_html=escaping is _Escaping.ALL)
        wrap_parts(spelled, block)
        guard_lines(spelled, block)
        if _reads_as_meant(spelled, definitions):
            return "".join(_for_file(part, block) for part in spelled)
    return None


def _for_file(part: InlinePart, block: Block) -> str:
    if part.source is not None:
        return part.guard + part.source
    return part.guard + (part.text.replace("|", "\\|") if block.kind is BlockKind.CELL else part.text)


def _escape(parts: list[InlinePart], escaping: _Escaping) -> None:
    for index, part in enumerate(parts):
        if part.syntax is not Syntax.TEXT:
            continue
        before, after = _character_before(parts, index), _character_after(parts, index)
        if escaping is _Escaping.ALL and (part.is_new_text or part.text == part.meaning):
            text = _TO_ESCAPE[escaping].sub(_with_backslashes, part.text)
            if before == "$" and text[0].isalnum():  # a formula must not touch a word
                text = " " + text
            part.respell(text + " " if after == "$" and text[-1].isalnum() else text)
        elif part.is_new_text and not (part.text in ("*", "_", "~", "$") and before == after == " "):
            text = _TO_ESCAPE[escaping].sub(_with_backslashes, part.text)
            if escaping is _Escaping.LIKELY and before == "]" and text.startswith("("):
                text = "\\" + text
            if escaping is _Escaping.LIKELY and after == "[" and text.endswith("!"):
                text = text[:-1] + "\\!"
            part.respell(text)


def _with_backslashes(match: re.Match[str]) -> str:
    return "".join(f"\\{sign}" for sign in match["sign"]) if match["sign"] else match[0]


def _character_before(parts: list[InlinePart], index: int) -> str:
    return parts[index - 1].text[-1] if index else " "


def _character_after(parts: list[InlinePart], index: int) -> str:
    return parts[index + 1].text[0] if index + 1 < len(parts) else " "


def _pairs(parts: list[InlinePart]) -> Iterator[tuple[int, int]]:
    openers = []
    for index, part in enumerate(parts):
        if part.syntax in OPENERS:
            openers.append(index)
        elif part.syntax in CLOSERS and openers:
            yield openers.pop(), index


def _mend_pairs(parts: list[InlinePart], as_html: bool) -> None:
    for first, last in _pairs(parts):
        if parts[last].label:
            _keep_label(parts, first, last)
        elif parts[last].syntax is Syntax.EMPHASIS_CLOSE:
            _keep_emphasis(parts, first, last, as_html)


def _keep_label(parts: list[InlinePart], first: int, last: int) -> None:
    """`[label]` becomes `[translation][label]`."""
    closer = parts[last]
    text = "".join(part.text for part in parts[first + 1 : last])
    may_run_on = closer.text == "]" and _character_after(parts, last) in "([:"
    if normalizeReference(text) != normalizeReference(closer.label):
        closer.respell(f"][{closer.label}]")
    elif may_run_on:
        closer.respell("][]")


def _keep_emphasis(parts: list[InlinePart], first: int, last: int, as_html: bool) -> None:
    """Inside a word only asterisks work. Between a letter and punctuation, or around nothing, only HTML does."""
    opener, closer = parts[first], parts[last]
    ends = [
        (_character_before(parts, first), _character_after(parts, first)),
        (_character_after(parts, last), _character_before(parts, last)),
    ]
    is_blocked = any(inner.isspace() or (_is_in_word(outer) and not _is_in_word(inner)) for outer, inner in ends)
    if as_html or is_blocked or last == first + 1:
        name = "del" if opener.meaning == "s" else opener.meaning
        parts[first], parts[last] = InlinePart(Syntax.HTML, f"<{name}>"), InlinePart(Syntax.HTML, f"</{name}>")
    elif any(_is_in_word(outer) for outer, _ in ends):
        opener.respell(opener.text.replace("_", "*"))
        closer.respell(closer.text.replace("_", "*"))


def _is_in_word(character: str) -> bool:
    return not character.isspace() and unicodedata.category(character)[0] not in "PS"


def _reads_as_meant(parts: list[InlinePart], definitions: EnvType) -> bool:
    content = "".join(part.guard + part.text for part in parts)
    read = ((mark.syntax, mark.meaning, content[mark.start : mark.end]) for mark in read_marks(content, definitions))
    return _outline(read) == _outline((part.syntax, part.meaning, part.text) for part in parts)


def _outline(marks: Iterable[tuple[Syntax, str, str]]) -> list[tuple[Syntax, str]]:
    """What the marks show or do, however they are spaced and cut."""
    shown = (
        (syntax, "".join((meaning if syntax is Syntax.TEXT else meaning + text).split()))
        for syntax, meaning, text in marks
    )
    visible = ((syntax, text) for syntax, text in shown if text or syntax is Syntax.HARD_BREAK)
    return [(syntax, "".join(text for _, text in run)) for syntax, run in groupby(visible, lambda entry: entry[0])]
