"""The buffers that kernels work on, and what makes them."""

import enum
from typing import Any, Protocol

import numpy as np

Array = Any
"""A buffer of the kernels' own kind: a numpy array or a torch tensor.

Code outside the kernels only indexes, slices, reshapes and assigns to it, which both kinds do alike.
"""


class BufferKind(enum.Enum):
    """What a buffer is for. The kernels choose the dtype of the last two."""

    INT32 = enum.auto()
    FP32 = enum.auto()  # the residual stream, recurrent state and all scores, in any precision
    ACTIVATIONS = enum.auto()
    KEYS_AND_VALUES = enum.auto()  # sized for the longest sentences, so mostly never written


class Allocator(Protocol):
    """The part of a set of kernels that makes buffers."""

    def zeros(self, kind: BufferKind, *shape: int) -> Array: ...

    def upload(self, values: np.ndarray) -> Array: ...
