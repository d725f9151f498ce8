"""Keeps a link to `#a-heading` working, though GitHub derives that name from the text that is translated."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape, unescape
from urllib.parse import unquote

from aan_plugin.formats.documents.html_attributes import attributes_of
from aan_plugin.formats.documents.html_tokens import Kind, Token, read_tokens
from aan_plugin.formats.documents.markdown_blocks import Block, BlockKind, BlockReader
from aan_plugin.formats.documents.markdown_parser import markdown_parser
from aan_plugin.formats.documents.places import edited
from aan_plugin.text.pipeline.tags import names

_HTML_HEADINGS = names("h1 h2 h3 h4 h5 h6")
_IN_A_SLUG = ("L", "M", "Nd", "Nl", "Pc")  # Unicode's categories: letters, marks, numerals and underscores


def with_old_anchors(source: str, translation: str) -> str:
    """The translation, with an empty anchor in each heading that was linked to by a slug that it no longer has."""
    if translation == source or "#" not in source:
        return translation
    old = _Outline(source)
    wanted = old.fragments.intersection(old.slugs()) - old.ids
    if not wanted:
        return translation
    new = _Outline(translation)
    if len(new.headings) != len(old.headings):  # they cannot be paired
        return translation
    anchors = [
        (heading.start, heading.start, f'<a id="{escape(old_slug)}"></a>')
        for heading, old_slug, new_slug in zip(new.headings, old.slugs(), new.slugs(), strict=True)
        if old_slug in wanted and new_slug != old_slug and not heading.has_id
    ]
    return edited(translation, anchors)


@dataclass
class _Heading:
    start: int  # of its content in the file
    text: str = ""  # as a reader sees it
    has_id: bool = False


class _Outline:
    """A file's headings, the fragments that its links name, and the ids that it spells out."""

    def __init__(self, text: str) -> None:
        self.headings: list[_Heading] = []
        self.fragments: set[str] = set()
        self.ids: set[str] = set()
        self._html_heading: _Heading | None = None  # while it is open
        self._reader = BlockReader(text)
        for block in self._reader.blocks(is_limited=False):
            if block.kind is BlockKind.HTML:
                self._read_html(block)
            else:
                self._read_markdown(block)
        for definition in self._reader.definitions.get("references", {}).values():
            self._add_link(definition["href"])

    def slugs(self) -> Iterator[str]:
        return _numbered(_slug(heading.text) for heading in self.headings)

    def _read_markdown(self, block: Block) -> None:
        parser, shown = markdown_parser(), []
        for token in parser.inline.parse(block.content, parser, self._reader.definitions, []):
            if token.type == "link_open":
                self._add_link(str(token.attrs["href"]))
            elif token.type == "html_inline":
                for tag in read_tokens(token.content):
                    self._read_tag(token.content, tag)
            elif token.type in ("text", "text_special", "code_inline"):
                shown.append(token.content)
            elif token.type == "math":
                shown.append(block.content[slice(*token.meta["bounds"])])
        if block.kind in (BlockKind.ATX_HEADING, BlockKind.SETEXT_HEADING):
            # GitHub shows a heading's `{#id}` or `{.class}` as text.
            self.headings.append(_Heading(block.offsets[0], "".join(shown) + block.attributes, "#" in block.attributes))

    def _read_html(self, block: Block) -> None:
        for token in read_tokens(block.content):
            self._read_tag(block.content, token)
            if token.name in _HTML_HEADINGS and token.kind is Kind.START:
                self._html_heading = _Heading(block.offsets[token.end])
                self.headings.append(self._html_heading)
            elif token.name in _HTML_HEADINGS:
                self._html_heading = None
            elif self._html_heading and token.kind in (Kind.PROSE, Kind.KEPT, Kind.SPACE):
                self._html_heading.text += unescape(block.content[token.start : token.end])

    def _read_tag(self, html: str, tag: Token) -> None:
        for name, attribute in attributes_of(html, tag).items() if tag.kind is Kind.START else ():
            if name == "id" or (tag.name, name) == ("a", "name"):
                self.ids.add(attribute.value)
            elif name == "href":
                self._add_link(attribute.value)

    def _add_link(self, target: str) -> None:
        if target.startswith("#") and target != "#":
            self.fragments.add(unquote(target[1:]).lower())


def _slug(text: str) -> str:
    kept = (each for each in text.lower() if each in " -" or unicodedata.category(each).startswith(_IN_A_SLUG))
    return "".join(kept).replace(" ", "-")


def _numbered(slugs: Iterable[str]) -> Iterator[str]:
    """A slug that is taken gets -1, then -2, and so on."""
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    for slug in slugs:
        free = slug
        while free in taken:
            repeats[slug] += 1
            free = f"{slug}-{repeats[slug]}"
        taken.add(free)
        yield free
