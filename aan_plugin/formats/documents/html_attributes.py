"""Finds a start tag's attributes in the source, and makes segments of those that hold prose."""

import re
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from turbohtml import tokenize

from aan_plugin.formats.documents.html_places import Place
from aan_plugin.formats.documents.html_tokens import LABELS, Token
from aan_plugin.text.pipeline.masks import Masked

_TAG_NAME = re.compile(r"<[^\s/>]+", re.ASCII)
_ATTRIBUTE = re.compile(r"""([^\s/>][^\s/>=]*)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""", re.ASCII)
_QUOTES = {'"': "&quot;", "'": "&#39;"}


class Attribute(NamedTuple):
    """The bounds are those of the value with its quotes, or of the name if there is no value."""

    start: int
    end: int
    source: str
    has_value: bool

    @property
    def value(self) -> str:
        return (next(tokenize(f"<a b={self.source}>")).attr("b") or "") if self.has_value else ""

    def written(self, value: str) -> str:
        """What takes its place, for another value."""
        if not self.has_value:
            return f"{self.source}={_quoted(value)}"
        return _quoted(value, "'" if self.source.startswith("'") else '"')


def _quoted(value: str, quote: str = '"') -> str:
    return quote + escape(value, quote=False).replace(quote, _QUOTES[quote]) + quote


def end_of_name(html: str, tag: Token) -> int:
    name = _TAG_NAME.match(html, tag.start)
    return name.end() if name else tag.start


def attributes_of(html: str, tag: Token) -> dict[str, Attribute]:
    """By name, in lower case. Of two with one name, HTML reads the first."""
    found: dict[str, Attribute] = {}
    for match in _ATTRIBUTE.finditer(html, end_of_name(html, tag), tag.end):
        group = 1 if match[2] is None else 2
        found.setdefault(match[1].lower(), Attribute(*match.span(group), match[group], has_value=group == 2))
    return found


def label_places(html: str, tokens: list[Token]) -> Iterator[Place]:
    """The segments of the `alt` and `title` attributes. A style sheet's title is a name that scripts select it by."""
    for tag in tokens:
        attributes = attributes_of(html, tag) if tag.labelled and tag.name != "style" else {}
        if "rel" in attributes and "stylesheet" in attributes["rel"].value.lower():
            continue
        for name, attribute in attributes.items():
            if name in LABELS and (segment := Masked.of([attribute.value])).has_letters:
                yield Place(attribute.start, attribute.end, segment, escape=attribute.written)
