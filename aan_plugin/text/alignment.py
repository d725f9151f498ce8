"""IBM Model 1 (Brown et al., 1993), a target piece at a time.

The table of P(target piece | source piece) is never held. A target piece's column depends on the other columns only
through each round's row totals, so a pass keeps those, and works each column out again from the first round.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Dataset = tuple[np.ndarray, np.ndarray]  # ids end to end, and lengths

_MOST_LINKS = 200_000_000  # (source token, target token) pairs to learn from; a larger corpus is sampled
_CHUNK_LINKS = 1_000_000


class Column(NamedTuple):
    """A target piece, the source pieces that it shares a sentence with, and a value for each."""

    piece: int
    rows: np.ndarray
    values: np.ndarray


class Groups:
    """The positions at which an array holds each number."""

    def __init__(self, numbers: np.ndarray, size: int) -> None:
        self._order = np.argsort(numbers, kind="stable").astype(np.int32)
        self.sizes = np.bincount(numbers, minlength=size)
        self._starts = self.sizes.cumsum() - self.sizes

    def of(self, number: int) -> np.ndarray:
        start = self._starts[number]
        return self._order[start : start + self.sizes[number]]

    def of_each(self, numbers: np.ndarray) -> np.ndarray:
        return self._order[_ranges(self._starts[numbers], self.sizes[numbers])]


class Alignment:
    """``totals`` has, for each round so far, every source piece's expected number of links."""

    def __init__(self, source: Dataset, target: Dataset, rows: int, columns: int) -> None:
        (source_ids, widths), (target_ids, heights) = source, target
        links = widths.astype(np.int64) * heights
        chosen = np.flatnonzero(np.random.default_rng(0).random(len(links)) < _MOST_LINKS / links.sum())
        self._source_ids = np.asarray(source_ids)
        self._starts, self._widths = (widths.cumsum() - widths)[chosen], widths[chosen]
        target_starts, heights = (heights.cumsum() - heights)[chosen], heights[chosen]
        self._tokens = Groups(np.asarray(target_ids)[_ranges(target_starts, heights)].astype(np.int32), columns)
        self._sentence_of_token = np.arange(len(chosen), dtype=np.int32).repeat(heights)
        self._rows = rows
        self.totals: list[np.ndarray] = []

    def next_round(self) -> Iterator[Column]:
        """Each column's expected counts. Once they are all taken, the round's totals are in ``totals``."""
        totals = np.zeros(self._rows)
        for piece, rows, chunks in self._links():
            counts = _expected_counts(self._chances(rows, chunks), chunks)
            totals[rows] += counts
            yield Column(piece, rows, counts)
        self.totals.append(totals)

    def chances(self) -> Iterator[Column]:
        """Each column of the table, after the rounds so far."""
        for piece, rows, chunks in self._links():
            yield Column(piece, rows, self._chances(rows, chunks))

    def _chances(self, rows: np.ndarray, chunks: list["_Links"]) -> np.ndarray:
        chances = np.ones(len(rows))
        for totals in self.totals:
            chances = _expected_counts(chances, chunks) / totals[rows]
        return chances

    def _links(self) -> Iterator[tuple[int, np.ndarray, list["_Links"]]]:
        """Each target piece, the source pieces that it meets, and its links to them."""
        place = np.zeros(self._rows, np.int32)
        for piece in np.flatnonzero(self._tokens.sizes).tolist():
            sentences = self._sentence_of_token[self._tokens.of(piece)]
            parts = np.array_split(sentences, 1 + self._widths[sentences].sum() // _CHUNK_LINKS)
            partners = [self._source_ids[_ranges(self._starts[part], self._widths[part])] for part in parts]
            is_met = np.zeros(self._rows, bool)
            for ids in partners:
                is_met[ids] = True
            rows = np.flatnonzero(is_met)
            place[rows] = np.arange(len(rows))
            yield (
                piece,
                rows,
                [_Links(place[ids], self._widths[part]) for ids, part in zip(partners, parts, strict=True)],
            )


class _Links(NamedTuple):
    """For some tokens of one target piece: their source sentences end to end, as places in the column, and lengths."""

    places: np.ndarray
    widths: np.ndarray


def _expected_counts(chances: np.ndarray, chunks: list[_Links]) -> np.ndarray:
    """Each target token shares one count among its sentence's source tokens, by their chances of yielding it."""
    counts = np.zeros(len(chances))
    for places, widths in chunks:
        token = np.arange(len(widths)).repeat(widths)
        link_chances = chances[places]
        shares = link_chances / np.bincount(token, link_chances)[token]
        counts += np.bincount(places, shares, len(chances))
    return counts


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers from each start, for its length, end to end."""
    offsets = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) + (starts - offsets).repeat(lengths)
