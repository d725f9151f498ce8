"""Learns the decoder in fewer bits, and keeps as much of that as changes its predictions little."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from aan_plugin.conversion.calibration.int4 import InputMoments, round_layer
from aan_plugin.conversion.calibration.observing import Observed, TrialKernels
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.rounding import PREVIEW, Grid, Int4Layer, Rounding
from aan_plugin.engine.selector import Selector

logger = logging.getLogger(__name__)

# In nats a token. All of t5-small's parts together reach 0.003, and cost it 0.13 to 0.18 BLEU.
MOST_DIVERGENCE = 0.0015

_KEYS_AND_VALUES = "k_proj+v_proj"
_HEADROOM = 1.15  # a grid is this much wider than all that was seen; what lies beyond it is clipped
_LIKELIEST = 16  # pieces, over which the divergence is taken
_TOKENS_AT_ONCE = 256


class Trial(NamedTuple):
    """``states(engine, rounded)`` gives the final states for some held-out tokens."""

    states: Callable[[Engine, bool], np.ndarray]
    output_matrix: np.ndarray
    output_bias: np.ndarray


def learn_rounding(observed: Mapping[str, Observed]) -> Rounding:
    """Of every decoder layer that was observed. Those that make a source's keys and values run with the encoder."""
    layers, grids = {}, {}
    for name, layer in observed.items():
        prefix, _, parts = name.rpartition(".")
        if parts != _KEYS_AND_VALUES:
            layers[name] = round_layer(layer.weight, layer.bias, layer.inputs)
        if parts.endswith(_KEYS_AND_VALUES):
            first = 0 if parts == _KEYS_AND_VALUES else len(layer.weight) // 3  # after the queries
            lowest, highest = layer.lowest[first:], layer.highest[first:]
            grids[prefix] = Grid((lowest + highest) / 2, np.maximum((highest - lowest) * _HEADROOM / 254, 1e-20))
    return Rounding(layers, grids)


def round_preview(selector: Selector, states: np.ndarray) -> dict[str, Int4Layer]:
    """Its error is small beside that of the low rank, so it needs no trial."""
    seen = InputMoments(len(selector.down))
    seen.add((states - selector.mean) @ selector.down.T)
    return {PREVIEW: round_layer(selector.up, selector.bias, seen)}


def bearable_part(rounding: Rounding, engine: Engine, trial: Trial) -> Rounding:
    """``engine`` has `TrialKernels` and all of ``rounding``. Parts go in the order of their harm for their size."""
    divergence = _Divergence(rounding, engine, trial)
    sizes = {name: layer.codes.size for name, layer in rounding.layers.items()}
    # A batch's step reads each matrix once, and about a thousand keys and values of each kind.
    sizes |= {name: 1000 * grid.steps.size for name, grid in rounding.grids.items()}
    kept, found = list(sizes), divergence(sizes)
    if not found <= MOST_DIVERGENCE:
        harm = {name: np.nan_to_num(divergence([name]), nan=np.inf) for name in sizes}
        noise = min(harm.values())  # any change at all makes the int8 products after it round otherwise
        kept.sort(key=lambda name: (harm[name] - noise) / sizes[name])
        too_many = bisect_left(
            range(len(kept)), True, key=lambda count: not divergence(kept[:count]) <= MOST_DIVERGENCE
        )
        kept = kept[: too_many - 1]
        found = divergence(kept)
    layers = {name: layer for name, layer in rounding.layers.items() if name in kept}
    grids = {name: grid for name, grid in rounding.grids.items() if name in kept}
    logger.info(
        "`fast` will use int4 for %d of the decoder's %d matrices, and int8 for %d of its %d sets of keys and values. "
        "That moves its predictions by %.4f nats a token",
        *(len(layers), len(rounding.layers), len(grids), len(rounding.grids), found),
    )
    return Rounding(layers, grids)


class _Divergence:
    """The mean Kullback-Leibler divergence of a rounded decoder's predictions from the int8 decoder's."""

    def __init__(self, rounding: Rounding, engine: Engine, trial: Trial) -> None:
        self._parts: dict[str, object] = {**engine.matrices, **rounding.grids}
        self._engine, self._trial = engine, trial
        states = trial.states(engine, False)
        self._blocks = [slice(start, start + _TOKENS_AT_ONCE) for start in range(0, len(states), _TOKENS_AT_ONCE)]
        logits = (states[rows] @ trial.output_matrix.T + trial.output_bias for rows in self._blocks)
        self._likeliest = np.concatenate(
            [np.argpartition(each, -_LIKELIEST)[:, -_LIKELIEST:].copy() for each in logits]
        )
        self._standard = self._log_probabilities(states)

    def __call__(self, names: Collection[str]) -> float:
        assert isinstance(self._engine.kernels, TrialKernels)
        self._engine.kernels.choose([self._parts[name] for name in names])
        self._engine.drop_workspaces()
        rounded = self._log_probabilities(self._trial.states(self._engine, True))
        return float((np.exp(self._standard) * (self._standard - rounded)).sum(1).mean())

    def _log_probabilities(self, states: np.ndarray) -> np.ndarray:
        _, matrix, bias = self._trial
        products = [np.einsum("td,tpd->tp", states[rows], matrix[self._likeliest[rows]]) for rows in self._blocks]
        logits = np.concatenate(products) + bias[self._likeliest]
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
