"""A whole HTML file: its prose and labels, and what it declares of its language and encoding."""

import re
from collections.abc import Iterator, Sequence

from langcodes import Language, tag_is_valid

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.html import prose_places
from aan_plugin.formats.documents.html_attributes import Attribute, attributes_of, end_of_name, label_places
from aan_plugin.formats.documents.html_places import Place, Splices
from aan_plugin.formats.documents.html_tokens import HtmlLimitError, Kind, Token, read_tokens
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.tags import names

_RIGHT_TO_LEFT = names("Adlm Arab Aran Hebr Mand Nkoo Rohg Samr Syrc Thaa")
_XML_ENCODING = re.compile(r"""<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_CHARSET_PARAMETER = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")

_Edit = tuple[Place, Masked]


class HtmlPage:
    """A `Document` that is saved as UTF-8. ``source`` and ``target`` are language codes, or "" if unknown.

    Raises:
        InputError: if the page ends inside a tag or a comment, or is past one of the limits in `html_tokens`.
    """

    def __init__(self, text: str, source: str, target: str) -> None:
        self._html = text
        tokens = _whole_tokens(text)
        self._places = sorted([*prose_places(text, tokens), *label_places(text, tokens)], key=lambda place: place.start)
        self.segments = [place.segment for place in self._places]

        tags = [token for token in tokens if token.kind is Kind.START]
        charsets = list(_declared_charsets(text, tags))
        self._edits = [_edit(*at, "utf-8") for at in charsets if text[slice(*at)].lower() not in ("utf-8", "utf8")]
        if target:
            self._edits += _language_edits(text, tags, source, target)
        self._head_without_charset = None if charsets else _first(tags, "head")

    def write(self, translations: Sequence[Masked]) -> str:
        """An empty translation would drop the text, so its source stays."""
        edits = [(place, new) for place, new in zip(self._places, translations, strict=True) if new.text.strip()]
        edits += self._edits
        head = self._head_without_charset
        if head and any(new.text != old.segment.text and not new.restored().isascii() for old, new in edits):
            edits.append(_edit(head.end - 1, head.end, '><meta charset="utf-8"/>'))
        return Splices(edits).written(len(self._html), lambda start, end: self._html[start:end])


def _whole_tokens(html: str) -> list[Token]:
    try:
        tokens = read_tokens(html)
    except HtmlLimitError as error:
        raise InputError(f"line {_line_at(html, error.offset)}: {error}") from None
    end = tokens[-1].end if tokens else 0
    if end < len(html):
        raise InputError(f"line {_line_at(html, end)}: a tag or a comment starts here and never ends")
    return tokens


def _line_at(html: str, offset: int) -> int:
    return 1 + len(_LINE_END.findall(html, 0, offset))


def _first(tags: list[Token], name: str) -> Token | None:
    return next((tag for tag in tags if tag.name == name), None)


def _edit(start: int, end: int, new: str) -> _Edit:
    return Place(start, end, Masked("")), Masked(new)


def _declared_charsets(html: str, tags: list[Token]) -> Iterator[tuple[int, int]]:
    """The bounds of each encoding's name."""
    if declaration := _XML_ENCODING.match(html):
        yield declaration.span(1)
    for tag in tags:
        attributes = attributes_of(html, tag) if tag.name == "meta" else {}
        declares = "http-equiv" in attributes and attributes["http-equiv"].value.lower() == "content-type"
        if (declares or "charset" in attributes) and (found := _CHARSET_PARAMETER.search(html, tag.start, tag.end)):
            yield found.span(1)


def _language_edits(html: str, tags: list[Token], source: str, target: str) -> Iterator[_Edit]:
    """`<html>` gains what it lacks. `<body>` would override it, so what that has is changed too."""
    for tag in (_first(tags, "html"), _first(tags, "body")):
        if tag is None or tag.translate is False:
            continue
        attributes = attributes_of(html, tag)
        wanted = {"lang": target, "xml:lang": target, "dir": _direction(target)}
        for name, value in wanted.items():
            if name in attributes and _needs_change(attributes[name], value):
                yield _edit(attributes[name].start, attributes[name].end, attributes[name].written(value))
        needed = ["lang", "dir"] if _direction(source) != _direction(target) else ["lang"]
        added = "".join(f' {name}="{wanted[name]}"' for name in needed if name not in attributes)
        if added and tag.name == "html":
            at = end_of_name(html, tag)
            yield _edit(at, at, added)


def _needs_change(attribute: Attribute, value: str) -> bool:
    return attribute.value.lower() not in (value.lower(), "auto")


def _direction(code: str) -> str:
    script = Language.get(code).maximize().script if code and tag_is_valid(code) else None
    return "rtl" if script in _RIGHT_TO_LEFT else "ltr"
