"""Splices translations into a source. A segment may lie inside another's span, as an image's `alt` does."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from aan_plugin.text.pipeline.masks import Masked, Span

Bounds = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Place:
    """Where a segment stands in its source, and where each of its ``spans`` does."""

    start: int
    end: int
    segment: Masked
    spans: Sequence[Bounds] = ()
    escape: Callable[[str], str] = str

    def is_changed_by(self, translation: Masked) -> bool:
        return translation.restored(self.escape) != self.segment.restored(self.escape)


class NewText(NamedTuple):
    """A translation's text between two spans of markup, not yet escaped, with the spans that the pipeline found."""

    items: list[str | Span]
    place: Place

    @property
    def escaped(self) -> str:
        return self.place.escape("".join(item if isinstance(item, str) else item.text for item in self.items))


class Splices:
    """The translations that differ from their segments."""

    def __init__(self, translated: Iterable[tuple[Place, Masked]]) -> None:
        changed = [(place, translation) for place, translation in translated if place.is_changed_by(translation)]
        self._changed = sorted(changed, key=lambda entry: entry[0].start)
        self._starts = [place.start for place, _ in self._changed]

    def written(self, length: int, source: Callable[[int, int], str]) -> str:
        """The whole text, given its length and a way to read it from a start to an end."""
        return "".join(
            stretch.escaped if isinstance(stretch, NewText) else source(*stretch)
            for stretch in self.stretches(0, length)
        )

    def stretches(self, start: int, end: int) -> Iterator[Bounds | NewText]:
        """What is written for a part of the source: the bounds of what stays, and the new text between."""
        index = bisect_left(self._starts, start)
        while index < len(self._starts) and self._starts[index] < end:
            place, translation = self._changed[index]
            index += 1
            if place.end <= end:  # else it is the segment around this part
                yield start, place.start
                yield from self._translated(place, translation)
                start = place.end
                index = bisect_left(self._starts, start, index)
        yield start, end

    def _translated(self, place: Place, translation: Masked) -> Iterator[Bounds | NewText]:
        unused: dict[str, deque[Bounds]] = defaultdict(deque)
        for span, bounds in zip(place.segment.spans, place.spans, strict=True):
            unused[span.text].append(bounds)
        items: list[str | Span] = []
        for item in translation.items():
            if isinstance(item, Span) and item.markup:
                yield NewText(items, place)
                if unused[item.text]:
                    yield from self.stretches(*unused[item.text].popleft())
                else:  # finished markup from elsewhere, as when the server has translated the segment apart
                    yield NewText([item], replace(place, escape=str))
                items = []
            else:
                items.append(item)
        yield NewText(items, place)
