"""What the network and the scheduler ask of a set of kernels. The torch, native and Triton sets are peers under it.

A kernel writes into its first arguments. Activations are rows x channels, and may be column slices of a wider buffer.
"""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from aan_plugin.engine.buffers import Array, BufferKind
from aan_plugin.engine.rounding import Grid, Int4Layer
from aan_plugin.engine.search_state import RowIndex, SearchState


class PackedMatrix(Protocol):
    """A linear layer in whatever layout its kernels multiply fastest."""

    @property
    def outputs(self) -> int: ...


Matrix = TypeVar("Matrix", bound=PackedMatrix)


class Norm(NamedTuple):
    """A layer norm. One that is not ``centred`` leaves the mean in, and is an RMS norm."""

    weight: Array
    bias: Array
    epsilon: float
    centred: bool


NO_NORM = Norm(None, None, 0.0, False)


class Embedding(NamedTuple):
    """Token x channel. With fp32 scales, ``table`` is int8, and an entry is its product with both of its scales."""

    table: Array
    token_scales: Array | None = None
    channel_scales: Array | None = None


class Shortlists(NamedTuple):
    """``ids`` is slot x size. ``selected`` is the kernels' own: those rows of the output matrix, for each slot."""

    ids: Array
    selected: Any


class PackedSelector(NamedTuple):
    """A ``Selector`` (see selector.py) as two linear layers."""

    down: Any
    up: Any
    most: int
    margin: float


class Kernels(ABC, Generic[Matrix]):
    """
    Attributes:
        precision: "fp32", "fp16", "bf16" or "int8".
        batch_rows: the default number of hypotheses in flight.
        encoder_tokens: the most tokens in one encoder pass.
        skips_spare_rows: whether the rows that pad a recorded pass cost nothing. See ``locate`` and ``use_rows_of``.
        has_lazy_buffers: whether room for keys and values costs no memory until it is written.
        divisible_threads: how many threads ``lane`` can share out.
    """

    precision: str
    batch_rows: int
    encoder_tokens: int
    skips_spare_rows = False
    has_lazy_buffers = True
    divisible_threads = 1

    @abstractmethod
    def describe(self) -> str:
        """For the log: which kernels, in what precision, on what."""

    # Running

    def session(self) -> contextlib.AbstractContextManager[None]:
        """Surrounds all use of the kernels. Only one thread is in a session at a time."""
        return contextlib.nullcontext()

    def lane(self, count: int) -> "Kernels[Matrix]":
        """Kernels for one of ``count`` lanes, whose sessions may overlap. They take the same packed weights.

        Within its own session a lane has its share of the threads, and within this one's it has them all.
        """
        raise NotImplementedError

    def bucket(self, size: int) -> int:
        """The size to which a recorded pass is padded."""
        return size

    @abstractmethod
    def record(self, work: Callable[[], None], most_repeats: int = 1) -> Callable[[], None]:
        """Return what redoes the kernel calls of ``work``, which may be tried once now.

        One call redoes them at least once, and at most ``most_repeats`` times.
        """

    @abstractmethod
    def run(self, work: Callable[[], None]) -> None:
        """Make the kernel calls of ``work`` once."""

    def use_rows_of(self, segments: Array) -> None:
        """A hint for the rest of a recorded pass: rows after the last segment's queries are padding."""

    def release_memory(self) -> None:
        """Give the system what dropped buffers and recordings held. It is called before each new workspace."""

    def free_memory(self) -> float:
        """The bytes that a new workspace could take. Lazy buffers have no such bound."""
        return math.inf

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError)

    # Buffers and weights

    @abstractmethod
    def zeros(self, kind: BufferKind, *shape: int) -> Array: ...

    @abstractmethod
    def upload(self, values: np.ndarray) -> Array:
        """A contiguous buffer with the same values and dtype. It may share their memory."""

    @abstractmethod
    def download(self, buffer: Array) -> np.ndarray:
        """An int32 or fp32 buffer's values. They may share its memory."""

    @abstractmethod
    def pack(self, weight: np.ndarray, bias: np.ndarray | None) -> Matrix:
        """``weight`` is outputs x inputs. Both are fp32."""

    def pack_after_relu(self, weight: np.ndarray, bias: np.ndarray) -> Matrix:
        """For a layer with no activation of its own, whose inputs may be mostly zeros."""
        return self.pack(weight, bias)

    def with_int4(self, matrix: Matrix, layer: Int4Layer) -> Matrix:
        """The same matrix, with ``layer`` for ``as_int4`` to give, if these kernels have such a form."""
        return matrix

    def as_int4(self, matrix: Matrix) -> Matrix:
        return matrix

    def keys_and_values(self, rows: int, width: int, grid: Grid | None) -> Array:
        """Zeros of that kind. Kernels that can will store them in int8, on the grid."""
        return self.zeros(BufferKind.KEYS_AND_VALUES, rows, width)

    @abstractmethod
    def pack_embedding(self, table: np.ndarray) -> Embedding:
        """``table`` is fp32."""

    @abstractmethod
    def shortlists(self, output: Matrix, slots: int, size: int) -> Shortlists:
        """Room for a shortlist in each slot."""

    # The network

    @abstractmethod
    def embed(
        self, x: Array, embedding: Embedding, scale: float, position_embeddings: Array, tokens: Array, positions: Array
    ) -> None:
        """``x = embedding[tokens] * scale + position_embeddings[positions]``"""

    @abstractmethod
    def linear(self, out: Array, x: Array, matrix: Matrix, activation: str) -> None:
        """``out = activation(x W^T + b)``"""

    @abstractmethod
    def gate(self, halves: Array, activation: str) -> None:
        """``left = activation(left) * right``, for the two halves of each row."""

    @abstractmethod
    def add_norm(self, y: Array, x: Array, h: Array | None, gated: Array | None, norm: Norm | None, post: bool) -> None:
        """``x += h``, then ``y = norm(x)``, and if ``post`` also ``x = y``.

        With ``gated`` (rows x 2d), ``h`` holds the gates' logits, and the sum of the two gated halves is added instead.
        """

    @abstractmethod
    def recur(
        self, out: Array, value: Array, forget: Array | None, rates: Array | None, state: Array, rows: RowIndex
    ) -> None:
        """Move each row's state towards ``value``.

        A mean moves by ``rates[position]`` and puts out the state. The SSRU moves by ``1 - sigmoid(forget)`` and puts
        out its ReLU.
        """

    @abstractmethod
    def gated_recur(self, out: Array, parts: Array, lags: Array, state: Array, rows: RowIndex) -> None:
        """A row of ``parts`` is forget, value and gate. Move as the SSRU does; ``out = read * 2 sigmoid(gate)``.

        What a channel reads is its share in ``lags`` of the way from the new state back to the old.
        """

    @abstractmethod
    def attend(
        self, out: Array, queries: Array, memory: Array, segments: Array, heads: int, longest: int, bias: Array | None
    ) -> None:
        """Attention within segments: (first query row, queries, first row of ``memory``, keys).

        A row of ``memory`` is a key and then a value. No segment has more than ``longest`` queries; they come scaled.
        ``bias`` is heads x (2D + 1). It is added to a score by ``key - query`` in the segment, clamped to D each way.
        """

    @abstractmethod
    def attend_cache(
        self, out: Array, qkv: Array, cache: Array, lineage: Array, rows: RowIndex, heads: int, bias: Array | None
    ) -> None:
        """Store each row's key and value in its newest cell, and attend to all its cells. ``bias`` is as above."""

    @abstractmethod
    def store(self, memory: Array, destinations: Array, values: Array) -> None:
        """``memory[destinations] = values``"""

    @abstractmethod
    def log_probabilities(self, scores: Array, logits: Array, tokens: Array) -> None:
        """``scores[i] = log_softmax(logits[i])[tokens[i]]``. It is never recorded."""

    # The search

    @abstractmethod
    def select(self, lists: Shortlists, output: Matrix, slots: Array, ids: Array) -> None:
        """Give each of these slots its shortlist. It is never recorded."""

    @abstractmethod
    def locate(self, rows: RowIndex, segments: Array, search: SearchState) -> None:
        """Fill in the rows and cross-attention segments of the active slots, and extend their lineage.

        A slot that is done gets no rows. Nor does one whose rows do not fit, nor any after it: they sit this step out.
        """

    @abstractmethod
    def candidates(
        self,
        scores: Array,
        tokens: Array,
        y: Array,
        output: Matrix,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
        segments: Array,
    ) -> None:
        """Each row's likeliest ordinary tokens, best first, and then EOS and UNK, with their log-probabilities.

        PAD and what n-gram blocking bans are left out, or have the score -inf. A token that the prefix forces takes
        the place of UNK, and is never banned.
        """

    @abstractmethod
    def selected_candidates(
        self,
        scores: Array,
        tokens: Array,
        y: Array,
        output: Matrix,
        low: Array,
        selector: PackedSelector,
        search: SearchState,
        rows: RowIndex,
        segments: Array,
    ) -> None:
        """As ``candidates``, among the pieces that the selector picks. ``low`` is ``y`` after ``selector.down``.

        The search blocks no n-grams.
        """

    @abstractmethod
    def sampled_candidates(
        self,
        scores: Array,
        tokens: Array,
        y: Array,
        output: Matrix,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
        segments: Array,
    ) -> None:
        """As ``candidates``, but only one has a finite score: EOS in its place, or another in the last.

        Unless the prefix or the length limit decides, it is drawn. Of the columns that the options keep, it is the
        first at which the running probability passes the share ``search.uniforms`` of their whole.
        """

    @abstractmethod
    def advance(self, search: SearchState, scores: Array, tokens: Array, segments: Array) -> None:
        """One step of beam search in each active slot that has rows."""

    @abstractmethod
    def backtrack(self, tokens: Array, sums: Array, search: SearchState, slots: Array) -> None:
        """Write out the tokens and running scores (slots x beam x length) of these slots' finished hypotheses."""
