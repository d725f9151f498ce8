"""A Markdown file as segments of prose, whose translations are spliced into the source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.document import StrictDocument
from aan_plugin.formats.documents.html import prose_places
from aan_plugin.formats.documents.html_attributes import label_places
from aan_plugin.formats.documents.html_places import Place, Splices
from aan_plugin.formats.documents.html_tokens import HtmlLimitError, Kind, Token, read_tokens
from aan_plugin.formats.documents.markdown_anchors import with_old_anchors
from aan_plugin.formats.documents.markdown_blocks import Block, BlockKind, BlockReader
from aan_plugin.formats.documents.markdown_marks import Mark, read_marks
from aan_plugin.formats.documents.markdown_parts import translated_parts
from aan_plugin.formats.documents.markdown_segments import inline_places
from aan_plugin.formats.documents.markdown_writing import write_block
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.tags import NOT_PROSE, VOID

_Changes = dict[int, tuple[Place, Masked]]  # a block's translations, by their segments' numbers


class _ProseBlock(NamedTuple):
    block: Block
    marks: list[Mark]
    places: list[Place]


class MarkdownDocument(StrictDocument):
    """A `Document` in CommonMark with GitHub's extensions. Nothing in it depends on the two languages.

    Raises:
        InputError: past one of the limits in `markdown_parser`, `markdown_blocks` and `html_tokens`.
    """

    def __init__(self, text: str, source: str, target: str) -> None:
        self._text = text
        reader = BlockReader(text)
        self._definitions = reader.definitions
        kept = _KeptElement()
        blocks = (self._read(block, kept) for block in reader.blocks())
        self._blocks = [prose for prose in blocks if prose.places]
        self.segments = [place.segment for prose in self._blocks for place in prose.places]

    def _read(self, block: Block, kept: "_KeptElement") -> _ProseBlock:
        content, marks = block.content, []
        try:
            if block.kind is BlockKind.HTML:
                tokens = read_tokens(content)
                start = kept.follow(tokens, len(content))
                found = [*prose_places(content, tokens), *label_places(content, tokens)]
                places = [place for place in found if place.start >= start]
            elif kept.depth:
                kept.follow(read_tokens(content), len(content))
                places = []
            else:
                marks = read_marks(content, self._definitions)
                places = list(inline_places(content, marks))
        except HtmlLimitError as error:
            raise InputError(f"line {block.line}: {error}") from None
        return _ProseBlock(block, marks, sorted(places, key=lambda place: place.start))

    def write(self, translations: Sequence[Masked]) -> str:
        written, position = [], 0
        for prose, changes in self._changed_blocks(translations):
            new = self._written(prose, changes)
            if new is not None:
                written += [self._text[position : prose.block.offsets[0]], new]
                position = prose.block.offsets[len(prose.block.content)]
        return with_old_anchors(self._text, "".join(written) + self._text[position:])

    def unwritable(self, translations: Sequence[Masked]) -> list[int]:
        """A block is written whole or not at all."""
        blocks = self._changed_blocks(translations)
        return [number for prose, changes in blocks if self._written(prose, changes) is None for number in changes]

    def _changed_blocks(self, translations: Sequence[Masked]) -> Iterator[tuple[_ProseBlock, _Changes]]:
        """An empty translation would remove its text, so it is no change."""
        if len(translations) != len(self.segments):
            raise ValueError(f"{len(translations)} translations for {len(self.segments)} segments")
        numbered = enumerate(translations)
        for prose in self._blocks:
            changes = {
                number: (place, new)
                for place, (number, new) in zip(prose.places, numbered, strict=False)
                if new.text.strip() and place.is_changed_by(new)
            }
            if changes:
                yield prose, changes

    def _written(self, prose: _ProseBlock, changes: _Changes) -> str | None:
        """None if no spelling keeps the block's markup."""
        block, marks, _ = prose
        splices = Splices(changes.values())
        if block.kind is BlockKind.HTML:
            return splices.written(len(block.content), block.source)
        return write_block(block, translated_parts(block, marks, splices), self._definitions)


class _KeptElement:
    """Follows an element that is not to be translated, such as `<div translate="no">`, from one block to the next."""

    def __init__(self) -> None:
        self._name = ""
        self.depth = 0

    def follow(self, tokens: list[Token], length: int) -> int:
        """Read a block's tokens. Gives how much of the block lies in the element that was open at its start."""
        inside = None if self.depth else 0
        for tag in tokens:
            if tag.kind not in (Kind.START, Kind.END) or tag.self_closing or tag.name in VOID:
                continue
            if self.depth and tag.name == self._name:
                self.depth += 1 if tag.kind is Kind.START else -1
                if not self.depth and inside is None:
                    inside = tag.end
            elif not self.depth and tag.kind is Kind.START and (tag.translate is False or tag.name in NOT_PROSE):
                self._name, self.depth = tag.name, 1
        return length if inside is None else inside
