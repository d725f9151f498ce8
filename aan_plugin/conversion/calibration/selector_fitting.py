"""Fits a selector to an output layer and the states that it reads, and chooses the cheapest that misses little.

The states are whitened, so that the leading singular vectors of the output matrix are the directions in which the
logits vary most. Besides the matrix and its low-rank form, memory holds only blocks.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from aan_plugin.engine.selector import Selector
from aan_plugin.engine.spec import EOS, PAD, UNK

LEAST_CONTENDERS, LEAST_MASS = 0.9993, 0.99  # see `Recall`
MOST_COST = 2 / 3  # of the whole layer's

_RANKS = (64, 128, 192, 256)  # an int8 product takes its inputs 64 at a time, so ranks between would save nothing
_MOSTS = np.array([16, 32, 64, 128, 192, 256, 384, 512, 768, 1024])
_MARGINS = np.arange(3, 16.5, 0.5)
_PICK_COST = 32  # a pick against a piece of a dense product, as measured: each row gathers its own weights
_CONTENDING = 1.5  # nats below the best piece
_EVENNESS = 0.25  # a piece's errors count by its mean probability to this power
_WEIGHED_STATES = 2000
_DEVIATIONS = 4  # a piece's preview is raised by this many of its own standard errors
_BLOCK = 1 << 22  # numbers


class Recall(NamedTuple):
    """What a selector keeps of held-out states' distributions.

    Attributes:
        mass: of the probability of the pieces that are likelier than chance. Label smoothing spreads a tenth or so
            over all the others, which no few picks could hold, and which favours no hypothesis.
        contenders: of the pieces that are so near the best that a fast search may keep them.
        best: of the likeliest piece.
        picks: how many pieces it picks for a state, on average.
    """

    mass: float
    contenders: float
    best: float
    picks: float


class Fit(NamedTuple):
    """``cost`` is a share of the whole layer's."""

    selector: Selector
    recall: Recall
    cost: float


def fit_selector(matrix: np.ndarray, bias: np.ndarray, states: np.ndarray, held_out: np.ndarray) -> Fit | None:
    """The cheapest selector with enough recall on ``held_out``, or None if it would save too little. All are fp32."""
    pieces, dim = matrix.shape
    ranks = [rank for rank in _RANKS if rank <= dim // 2]
    if not ranks:
        return None
    selectors = _selectors(matrix, bias, states, ranks)
    fits = []
    for selector, table in zip(selectors, _recalls(selectors, matrix, bias, held_out), strict=True):
        for (margin, most), row in zip(product(_MARGINS.tolist(), _MOSTS.tolist()), table.tolist(), strict=True):
            recall = Recall(*row)
            cost = ((pieces + dim) * len(selector.down) + _PICK_COST * dim * recall.picks) / matrix.size
            if recall.contenders >= LEAST_CONTENDERS and recall.mass >= LEAST_MASS and cost <= MOST_COST:
                fits.append(Fit(selector._replace(most=most, margin=margin), recall, cost))
    return min(fits, key=lambda fit: fit.cost, default=None)


def _selectors(matrix: np.ndarray, bias: np.ndarray, states: np.ndarray, ranks: list[int]) -> list[Selector]:
    """One for each rank, with no limits yet. Each is the first part of the next."""
    weights = _mean_probabilities(matrix, bias, states[:: 1 + len(states) // _WEIGHED_STATES]) ** _EVENNESS
    mean, centre = states.mean(0), weights @ matrix / weights.sum()
    variances, axes = np.linalg.eigh(np.cov(states.T))
    deviations = np.sqrt(np.maximum(variances, max(1e-6 * variances.max(), 1e-30)))
    colour = axes * deviations  # from whitened states back to states

    # The centre adds the same to every logit, so it needs no rank.
    blocks = list(_blocks(*matrix.shape))
    gram = np.zeros((len(mean), len(mean)))
    for rows in blocks:
        centred = matrix[rows] - centre
        gram += (centred.T * weights[rows]) @ centred
    directions = np.linalg.eigh(colour.T @ gram @ colour)[1][:, ::-1]
    down = ((axes / deviations) @ directions).T.astype(np.float32)
    basis = (colour @ directions).astype(np.float32)

    up, errors = np.zeros((len(matrix), ranks[-1]), np.float32), np.zeros((len(ranks), len(matrix)), np.float32)
    for rows in blocks:
        parts = (matrix[rows] - centre) @ basis
        up[rows] = parts[:, : ranks[-1]].astype(np.float16)  # as it will be stored
        errors[:, rows] = [np.linalg.norm(parts[:, rank:], axis=1) for rank in ranks]
    raised = matrix @ mean + bias + _DEVIATIONS * errors
    return [Selector(mean, down[:rank], up[:, :rank], own, 0, 0) for rank, own in zip(ranks, raised, strict=True)]


def _mean_probabilities(matrix: np.ndarray, bias: np.ndarray, states: np.ndarray) -> np.ndarray:
    total = np.zeros(len(matrix), np.float32)
    for rows in _blocks(len(states), len(matrix)):
        total += _softmax(states[rows] @ matrix.T + bias).sum(0)
    return total / len(states)


def _softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -50))  # subnormal numbers are slow
    return weights / weights.sum(1, keepdims=True)


def _recalls(selectors: list[Selector], matrix: np.ndarray, bias: np.ndarray, states: np.ndarray) -> np.ndarray:
    """By selector and then by margin and most, the fields of `Recall`."""
    totals = np.zeros((len(selectors), len(_MARGINS) * len(_MOSTS), len(Recall._fields)))
    for rows in _blocks(len(states), len(matrix)):
        truth = _Truth(states[rows] @ matrix.T + bias)
        for selector, total in zip(selectors, totals, strict=True):
            previews = (states[rows] - selector.mean) @ selector.down.T @ selector.up.T + selector.bias
            picks, counts = _picks(previews)
            # What each state has kept after each number of picks: EOS and UNK come free.
            kept = truth.shares(np.c_[np.broadcast_to([EOS, UNK], (len(picks), 2)), picks]).cumsum(1)[:, 1:]
            total[:, :-1] += np.take_along_axis(kept, counts[:, :, None], 1).sum(0)
            total[:, -1] += counts.sum(0)
    return totals / len(states)


def _picks(previews: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each state's best ordinary pieces in order, and how many of them each margin and most would take."""
    previews[:, [PAD, EOS, UNK]] = -np.inf
    picks = _greatest(previews, _MOSTS[-1])
    values = np.take_along_axis(previews, picks, 1)
    within = (values[:, None] >= values[:, :1, None] - _MARGINS[:, None]).sum(2)
    return picks, np.minimum(within[:, :, None], _MOSTS).reshape(len(picks), -1)


class _Truth:
    """The whole layer's distribution for each of some states."""

    def __init__(self, logits: np.ndarray) -> None:
        logits[:, PAD] = -np.inf
        self._best = logits.argmax(1)[:, None]
        self._chances = _softmax(logits)
        self._contending = self._chances.max(1, keepdims=True) * np.exp(-_CONTENDING)
        self._contenders = (self._chances >= self._contending).sum(1, keepdims=True)
        self._chance = 1 / logits.shape[1]
        self._likely_mass = (self._chances * (self._chances >= self._chance)).sum(1, keepdims=True)

    def shares(self, pieces: np.ndarray) -> np.ndarray:
        """For each state and each of its pieces, what that piece adds to the first three fields of `Recall`."""
        chances = np.take_along_axis(self._chances, pieces, 1)
        likely = chances * (chances >= self._chance) / self._likely_mass
        return np.stack([likely, (chances >= self._contending) / self._contenders, pieces == self._best], axis=2)


def _greatest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's greatest values, falling."""
    count = min(count, values.shape[1])
    columns = np.argpartition(values, -count)[:, -count:]
    return np.take_along_axis(columns, np.argsort(-np.take_along_axis(values, columns, 1)), 1)


def _blocks(rows: int, width: int) -> Iterator[slice]:
    """Enough rows for a fast product, and few enough that a table of picks for each is small."""
    size = min(max(_BLOCK // width, 32), 256)
    return (slice(start, start + size) for start in range(0, rows, size))
