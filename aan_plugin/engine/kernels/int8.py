"""The basis in which every int8 product is made.

A trained model's activations have a few huge channels and many small ones. On one grid of 7 or 8 bits, the small ones
would be lost. So, for orthogonal H and any diagonal S, ``W x`` is computed as ``(W S^-1 H) (H^T S x)``:

- S gives W's columns one size. A model then rounds the same way however its channels are scaled.
- H, a Hadamard matrix on each block of 64 channels, spreads a huge channel over its block. S has random signs, or H
  would gather the mean of a ReLU's outputs into one channel.

Both sides are then rounded to grids that hold zero, with one step for each row.
"""

import functools
import hashlib

import numpy as np

BLOCK = 64  # kRotationBlock in native/core.h; loading the core checks that they agree

_ROWS_AT_ONCE = 256


def padded_width(inputs: int) -> int:
    return -(-inputs // BLOCK) * BLOCK


@functools.cache
def hadamard() -> np.ndarray:
    """Sylvester's matrix of ones and minus ones. Its square is ``BLOCK`` times the identity."""
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < BLOCK:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix


def channel_factors(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the inputs, and what the weight's columns, are multiplied by before ``hadamard``. Both are padded."""
    sizes = np.zeros(padded_width(weight.shape[1]), np.float32)
    sizes[: weight.shape[1]] = _column_sizes(weight)
    sizes = np.maximum(sizes / max(sizes.max(), 1e-30), 1e-12)
    noise = np.frombuffer(hashlib.shake_128(b"signs").digest(len(sizes)), np.uint8)
    factors = np.where(noise % 2, sizes, -sizes)
    return factors, 1 / (BLOCK * factors)


def quantise_table(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For an embedding, which is looked up and not multiplied: int8 levels, and scales for its rows and its columns."""
    column_scales = np.maximum(_column_sizes(table), np.float32(1e-30))
    levels, row_scales = np.empty(table.shape, np.int8), np.empty(len(table), np.float32)
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        even = table[rows] / column_scales
        row_scales[rows] = np.maximum(np.abs(even).max(1), np.float32(1e-30)) / 127
        levels[rows] = np.rint(even / row_scales[rows, None])
    return levels, row_scales, column_scales


def _column_sizes(weight: np.ndarray) -> np.ndarray:
    """Each column's mean magnitude."""
    sizes = np.zeros(weight.shape[1], np.float32)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        sizes += np.abs(weight[start : start + _ROWS_AT_ONCE]).sum(0) / len(weight)
    return sizes
