"""The CPU kernels in C++. Each method lays out the arguments of the struct of the same name in the headers here."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aan_plugin.engine.kernels import int8
from aan_plugin.engine.kernels.native.loader import Argument, Core, Machine
from aan_plugin.engine.kernels.reference import NORM_EPSILON, Norm, Shortlists, TorchKernels
from aan_plugin.engine.memory import HUGE_PAGE, mapped_zeros
from aan_plugin.engine.search_state import RowIndex, SearchState
from aan_plugin.engine.spec import ACTIVATIONS

_STEPS_PER_CALL = 16  # at most: Python sees Ctrl-C only between calls
_ROW_HEADER = 64  # kHeader in packing.h

Call = tuple[str, tuple[Argument, ...]]


class Packed(NamedTuple):
    data: Tensor
    outputs: int
    inputs: int
    int8: bool
    input_factors: Tensor | None

    @property
    def fields(self) -> tuple[Argument, ...]:
        return self.data, self.outputs, self.inputs, self.int8


class NativeKernels(TorchKernels):
    """fp32 or int8 products on AVX2 or AVX-512 VNNI. In int8, stored keys and values are bf16."""

    def __init__(self, precision: str, threads: int | None, core: Core, instruction_set: str | None = None) -> None:
        super().__init__(torch.device("cpu"), precision, threads)
        self.instruction_set = instruction_set or core.instruction_sets[-1]
        self.memory_dtype = torch.bfloat16 if precision == "int8" else torch.float32
        self.encoder_tokens = 256 * self.threads
        self._machine = Machine(core, self.instruction_set, self.threads)
        self._panel = 32 if self.instruction_set == "avx512" else 16
        self._recording: list[Call] | None = None
        self._quantised = self._arena = self._unpacked = torch.zeros(0, dtype=torch.uint8)
        self._unpacked_from: Packed | None = None

    def describe(self) -> str:
        name = "AVX-512 VNNI" if self.instruction_set == "avx512" else "AVX2"
        return f"native kernels ({name}), {self.precision}, {self.threads} thread{'s' * (self.threads > 1)}"

    def record(self, work: Callable[[], None], repeat: bool = False) -> Callable[[], None]:
        calls: list[Call] = []
        self._recording = calls
        try:
            work()
        finally:
            self._recording = None
        machine, program = self._machine, b"".join([self._machine.encode(*call) for call in calls])
        # The program holds bare addresses, so the tensors behind them must live as long as it does.
        alive = {x.untyped_storage() for _, arguments in calls for x in arguments if isinstance(x, Tensor)}
        return lambda _=alive: machine.run(program, _STEPS_PER_CALL if repeat else 1)  # type: ignore[misc]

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

    def pack(self, weight: Tensor, bias: Tensor | None) -> Packed:
        size = self._bytes(*weight.shape)
        if size > len(self._arena):
            self._arena = mapped_zeros(max(size, 8 * HUGE_PAGE), huge_pages=True)
        data, self._arena = self._arena[:size], self._arena[size:]
        weight = weight.to("cpu", torch.float32).contiguous()
        bias = None if bias is None else bias.to("cpu", torch.float32).contiguous()
        input_factors = weight_factors = None
        if self.precision == "int8":
            input_factors, weight_factors = map(torch.from_numpy, int8.channel_factors(weight.numpy()))
        packed = Packed(data, len(weight), weight.shape[1], self.precision == "int8", input_factors)
        self._call("pack", *packed.fields, weight, bias, weight_factors)
        return packed

    def _operand(self, x: Tensor, matrix: Packed) -> tuple[Tensor, int]:
        """The left side of a product, and its stride in bytes."""
        if self.precision != "int8":
            return x, 4 * x.stride(0)
        rows, inputs = x.shape
        stride = (_ROW_HEADER + int8.padded_width(inputs)) | 64  # an odd number of cache lines spreads the rows
        if rows * stride > len(self._quantised):
            self._quantised = torch.zeros(2 * rows * stride, dtype=torch.uint8)
        self._call("quantise", rows, self._quantised, stride, *_rows(x), matrix.input_factors, inputs)
        return self._quantised, stride

    def linear(self, out: Tensor, x: Tensor, matrix: Any, activation: str) -> None:
        operand = self._operand(x, matrix)
        self._call("linear", *_rows(out), *operand, out.shape[0], *matrix.fields, ACTIVATIONS.index(activation))

    def embed(self, x: Tensor, table: Tensor, scale: float, offsets: Tensor, tokens: Tensor, positions: Tensor) -> None:
        self._call("embed", x.shape[0], *_rows(x, table, offsets), tokens, positions, x.shape[1], float(scale))

    def add_norm(
        self, y: Tensor, x: Tensor, h: Tensor | None, gated: Tensor | None, norm: Norm | None, post: bool
    ) -> None:
        affine = norm or (None, None)
        self._call("add_norm", x.shape[0], *_rows(y, x, h, gated), *affine, x.shape[1], post, NORM_EPSILON)

    def recur(
        self, out: Tensor, value: Tensor, forget: Tensor | None, rates: Tensor | None, state: Tensor, rows: RowIndex
    ) -> None:
        self._call("recur", out.shape[0], *_rows(out, value, forget, rates, state), *rows, out.shape[1])

    def attend(self, out: Tensor, queries: Tensor, memory: Tensor, segments: Tensor, heads: int, longest: int) -> None:
        sizes = segments.shape[0], heads, out.shape[1]
        self._call(f"attend_{_storage(memory)}", *_rows(out, queries, memory), segments, *sizes)

    def attend_cache(
        self, out: Tensor, qkv: Tensor, cache: Tensor, lineage: Tensor, rows: RowIndex, heads: int
    ) -> None:
        sizes = out.shape[0], heads, out.shape[1]
        self._call(f"attend_cache_{_storage(cache)}", *_rows(out, qkv, cache, lineage), *rows, *sizes)

    def store(self, memory: Tensor, destinations: Tensor, values: Tensor) -> None:
        rows, width = values.shape
        self._call(f"store_{_storage(memory)}", rows, *_rows(memory), destinations, *_rows(values), width)

    def shortlists(self, matrix: Any, slots: int, size: int) -> Shortlists:
        if self._unpacked_from is not matrix:
            self._unpacked = torch.empty(matrix.outputs, self._lines(matrix.inputs), dtype=torch.int32)
            self._call("unpack", *matrix.fields, self._unpacked)
            self._unpacked_from = matrix
        selected = mapped_zeros(slots * self._bytes(size, matrix.inputs), huge_pages=True)
        return Shortlists((matrix, self._unpacked), torch.zeros(slots, size, dtype=torch.int32), selected)

    def select(self, lists: Shortlists, slots: Tensor, ids: Tensor) -> None:
        lists.ids.numpy()[slots.numpy()] = ids.numpy()  # torch would wake its own threads, which then spin
        self._call("select", *_selected(lists), lists.source[1], slots, ids, len(slots))

    def candidates(
        self,
        scores: Tensor,
        tokens: Tensor,
        y: Tensor,
        output: Any,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
    ) -> None:
        matrix = (*output.fields, None) if lists is None else (*_selected(lists), lists.ids)
        self._call("candidates", scores, tokens, *self._operand(y, output), len(y), *matrix, *_search(search), *rows)

    def locate(self, rows: RowIndex, segments: Tensor, search: SearchState) -> None:
        self._call("locate", *_search(search), *rows, segments, len(segments))

    def advance(self, search: SearchState, scores: Tensor, tokens: Tensor) -> None:
        self._call("advance", *_search(search), scores, tokens, len(scores) // search.beam)

    def backtrack(self, tokens: Tensor, sums: Tensor, search: SearchState, slots: Tensor) -> None:
        self._call("backtrack", *_search(search), tokens, sums, slots, len(slots), tokens.shape[2])


def _rows(*tensors: Tensor | None) -> list[Argument]:
    return [field for x in tensors for field in (x, 0 if x is None else x.stride(0))]


def _storage(tensor: Tensor) -> str:
    return "bf16" if tensor.dtype == torch.bfloat16 else "fp32"


def _selected(lists: Shortlists) -> tuple[Argument, ...]:
    return lists.source[0]._replace(data=lists.selected, outputs=lists.ids.shape[1]).fields


def _search(b: SearchState) -> list[Argument]:
    options = b.options
    return [
        *(b.status, b.tokens, b.parents, b.scores, b.lineage, b.kept_at, b.kept_scores, b.penalties, b.active),
        *(b.shape.source, b.shape.positions, b.beam, options.window, options.min_len, options.no_repeat_ngram_size),
        *(options.rule == "paper", float(options.unkpen), float(options.temperature)),
    ]
