"""BLEU on resampled test sets. Every system of one set gets the same samples, so differences are paired."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aan_plugin.text.wmt import Row

SAMPLES = 1000
SEED = 12345  # sacreBLEU's


def times_drawn(size: int, rng: np.random.Generator) -> np.ndarray:
    """How often each item is drawn: (1 + SAMPLES) x size. The first row is the set itself."""
    draws = [np.arange(size), *rng.choice(size, size=(SAMPLES, size))]
    return np.array([np.bincount(drawn, minlength=size) for drawn in draws], dtype=float)


def bleu_by_sample(metric: Any, lines: Sequence[str], references: Sequence[Row], samples: np.ndarray) -> np.ndarray:
    """``samples`` is from `times_drawn`."""

    def bleu_of(length: int, reference_length: int, *ngrams: int) -> float:
        correct, total = list(ngrams[: len(ngrams) // 2]), list(ngrams[len(ngrams) // 2 :])
        return metric.compute_bleu(correct, total, length, reference_length, metric.smooth_method).score

    pairs = zip(lines, references, strict=True)
    scores = (metric.corpus_score([line], [[each] for each in row]) for line, row in pairs)
    counts = np.array([[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores])
    return np.array([bleu_of(*sums) for sums in (samples @ counts).astype(int).tolist()])
