"""A lexical shortlist: the target pieces that a sentence is likely to need, by IBM Model 1 (Brown et al., 1993)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from aan_plugin.text.vocabulary import UNK, Vocabulary

Dataset = tuple[np.ndarray, np.ndarray]  # ids end to end, and lengths

_KEPT = 200  # translations for each source piece
_EXTENDED, _FOLLOWERS, _FOLLOWER_SHARE = 40, 24, 0.5  # how many of those get how many followers, at what weight
_NEGLIGIBLE = 1e-5
_ROUNDS = 3
_PRIOR_SHARE = 0.1  # the weight of plain frequency beside the source's votes
_MOST_LINKS = 200_000_000  # (source token, target token) pairs to learn from; a larger corpus is sampled
_CHUNK_LINKS = 4_000_000


@dataclass(frozen=True)
class Shortlist:
    """``targets`` and ``weights`` are source piece x rank. ``prior`` is each target piece's frequency."""

    targets: np.ndarray
    weights: np.ndarray
    prior: np.ndarray

    @classmethod
    def load(cls, path: Path) -> "Shortlist":
        return cls(**safetensors.numpy.load_file(path))

    def save(self, path: Path) -> None:
        path.write_bytes(safetensors.numpy.save(vars(self)))

    def choose(self, source: Sequence[int], size: int) -> np.ndarray:
        """The ids of the four special symbols and of the likeliest pieces, in rising order. ``size`` counts both."""
        votes = np.bincount(self.targets[source].ravel(), self.weights[source].ravel(), len(self.prior))
        scores = votes.astype(np.float32) + _PRIOR_SHARE * len(source) * self.prior
        scores[: UNK + 1] = np.inf
        return np.sort(np.argpartition(scores, -size)[-size:]).astype(np.int32)


def learn_shortlist(source: Dataset, target: Dataset, vocabularies: Sequence[Vocabulary]) -> Shortlist:
    rows, columns = map(len, vocabularies)
    keys = np.zeros(0, np.int64)
    for links, _ in _links(source, target, columns):
        keys = np.concatenate([keys, np.sort(links)])
        keys.sort(kind="stable")  # merges the two sorted runs
        keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
    row, chances = keys // columns, np.ones(len(keys))
    for _ in range(_ROUNDS):
        counts = np.zeros(len(keys))
        for links, word in _links(source, target, columns):
            order = links.argsort()  # searching in order is several times faster
            where, word = np.searchsorted(keys, links[order]), word[order]
            counts += np.bincount(where, chances[where] / np.bincount(word, chances[where])[word], len(keys))
        chances = counts / np.bincount(row, counts)[row]

    targets, weights = _best(keys, chances, rows, columns, _EXTENDED)
    # The alignment is weak on a word's later pieces, so a likely piece also votes for those that often go on from it.
    followers, odds = _followers(target[0], vocabularies[1])
    extra_keys = np.arange(rows)[:, None, None] * columns + followers[targets]
    extra = _FOLLOWER_SHARE * weights[:, :, None] * odds[targets]
    strong = chances > _NEGLIGIBLE
    keys, where = np.unique(np.r_[keys[strong], extra_keys[extra > _NEGLIGIBLE]], return_inverse=True)
    votes = np.bincount(where, np.r_[chances[strong], extra[extra > _NEGLIGIBLE]])
    targets, weights = _best(keys, votes, rows, columns, _KEPT)
    # Names and numbers are copied, so a piece always votes for itself.
    targets[:, -1], weights[:, -1] = vocabularies[1].encode(vocabularies[0].symbols)[:-1], 0.1
    ids = target[0]
    seen = sum(np.bincount(ids[at : at + _CHUNK_LINKS], minlength=columns) for at in range(0, len(ids), _CHUNK_LINKS))
    return Shortlist(targets, weights, np.asarray((seen + 1) / len(ids), np.float32))


def _best(keys: np.ndarray, values: np.ndarray, rows: int, columns: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a sparse matrix with sorted keys, each row's ``count`` greatest values and their columns."""
    row = keys // columns
    order, rank = np.lexsort((-values, row)), np.arange(len(keys)) - np.searchsorted(row, row)
    best, rank = order[rank < count], rank[rank < count]
    found, weights = np.zeros((rows, count), np.int32), np.zeros((rows, count), np.float32)
    found[row[best], rank], weights[row[best], rank] = keys[best] % columns, values[best]
    return found, weights


def _followers(ids: np.ndarray, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    """For each piece, those that most often follow it inside a word, and how often."""
    size, sample = len(vocabulary), ids[: _MOST_LINKS // 10].astype(np.int64)
    starts = np.array([piece.startswith("▁") for piece in vocabulary.symbols])
    unfinished = np.array([piece.endswith("@@") for piece in vocabulary.symbols])
    first, second = sample[:-1], sample[1:]
    inside = ~starts[second] if starts.any() else unfinished[first]
    keys, counts = np.unique((first * size + second)[inside], return_counts=True)
    return _best(keys, counts / np.bincount(first)[keys // size], size, size, _FOLLOWERS)


def _links(source: Dataset, target: Dataset, columns: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In chunks, each pairing of a sentence's source and target tokens: its key, and the target token's number."""
    (source_ids, widths), (target_ids, heights) = source, target
    source_starts, target_starts = widths.cumsum() - widths, heights.cumsum() - heights
    sizes = widths.astype(np.int64) * heights
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(sizes)) < _MOST_LINKS / sizes.sum())
    for part in np.array_split(chosen, min(len(chosen), 1 + sizes[chosen].sum() // _CHUNK_LINKS)):
        words = target_ids[_ranges(target_starts[part], heights[part])]
        repeats = widths[part].repeat(heights[part])
        partners = source_ids[_ranges(source_starts[part].repeat(heights[part]), repeats)]
        yield partners.astype(np.int64) * columns + words.repeat(repeats), np.arange(len(words)).repeat(repeats)


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)
