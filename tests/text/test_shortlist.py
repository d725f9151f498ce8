import numpy as np
import pytest

from aan_plugin.text import alignment, shortlist
from aan_plugin.text.vocabulary import EOS, Vocabulary


def dense_votes(sources, targets, rows, vocabulary):
    """The same method with whole tables."""
    columns = len(vocabulary)
    chances = np.ones((rows, columns))
    for _ in range(3):
        counts = np.zeros_like(chances)
        for source, target in zip(sources, targets, strict=True):
            links = chances[np.ix_(source, target)]
            np.add.at(counts, np.ix_(source, target), links / links.sum(0))
        chances = counts / counts.sum(1, keepdims=True).clip(1e-30)
    ids, odds = np.concatenate(targets), np.zeros((columns, columns))
    inside = np.array([not vocabulary.symbols[i].startswith("▁") for i in ids[1:]])
    np.add.at(odds, (ids[:-1][inside], ids[1:][inside]), 1)
    odds /= np.bincount(ids[:-1], minlength=columns).clip(1)[:, None]

    def best(table, count):
        return np.where(np.argsort(np.argsort(-table, kind="stable")) < count, table, 0)

    return best(chances + 0.5 * best(chances, 40) @ best(odds, 24), 199)


def test_learning_by_columns_gives_what_whole_tables_give(monkeypatch):
    for module, name, value in [
        (alignment, "_CHUNK_LINKS", 500),
        (shortlist, "_CHUNK_TOKENS", 700),
        (shortlist, "_CHUNK_ROWS", 7),
        (shortlist, "_NEGLIGIBLE", 0),
    ]:
        monkeypatch.setattr(module, name, value)
    rng = np.random.default_rng(0)
    vocabularies = [Vocabulary((f"{'▁' if i % 2 else ''}{i}", 1) for i in range(size)) for size in (30, 300)]
    sides = [
        [np.r_[rng.integers(4, len(pieces) - 2, rng.integers(1, 12)), EOS] for _ in range(600)]
        for pieces in vocabularies
    ]
    datasets = [(np.concatenate(side).astype(np.uint16), np.array([len(s) for s in side], np.int32)) for side in sides]
    learnt = shortlist.learn_shortlist(*datasets, vocabularies)
    expected = dense_votes(*sides, 34, vocabularies[1])
    found = np.zeros_like(expected)
    np.add.at(found, (np.arange(34)[:, None], learnt.targets[:, :-1]), learnt.weights[:, :-1])
    assert found == pytest.approx(expected, abs=1e-6)
    assert learnt.targets[4:, -1].tolist() == list(range(4, 34))
