"""Rounds a linear layer to 4 bits so that its outputs change least, on inputs like those that it has seen.

It is GPTQ (Frantar et al., 2023) in a rotated basis (QuIP; Chee et al., 2023). Inputs are rounded one after another,
and the weights of those still to come make up for each error, as far as they vary with it.
"""

import numpy as np

from aan_plugin.engine.kernels import int8
from aan_plugin.engine.rounding import HIGHEST_LEVEL, LOWEST_LEVEL, Int4Layer

_STEP = 0.36  # in deviations of an output's rotated weights, which are nearly normal
_DAMPING = 0.02  # of the mean variance, so that inputs unlike the sample's come to no harm
_BLOCK = 64  # inputs whose errors are passed on together


class InputMoments:
    """The sums over a layer's inputs from which their mean and covariance follow."""

    def __init__(self, inputs: int) -> None:
        self.count, self._sums, self._products = 0, np.zeros(inputs), np.zeros((inputs, inputs))

    def add(self, rows: np.ndarray) -> None:
        self.count += len(rows)
        self._sums += rows.sum(0)
        self._products += rows.T @ rows

    @property
    def mean(self) -> np.ndarray:
        return self._sums / self.count

    @property
    def covariance(self) -> np.ndarray:
        return self._products / self.count - np.outer(self.mean, self.mean)


def round_layer(weight: np.ndarray, bias: np.ndarray, seen: InputMoments) -> Int4Layer:
    """The bias makes up for the error at the inputs' mean."""
    mean, covariance = seen.mean, seen.covariance
    factors = _factors(weight, np.diag(covariance) + mean**2)
    rotated = _rotated(weight, 1 / (int8.BLOCK * factors))
    steps = np.maximum(_STEP * np.sqrt(np.mean(rotated**2, axis=1)), 1e-30)
    levels = _compensated(rotated / steps[:, None], _rotated(_rotated(covariance, factors).T, factors))
    error_at_mean = (rotated - levels * steps[:, None]) @ _rotated(mean[None], factors)[0]
    return Int4Layer.from_levels(levels, steps, bias + error_at_mean, factors)


def _factors(weight: np.ndarray, mean_squares: np.ndarray) -> np.ndarray:
    """They give each input and its weights the same size. They are padded, and have the signs of int8.py."""
    by_weights, _ = int8.channel_factors(weight)
    sizes = np.ones(len(by_weights))
    importance = np.abs(by_weights[: len(mean_squares)]) * np.sqrt(np.maximum(mean_squares, 0))
    floor = max(0.01 * float(np.median(importance)), 1e-6 * importance.max(), 1e-30)
    sizes[: len(importance)] = np.maximum(importance, floor) / max(importance.max(), floor)
    return (by_weights / np.sqrt(sizes)).astype(np.float32)


def _rotated(rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    scaled = np.pad(rows, ((0, 0), (0, len(factors) - rows.shape[1]))) * factors
    return (scaled.reshape(-1, int8.BLOCK) @ int8.hadamard()).reshape(len(rows), -1)


def _compensated(weight: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The levels for ``weight``, which is counted in steps."""
    inputs = len(covariance)
    damped = covariance / max(np.trace(covariance) / inputs, 1e-30) + _DAMPING * np.eye(inputs)
    factor = np.linalg.cholesky(np.linalg.inv(damped))
    shares = (factor / np.diag(factor)).astype(np.float32)  # [j, i]: how much of input i's error input j takes
    wanted = np.ascontiguousarray(weight.T, np.float32)
    levels, errors = np.empty(wanted.shape, np.int8), np.empty_like(wanted)
    for start in range(0, inputs, _BLOCK):
        wanted[start : start + _BLOCK] -= shares[start : start + _BLOCK, :start] @ errors[:start]
        for i in range(start, start + _BLOCK):
            value = wanted[i] - shares[i, start:i] @ errors[start:i]
            levels[i] = np.rint(value).clip(LOWEST_LEVEL, HIGHEST_LEVEL)
            errors[i] = value - levels[i]
    return levels.T
