"""A lexical shortlist: the target pieces that a sentence is likely to need, by IBM Model 1 (Brown et al., 1993)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from aan_plugin.text.alignment import Alignment, Column, Dataset, Groups
from aan_plugin.text.vocabulary import UNK, Vocabulary

_KEPT = 200  # translations for each source piece
_EXTENDED, _FOLLOWERS, _FOLLOWER_SHARE = 40, 24, 0.5  # how many of those get how many followers, at what weight
_NEGLIGIBLE = 1e-5
_ROUNDS = 3
_PRIOR_SHARE = 0.1  # the weight of plain frequency beside the source's votes
_COPY_VOTE = 0.1
_FOLLOWER_TOKENS = 20_000_000  # to learn followers from
_CHUNK_TOKENS = 1_000_000
_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class Shortlist:
    """``targets`` and ``weights`` are source piece x rank. ``prior`` is each target piece's frequency."""

    targets: np.ndarray
    weights: np.ndarray
    prior: np.ndarray

    @classmethod
    def load(cls, path: Path) -> "Shortlist":
        return cls(**safetensors.numpy.load(path.read_bytes()))

    def save(self, path: Path) -> None:
        path.write_bytes(safetensors.numpy.save(vars(self)))

    def choose(self, source: Sequence[int], size: int, forced: Sequence[int] = ()) -> np.ndarray:
        """The ids of the four special symbols, the forced pieces and the likeliest, rising. ``size`` counts all."""
        votes = np.bincount(self.targets[source].ravel(), self.weights[source].ravel(), len(self.prior))
        scores = votes.astype(np.float32) + _PRIOR_SHARE * len(source) * self.prior
        scores[[*range(UNK + 1), *forced]] = np.inf
        least = np.partition(scores, -size)[-size]
        chosen = scores > least
        chosen[np.flatnonzero(scores == least)[: size - np.count_nonzero(chosen)]] = True
        return np.flatnonzero(chosen).astype(np.int32)


def learn_shortlist(source: Dataset, target: Dataset, vocabularies: Sequence[Vocabulary]) -> Shortlist:
    """Memory follows the sizes of the dictionaries and of the sample, not the number of pairs of pieces."""
    source_pieces, target_pieces = vocabularies
    rows, columns = len(source_pieces), len(target_pieces)
    alignment = Alignment(source, target, rows, columns)
    for _ in range(_ROUNDS - 1):
        for _ in alignment.next_round():
            pass
    likely, counts = _best_of_rows(alignment.next_round(), rows, _EXTENDED)
    totals = alignment.totals[-1][:, None]
    chances = np.divide(counts, totals, out=counts, where=totals > 0).astype(np.float32)

    target_ids = target[0]
    followers = _FollowerVotes(likely, chances, target_ids, target_pieces)
    targets, votes = _best_of_rows(followers.add_to(alignment.chances()), rows, _KEPT)
    # Names and numbers are copied, so a piece always votes for itself.
    targets[:, -1] = target_pieces.encode(source_pieces.symbols)[:-1]
    votes[:, -1] = _COPY_VOTE

    sightings = np.ones(columns, np.int64)
    for start in range(0, len(target_ids), _CHUNK_TOKENS):
        sightings += np.bincount(target_ids[start : start + _CHUNK_TOKENS], minlength=columns)
    prior = sightings / len(target_ids)
    return Shortlist(targets, votes.astype(np.float32), prior.astype(np.float32))


class _FollowerVotes:
    """The alignment is weak on a word's later pieces, so a likely piece also votes for those that go on from it.

    ``likely`` and ``chances`` are source piece x rank.
    """

    def __init__(self, likely: np.ndarray, chances: np.ndarray, ids: np.ndarray, vocabulary: Vocabulary) -> None:
        size = len(vocabulary)
        followers, odds = _best_of_rows(_steps_inside_words(ids, vocabulary), size, _FOLLOWERS)
        self._chances, self._odds = chances.ravel(), odds.astype(np.float32).ravel()
        self._likely_cells, self._follower_cells = Groups(likely.ravel(), size), Groups(followers.ravel(), size)
        self._size = size

    def add_to(self, columns: Iterator[Column]) -> Iterator[Column]:
        """``columns`` are in order, and may leave out a piece that the alignment's sample lacks."""
        column = next(columns, None)
        for piece in range(self._size):
            rows, votes = self._votes_for(piece)
            if column is not None and column.piece == piece:
                strong = column.values > _NEGLIGIBLE
                rows, votes = np.r_[column.rows[strong], rows], np.r_[column.values[strong], votes]
                column = next(columns, None)
            voters, places = np.unique(rows, return_inverse=True)
            yield Column(piece, voters, np.bincount(places, votes))

    def _votes_for(self, piece: int) -> tuple[np.ndarray, np.ndarray]:
        """Source pieces, perhaps repeated, and their votes."""
        cells = self._follower_cells.of(piece)
        cells = cells[self._odds[cells] > 0]
        leaders = cells // _FOLLOWERS
        leader_cells = self._likely_cells.of_each(leaders)
        odds = self._odds[cells].repeat(self._likely_cells.sizes[leaders])
        votes = _FOLLOWER_SHARE * self._chances[leader_cells] * odds
        strong = votes > _NEGLIGIBLE
        return leader_cells[strong] // _EXTENDED, votes[strong]


def _steps_inside_words(ids: np.ndarray, vocabulary: Vocabulary) -> Iterator[Column]:
    """For each piece, those that it follows inside a word, and after what share of their tokens it comes."""
    size, sample = len(vocabulary), ids[:_FOLLOWER_TOKENS]
    starts_word = np.array([piece.startswith("▁") for piece in vocabulary.symbols])
    is_unfinished = np.array([piece.endswith("@@") for piece in vocabulary.symbols])
    sightings, steps = np.zeros(size, np.int64), np.zeros(0, np.int64)
    counts: np.ndarray = np.zeros(0)
    for start in range(0, len(sample), _CHUNK_TOKENS):
        chunk = sample[start : start + _CHUNK_TOKENS + 1].astype(np.int64)
        first, second = chunk[:-1], chunk[1:]
        inside = ~starts_word[second] if starts_word.any() else is_unfinished[first]
        new_steps = (second * size + first)[inside]
        steps, places = np.unique(np.r_[steps, new_steps], return_inverse=True)
        counts = np.bincount(places, np.r_[counts, np.ones(len(new_steps))])
        sightings += np.bincount(first, minlength=size)
    seconds, firsts = np.divmod(steps, size)
    by_second = Groups(seconds, size)
    for piece in np.flatnonzero(by_second.sizes).tolist():
        found = by_second.of(piece)
        yield Column(piece, firsts[found], counts[found] / sightings[firsts[found]])


def _best_of_rows(columns: Iterable[Column], rows: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a matrix whose columns come in order, each row's ``count`` greatest values, falling: their columns, and them.

    A tie goes to the earlier column. A row with too few values is filled with zeros.
    """
    pieces, values = np.zeros((rows, count), np.int32), np.zeros((rows, count))
    filled = np.zeros(rows, np.int32)
    worst_slot, worst_value = np.zeros(rows, np.int32), np.zeros(rows)
    for column in columns:
        is_better = column.values > worst_value[column.rows]
        changed = column.rows[is_better]
        pieces[changed, worst_slot[changed]] = column.piece
        values[changed, worst_slot[changed]] = column.values[is_better]
        filled[changed] += 1
        worst_slot[changed] = filled[changed]
        full = changed[filled[changed] >= count]
        for start in range(0, len(full), _CHUNK_ROWS):
            part = full[start : start + _CHUNK_ROWS]
            kept = values[part]
            worst_value[part] = least = kept.min(axis=1)
            worst_slot[part] = np.where(kept == least[:, None], pieces[part], -1).argmax(axis=1)
    for start in range(0, rows, _CHUNK_ROWS):
        block = slice(start, start + _CHUNK_ROWS)
        order = np.lexsort((pieces[block], -values[block]))
        pieces[block] = np.take_along_axis(pieces[block], order, axis=1)
        values[block] = np.take_along_axis(values[block], order, axis=1)
    return pieces, values
