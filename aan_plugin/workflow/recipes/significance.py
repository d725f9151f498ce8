"""Paired bootstrap resampling, for systems that were each trained with one seed or several."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aan_plugin.text.bleu import make_bleu
from aan_plugin.text.bootstrap import SAMPLES, SEED, bleu_by_sample, times_drawn
from aan_plugin.text.wmt import Row, first_of

Outputs = Sequence[Sequence[str]]  # one system's translations, by each of its seeds


def p_values(baseline: Outputs, others: Sequence[Outputs], references: Sequence[Row], lang: str | None) -> list[float]:
    """For each other system, how often chance would put its mean BLEU so far from the baseline's.

    A sample draws the same sentences for every system, and draws each system's seeds, so that the spread among seeds
    counts against a difference. With one seed each this is sacreBLEU's test, but that equal systems get 1 and not 0.
    """
    if not others:
        return []
    metric: Any = make_bleu(lang, map(first_of, references))
    rng = np.random.default_rng(SEED)
    samples = times_drawn(len(references), rng)

    def mean_bleu(outputs: Outputs, rng: np.random.Generator) -> tuple[float, np.ndarray]:
        scores = np.array([bleu_by_sample(metric, lines, references, samples) for lines in outputs])
        seeds = rng.integers(len(outputs), size=(len(outputs), SAMPLES))
        return scores[:, 0].mean(), np.take_along_axis(scores[:, 1:], seeds, axis=0).mean(axis=0)

    baseline_score, baseline_samples = mean_bleu(baseline, rng)
    found = []
    for outputs in others:
        # A generator of its own, so that a system's p does not depend on which others are in the report.
        score, own_samples = mean_bleu(outputs, np.random.default_rng(SEED + 1))
        gaps = np.abs(own_samples - baseline_samples)
        as_large = np.count_nonzero(gaps - gaps.mean() >= abs(score - baseline_score))
        found.append((int(as_large) + 1) / (SAMPLES + 1))
    return found
