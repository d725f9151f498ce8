"""The CPU kernels in C++. Each method lays out the arguments of the struct of the same name in the headers here."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from aan_plugin.engine.kernels import int8
from aan_plugin.engine.kernels.contract import NORM_EPSILON, Embedding, Holds, Kernels, Norm, Shortlists
from aan_plugin.engine.kernels.native.loader import Argument, Core, Machine
from aan_plugin.engine.memory import HUGE_PAGE, aligned_zeros, mapped_zeros
from aan_plugin.engine.search_state import RowIndex, SearchState
from aan_plugin.engine.spec import ACTIVATIONS

_ROW_HEADER = 64  # kHeader in packing.h

Call = tuple[str, tuple[Argument, ...]]


class Packed(NamedTuple):
    data: ndarray
    outputs: int
    inputs: int
    int8: bool
    input_factors: ndarray | None

    @property
    def fields(self) -> tuple[Argument, ...]:
        return self.data, self.outputs, self.inputs, self.int8


class NativeKernels(Kernels[Packed]):
    """fp32 or int8 products on AVX2 or AVX-512 VNNI. In int8, stored keys and values are bf16."""

    def __init__(self, precision: str, threads: int, core: Core, instruction_set: str | None = None) -> None:
        self.precision, self.threads, self.batch_rows = precision, threads, 256
        self.instruction_set = instruction_set or core.instruction_sets[-1]
        self.encoder_tokens = 256 * self.threads
        self._machine = Machine(core, self.instruction_set, self.threads)
        self._panel = 32 if self.instruction_set == "avx512" else 16
        self._recording: list[Call] | None = None
        self._quantised = self._arena = self._unpacked = np.zeros(0, np.uint8)
        self._unpacked_from: Packed | None = None

    def describe(self) -> str:
        name = "AVX-512 VNNI" if self.instruction_set == "avx512" else "AVX2"
        return f"native kernels ({name}), {self.precision}, {self.threads} thread{'s' * (self.threads > 1)}"

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        self._recording = None  # a fork may have left another thread's
        yield

    def zeros(self, holds: Holds, *shape: int) -> ndarray:
        if holds is Holds.KEYS_AND_VALUES and self.precision == "int8":
            return aligned_zeros(shape, np.uint16)  # bf16
        return aligned_zeros(shape, np.int32 if holds is Holds.INT32 else np.float32)

    def upload(self, values: ndarray) -> ndarray:
        return np.ascontiguousarray(values)

    def download(self, buffer: ndarray) -> ndarray:
        return buffer

    def record(self, work: Callable[[], None], most_repeats: int = 1) -> Callable[[], None]:
        calls: list[Call] = []
        self._recording = calls
        try:
            work()
        finally:
            self._recording = None
        machine, program = self._machine, b"".join([self._machine.encode(*call) for call in calls])
        # The program holds bare addresses, so the tensors behind them must live as long as it does.
        alive = {id(owner): owner for _, arguments in calls for owner in map(_owner, arguments)}
        return lambda _=alive: machine.run(program, most_repeats)  # type: ignore[misc]

    def run(self, work: Callable[[], None]) -> None:
        self.record(work)()

    def _call(self, name: str, *arguments: Argument) -> None:
        if self._recording is None:
            self._machine.run(self._machine.encode(name, arguments))
        else:
            self._recording.append((name, arguments))

    def _lines(self, inputs: int) -> int:
        """The number of 4-byte words that one output takes."""
        return (int8.padded_width(inputs) // 4 if self.precision == "int8" else inputs) + 3

    def _bytes(self, outputs: int, inputs: int) -> int:
        return -(-outputs // self._panel) * self._panel * self._lines(inputs) * 4

    def pack(self, weight: ndarray, bias: ndarray | None) -> Packed:
        size = self._bytes(*weight.shape)
        if size > len(self._arena):
            self._arena = mapped_zeros(max(size, 8 * HUGE_PAGE), huge_pages=True)
        data, self._arena = self._arena[:size], self._arena[size:]
        weight, bias = self.upload(weight), None if bias is None else self.upload(bias)
        input_factors = weight_factors = None
        if self.precision == "int8":
            input_factors, weight_factors = int8.channel_factors(weight)
        packed = Packed(data, len(weight), weight.shape[1], self.precision == "int8", input_factors)
        self._call("pack", *packed.fields, weight, bias, weight_factors)
        return packed

    def pack_embedding(self, table: ndarray) -> Embedding:
        return Embedding(self.upload(table))

    def _operand(self, x: ndarray, matrix: Packed) -> tuple[ndarray, int]:
        """The left side of a product, and its stride in bytes."""
        if self.precision != "int8":
            return x, x.strides[0]
        rows, inputs = x.shape
        stride = (_ROW_HEADER + int8.padded_width(inputs)) | 64  # an odd number of cache lines spreads the rows
        if rows * stride > len(self._quantised):
            self._quantised = aligned_zeros((2 * rows * stride,), np.uint8)
        self._call("quantise", rows, self._quantised, stride, *_rows(x), matrix.input_factors, inputs)
        return self._quantised, stride

    def linear(self, out: ndarray, x: ndarray, matrix: Packed, activation: str) -> None:
        operand = self._operand(x, matrix)
        self._call("linear", *_rows(out), *operand, out.shape[0], *matrix.fields, ACTIVATIONS.index(activation))

    def embed(
        self, x: ndarray, embedding: Embedding, scale: float, offsets: ndarray, tokens: ndarray, positions: ndarray
    ) -> None:
        self._call(
            "embed", x.shape[0], *_rows(x, embedding.table, offsets), tokens, positions, x.shape[1], float(scale)
        )

    def add_norm(
        self, y: ndarray, x: ndarray, h: ndarray | None, gated: ndarray | None, norm: Norm | None, post: bool
    ) -> None:
        affine = norm or (None, None)
        self._call("add_norm", x.shape[0], *_rows(y, x, h, gated), *affine, x.shape[1], post, NORM_EPSILON)

    def recur(
        self,
        out: ndarray,
        value: ndarray,
        forget: ndarray | None,
        rates: ndarray | None,
        state: ndarray,
        rows: RowIndex,
    ) -> None:
        self._call("recur", out.shape[0], *_rows(out, value, forget, rates, state), *rows, out.shape[1])

    def attend(
        self, out: ndarray, queries: ndarray, memory: ndarray, segments: ndarray, heads: int, longest: int
    ) -> None:
        sizes = segments.shape[0], heads, out.shape[1]
        self._call(f"attend_{_storage(memory)}", *_rows(out, queries, memory), segments, *sizes)

    def attend_cache(
        self, out: ndarray, qkv: ndarray, cache: ndarray, lineage: ndarray, rows: RowIndex, heads: int
    ) -> None:
        sizes = out.shape[0], heads, out.shape[1]
        self._call(f"attend_cache_{_storage(cache)}", *_rows(out, qkv, cache, lineage), *rows, *sizes)

    def store(self, memory: ndarray, destinations: ndarray, values: ndarray) -> None:
        rows, width = values.shape
        self._call(f"store_{_storage(memory)}", rows, *_rows(memory), destinations, *_rows(values), width)

    def log_probabilities(self, scores: ndarray, logits: ndarray, tokens: ndarray) -> None:
        shifted = logits - logits.max(1, keepdims=True)
        scores[:] = shifted[np.arange(len(tokens)), tokens] - np.log(np.exp(shifted).sum(1))

    def shortlists(self, output: Packed, slots: int, size: int) -> Shortlists:
        if self._unpacked_from is not output:
            self._unpacked = aligned_zeros((output.outputs, self._lines(output.inputs)), np.int32)
            self._call("unpack", *output.fields, self._unpacked)
            self._unpacked_from = output
        data = mapped_zeros(slots * self._bytes(size, output.inputs), huge_pages=True)
        selected = output._replace(data=data, outputs=size), self._unpacked
        return Shortlists(self.zeros(Holds.INT32, slots, size), selected)

    def select(self, lists: Shortlists, output: Packed, slots: ndarray, ids: ndarray) -> None:
        matrices, unpacked = lists.selected
        lists.ids[slots] = ids
        self._call("select", *matrices.fields, unpacked, slots, ids, len(slots))

    def candidates(
        self,
        scores: ndarray,
        tokens: ndarray,
        y: ndarray,
        output: Packed,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
    ) -> None:
        matrix = (*output.fields, None) if lists is None else (*lists.selected[0].fields, lists.ids)
        self._call("candidates", scores, tokens, *self._operand(y, output), len(y), *matrix, *_search(search), *rows)

    def locate(self, rows: RowIndex, segments: ndarray, search: SearchState) -> None:
        self._call("locate", *_search(search), *rows, segments, len(segments))

    def advance(self, search: SearchState, scores: ndarray, tokens: ndarray) -> None:
        self._call("advance", *_search(search), scores, tokens, len(scores) // search.beam)

    def backtrack(self, tokens: ndarray, sums: ndarray, search: SearchState, slots: ndarray) -> None:
        self._call("backtrack", *_search(search), tokens, sums, slots, len(slots), tokens.shape[2])


def _rows(*tensors: ndarray | None) -> list[Argument]:
    return [field for x in tensors for field in (x, 0 if x is None else x.strides[0] // x.itemsize)]


def _storage(tensor: ndarray) -> str:
    return "bf16" if tensor.dtype == np.uint16 else "fp32"


def _owner(argument: Argument) -> object:
    return argument.base if isinstance(argument, ndarray) and argument.base is not None else argument


def _search(b: SearchState) -> list[Argument]:
    options = b.options
    return [
        *(b.status, b.tokens, b.parents, b.scores, b.lineage, b.kept_at, b.kept_scores, b.penalties, b.active),
        *(b.shape.source, b.shape.positions, b.beam, options.window, options.min_len, options.no_repeat_ngram_size),
        *(options.rule == "paper", float(options.unkpen), float(options.temperature)),
    ]
