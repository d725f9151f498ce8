"""Finds a block's segments by spelling its marks as HTML, so that both formats cut prose by the same rules."""

import re
from collections.abc import Iterator
from dataclasses import replace
from html import escape

from aan_plugin.formats.documents.html import prose_places
from aan_plugin.formats.documents.html_attributes import label_places
from aan_plugin.formats.documents.html_places import Place
from aan_plugin.formats.documents.html_tokens import read_tokens
from aan_plugin.formats.documents.markdown_blocks import OffsetMap
from aan_plugin.formats.documents.markdown_marks import Mark, Syntax
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.tags import NOT_PROSE

_AS_HTML = {
    Syntax.HARD_BREAK: "<br>",
    Syntax.DIRECTIVE: "<hr>",
    Syntax.CODE: "<code>x</code>",
    Syntax.FOOTNOTE: "<a>[1]</a>",
}
_TAG = re.compile(r"<(/?)([A-Za-z][A-Za-z0-9-]*)")
_BREAK_IN_A_SENTENCE = re.compile(r"""[^.!?…。！？*_"'”’)\s][*_"'”’)]{0,4}\n""")
_HIDES_WHAT_FOLLOWS = NOT_PROSE | {"title"}


def inline_places(content: str, marks: list[Mark]) -> Iterator[Place]:
    """The segments of the prose, and those of each image's description and of the labels in HTML tags."""
    has_sentence_lines = not _BREAK_IN_A_SENTENCE.search(content)
    for text in _images_apart(marks):
        html, offsets = _as_html(content, text, "\n" if has_sentence_lines else " ")
        tokens = read_tokens(html)
        for place in prose_places(html, tokens):
            bounds = [(offsets[start], offsets[end]) for start, end in place.spans]
            spans = tuple(
                replace(span, text=content[start:end])
                for span, (start, end) in zip(place.segment.spans, bounds, strict=True)
            )
            yield Place(offsets[place.start], offsets[place.end], Masked(place.segment.text, spans), bounds)
        for place in label_places(html, tokens):
            yield replace(place, start=offsets[place.start], end=offsets[place.end])


def _images_apart(marks: list[Mark]) -> Iterator[list[Mark]]:
    """The marks of each description, and the others, among which a whole image is one."""
    texts: list[list[Mark]] = [[]]
    for mark in marks:
        if mark.syntax is Syntax.LINK_CLOSE and mark.meaning == "img":
            yield texts.pop()
            texts[-1][-1] = replace(texts[-1][-1], end=mark.end)
            continue
        texts[-1].append(mark)
        if mark.syntax is Syntax.LINK_OPEN and mark.meaning == "img":
            texts.append([])
    yield texts[0]


def _as_html(content: str, marks: list[Mark], soft_break: str) -> tuple[str, OffsetMap]:
    tags = {mark.start: _TAG.match(content, mark.start) for mark in marks if mark.syntax is Syntax.HTML}
    last_end_tag = {tag[2].lower(): start for start, tag in tags.items() if tag and tag[1]}
    parts, offsets, length = [], OffsetMap(), 0
    for mark in marks:
        if mark.syntax is Syntax.TEXT:
            part = escape(mark.meaning, quote=False) if mark.meaning in ("<", "&") else mark.meaning
        elif mark.syntax is Syntax.SOFT_BREAK:
            part = soft_break
        elif mark.syntax is not Syntax.HTML:
            closes = mark.syntax in (Syntax.EMPHASIS_CLOSE, Syntax.LINK_CLOSE)
            part = _AS_HTML.get(mark.syntax) or f"<{'/' * closes}{mark.meaning}>"
        elif not (tag := tags[mark.start]):
            part = "<!---->"
        elif not tag[1] and (name := tag[2].lower()) in _HIDES_WHAT_FOLLOWS and last_end_tag.get(name, 0) <= mark.start:
            part = _AS_HTML[Syntax.CODE]  # "the <script> tag"
        else:
            part = content[mark.start : mark.end]
        parts.append(part)
        offsets.anchor(length, mark.start)
        length += len(part)
        offsets.anchor(length, mark.end)
    return "".join(parts), offsets
