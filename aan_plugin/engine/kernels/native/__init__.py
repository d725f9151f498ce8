"""The CPU kernels in C++. Each call fills, by name, the fields of a structure in the headers here."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from aan_plugin.engine.buffers import BufferKind
from aan_plugin.engine.kernels import int8
from aan_plugin.engine.kernels.contract import NO_NORM, Embedding, Kernels, Norm, PackedSelector, Shortlists
from aan_plugin.engine.kernels.native.layout import Arguments, Program
from aan_plugin.engine.kernels.native.loader import Core, Machine
from aan_plugin.engine.kernels.native.structures import (
    ByInputs,
    Int8Memory,
    Packed,
    bias_fields,
    candidate_fields,
    grid_fields,
    search_fields,
    storage_of,
)
from aan_plugin.engine.memory import Arena, aligned_zeros, mapped_zeros
from aan_plugin.engine.rounding import Grid, Int4Layer
from aan_plugin.engine.search_state import RowIndex, SearchState

STRIP = 128  # kStrip in sparse.h
BLOCK = 128  # Sampler::kBlock in sampling.h


class NativeKernels(Kernels[Packed]):
    """fp32 or int8 products on one of the core's instruction sets.

    In int8, embeddings are int8 too, and stored keys and values are bf16.
    """

    skips_spare_rows = True

    def __init__(self, precision: str, threads: int, core: Core, instruction_set: str | None = None) -> None:
        self.precision, self.threads, self.batch_rows = precision, threads, 256
        self.instruction_set = instruction_set or core.instruction_sets[-1]
        self.encoder_tokens, self.divisible_threads = 128 * threads, threads
        self._core = core
        self._machine = self._session_machine = Machine(core, self.instruction_set, threads)
        self._activations = core.activations
        self._recording: Program | None = None
        self._arena, self._int4_arena = Arena(), Arena()
        self._quantised = [np.zeros(0, np.uint8)] * 2
        self._logits = np.zeros(0, np.float32)
        self._unpacked: dict[int, tuple[Packed, Arguments]] = {}

    def describe(self) -> str:
        threads = "1 thread" if self.threads == 1 else f"{self.threads} threads"
        return f"native kernels ({self._machine.title}), {self.precision}, {threads}"

    # Running

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        self._recording = None  # a fork may have left another thread's
        outside, self._machine = self._machine, self._session_machine
        try:
            yield
        finally:
            self._machine = outside

    def lane(self, count: int) -> "NativeKernels":
        lane = copy.copy(self)
        lane._session_machine = Machine(self._core, self.instruction_set, self.threads // count)
        lane.encoder_tokens = self.encoder_tokens // count
        lane._quantised, lane._logits = [np.zeros(0, np.uint8)] * 2, np.zeros(0, np.float32)
        return lane

    def bucket(self, size: int) -> int:
        return 1 << (size - 1).bit_length()

    def use_rows_of(self, segments: ndarray) -> None:
        self._call("use_rows", segments=segments, count=len(segments))

    def record(self, work: Callable[[], None], most_repeats: int = 1) -> Callable[[], None]:
        program = Program()
        self._recording = program
        try:
            work()
        finally:
            self._recording = None
        return lambda: self._machine.run(program, most_repeats)

    def run(self, work: Callable[[], None]) -> None:
        self.record(work)()

    def _call(self, kernel: str, /, **arguments: Any) -> None:
        if self._recording is None:
            self._call_now(kernel, **arguments)
        else:
            self._machine.encode(kernel, arguments, self._recording)

    def _call_now(self, kernel: str, /, **arguments: Any) -> None:
        program = Program()
        self._machine.encode(kernel, arguments, program)
        self._machine.run(program)

    # Buffers and weights

    def zeros(self, kind: BufferKind, *shape: int) -> ndarray:
        if kind is BufferKind.KEYS_AND_VALUES and self.precision == "int8":
            return aligned_zeros(shape, np.uint16)  # bf16
        return aligned_zeros(shape, np.int32 if kind is BufferKind.INT32 else np.float32)

    def upload(self, values: ndarray) -> ndarray:
        return np.ascontiguousarray(values)

    def download(self, buffer: ndarray) -> ndarray:
        return buffer

    def pack(self, weight: ndarray, bias: ndarray | None) -> Packed:
        weight, bias = self.upload(weight), None if bias is None else self.upload(bias)
        (outputs, inputs), is_int8 = weight.shape, self.precision == "int8"
        input_factors = weight_factors = None
        if is_int8:
            # The factors depend only on the columns' sizes, so one row of those stands for the weight.
            input_factors, weight_factors = int8.channel_factors(self._column_sizes(weight)[None])
        data = self._arena.take(self._machine.packed_bytes(outputs, inputs, is_int8))
        packed = Packed(data, outputs, inputs, is_int8, input_factors)
        self._call("pack", matrix=packed.fields, weight=weight, bias=bias, factors=weight_factors)
        return packed

    def pack_after_relu(self, weight: ndarray, bias: ndarray) -> Packed:
        packed = self.pack(weight, bias)
        if not packed.int8:
            return packed
        padding = 0, -packed.outputs % STRIP
        table, input_scales, output_scales = self.pack_embedding(weight.T)  # it is rounded as an embedding is
        strips = np.pad(table, ((0, 0), padding)).reshape(packed.inputs, -1, STRIP).swapaxes(0, 1)
        levels = self._arena.take(strips.size).view(np.int8).reshape(strips.shape)
        levels[:] = strips
        assert input_scales is not None and output_scales is not None
        by_inputs = ByInputs(levels, input_scales, np.pad(output_scales, padding), np.pad(bias, padding))
        return packed._replace(by_inputs=by_inputs)

    def with_int4(self, matrix: Packed, layer: Int4Layer) -> Packed:
        """A matrix whose zeros are skipped is hardly read, so it stays as it is."""
        if not matrix.int8 or matrix.by_inputs is not None:
            return matrix
        size = self._machine.packed_bytes(matrix.outputs, matrix.inputs, True, is_int4=True)
        twin = matrix._replace(data=self._int4_arena.take(size), input_factors=layer.factors, is_int4=True)
        self._call("pack_int4", matrix=twin.fields, levels=layer.levels(), steps=layer.steps, bias=layer.bias)
        return matrix._replace(int4_twin=twin)

    def as_int4(self, matrix: Packed) -> Packed:
        return matrix.int4_twin or matrix

    def keys_and_values(self, rows: int, width: int, grid: Grid | None) -> ndarray:
        if grid is None or self.precision != "int8":
            return self.zeros(BufferKind.KEYS_AND_VALUES, rows, width)
        memory = aligned_zeros((rows, width), np.int8).view(Int8Memory)
        memory.grid = np.stack([grid.centres, grid.steps, 1 / grid.steps])
        return memory

    def pack_embedding(self, table: ndarray) -> Embedding:
        table = self.upload(table)
        if self.precision != "int8":
            return Embedding(table)
        rows, dim = table.shape
        channel_scales = np.maximum(self._column_sizes(table), np.float32(1e-30))
        levels, token_scales = aligned_zeros(table.shape, np.int8), np.zeros(rows, np.float32)
        self._call(
            "quantise_table",
            rows=rows,
            levels=levels,
            token_scales=token_scales,
            channel_scales=channel_scales,
            table=table,
            dim=dim,
        )
        return Embedding(levels, token_scales, channel_scales)

    def shortlists(self, output: Packed, slots: int, size: int) -> Shortlists:
        """Weights are gathered as they are used."""
        return Shortlists(self.zeros(BufferKind.INT32, slots, size), None)

    def _by_outputs(self, output: Packed) -> Arguments:
        """The output matrix with each output's weights together. It is made on first use, and never recorded."""
        if id(output) not in self._unpacked:  # two lanes may both make it, and one copy is kept
            data = mapped_zeros(len(output.data), huge_pages=True)
            unpacked = {"matrix": output._replace(data=data).fields}
            self._call_now("unpack", matrix=output.fields, unpacked=unpacked)
            self._unpacked.setdefault(id(output), (output, unpacked))
        return self._unpacked[id(output)][1]

    def _column_sizes(self, weight: ndarray) -> ndarray:
        outputs, inputs = weight.shape
        sizes = np.zeros(inputs, np.float32)
        self._call("column_sizes", sizes=sizes, weight=weight, outputs=outputs, inputs=inputs)
        return sizes

    # The network

    def embed(
        self,
        x: ndarray,
        embedding: Embedding,
        scale: float,
        position_embeddings: ndarray,
        tokens: ndarray,
        positions: ndarray,
    ) -> None:
        rows, dim = x.shape
        self._call(
            "embed_fp32" if embedding.token_scales is None else "embed_int8",
            rows=rows,
            x=x,
            table=embedding.table,
            token_scales=embedding.token_scales,
            channel_scales=embedding.channel_scales,
            position_embeddings=position_embeddings,
            tokens=tokens,
            positions=positions,
            dim=dim,
            scale=scale,
        )

    def linear(self, out: ndarray, x: ndarray, matrix: Packed, activation: str) -> None:
        operand, code = self._operand(x, matrix), self._activations[activation]
        product = {"out": out, "x": operand, "rows": len(out), "matrix": matrix.fields, "activation": code}
        if matrix.by_inputs is None:
            self._call("linear", **product)
        else:
            self._call("sparse_linear", dense=product, matrix=matrix.by_inputs._asdict())

    def _operand(self, x: ndarray, matrix: Packed, buffer: int = 0) -> ndarray:
        """The left side of a product. All int8 products share two buffers for it, and nearly all use the first."""
        if not matrix.int8:
            return x
        rows, inputs = x.shape
        row_bytes = self._machine.quantised_row_bytes(inputs)
        if rows * row_bytes > len(self._quantised[buffer]):
            self._quantised[buffer] = aligned_zeros((2 * rows * row_bytes,), np.uint8)
        out = self._quantised[buffer][: rows * row_bytes].reshape(rows, row_bytes)
        quantising = {"rows": rows, "out": out, "x": x, "factors": matrix.input_factors, "inputs": inputs}
        if matrix.by_inputs is None:
            self._call("quantise", **quantising)
        else:
            self._call("sparsify", rows=rows, dense=quantising, input_scales=matrix.by_inputs.input_scales)
        return out

    def gate(self, halves: ndarray, activation: str) -> None:
        (rows, width), code = halves.shape, self._activations[activation]
        self._call("gate", rows=rows, halves=halves, dim=width // 2, activation=code)

    def add_norm(
        self, y: ndarray, x: ndarray, h: ndarray | None, gated: ndarray | None, norm: Norm | None, post: bool
    ) -> None:
        (rows, dim), (weight, bias, epsilon, centred) = x.shape, norm or NO_NORM
        self._call(
            "add_norm",
            rows=rows,
            y=y,
            x=x,
            h=h,
            gated=gated,
            weight=weight,
            bias=bias,
            dim=dim,
            post=post,
            centred=centred,
            epsilon=epsilon,
        )

    def recur(
        self,
        out: ndarray,
        value: ndarray,
        forget: ndarray | None,
        rates: ndarray | None,
        state: ndarray,
        rows: RowIndex,
    ) -> None:
        self._call(
            "recur",
            rows=len(out),
            out=out,
            value=value,
            forget=forget,
            rates=rates,
            state=state,
            row_index=rows._asdict(),
            dim=out.shape[1],
        )

    def gated_recur(self, out: ndarray, parts: ndarray, lags: ndarray, state: ndarray, rows: RowIndex) -> None:
        (count, dim), index = out.shape, rows._asdict()
        self._call("gated_recur", rows=count, out=out, parts=parts, lags=lags, state=state, row_index=index, dim=dim)

    def attend(
        self,
        out: ndarray,
        queries: ndarray,
        memory: ndarray,
        segments: ndarray,
        heads: int,
        longest: int,
        bias: ndarray | None,
    ) -> None:
        self._call(
            f"attend_{storage_of(memory)}",
            out=out,
            queries=queries,
            memory=memory,
            grid=grid_fields(memory),
            segments=segments,
            bias=bias_fields(bias),
            count=len(segments),
            heads=heads,
            dim=out.shape[1],
        )

    def attend_cache(
        self,
        out: ndarray,
        qkv: ndarray,
        cache: ndarray,
        lineage: ndarray,
        rows: RowIndex,
        heads: int,
        bias: ndarray | None,
    ) -> None:
        self._call(
            f"attend_cache_{storage_of(cache)}",
            out=out,
            qkv=qkv,
            cache=cache,
            grid=grid_fields(cache),
            lineage=lineage,
            bias=bias_fields(bias),
            row_index=rows._asdict(),
            rows=len(out),
            heads=heads,
            dim=out.shape[1],
        )

    def store(self, memory: ndarray, destinations: ndarray, values: ndarray) -> None:
        kernel, (rows, width) = f"store_{storage_of(memory)}", values.shape
        kept = {"memory": memory, "grid": grid_fields(memory)}
        self._call(kernel, rows=rows, **kept, destinations=destinations, values=values, width=width)

    def log_probabilities(self, scores: ndarray, logits: ndarray, tokens: ndarray) -> None:
        rows, width = logits.shape
        self._call("log_probabilities", rows=rows, scores=scores, logits=logits, tokens=tokens, width=width)

    # The search

    def select(self, lists: Shortlists, output: Packed, slots: ndarray, ids: ndarray) -> None:
        lists.ids[slots] = ids

    def locate(self, rows: RowIndex, segments: ndarray, search: SearchState) -> None:
        sizes = {"width": len(segments), "room": len(rows.slot), "idle": search.idle}
        self._call("locate", search=search_fields(search), row_index=rows._asdict(), segments=segments, **sizes)

    def candidates(
        self,
        scores: ndarray,
        tokens: ndarray,
        y: ndarray,
        output: Packed,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
        segments: ndarray,
    ) -> None:
        out, x = candidate_fields(scores, tokens, search, rows, segments), self._operand(y, output)
        if lists is None:
            self._call("candidates", out=out, x=x, matrix=output.fields)
        else:
            ids = lists.ids
            self._call("listed_candidates", out=out, x=x, output=self._by_outputs(output), ids=ids, size=ids.shape[1])

    def selected_candidates(
        self,
        scores: ndarray,
        tokens: ndarray,
        y: ndarray,
        output: Packed,
        low: ndarray,
        selector: PackedSelector,
        search: SearchState,
        rows: RowIndex,
        segments: ndarray,
    ) -> None:
        self._call(
            "selected_candidates",
            out=candidate_fields(scores, tokens, search, rows, segments),
            x=self._operand(y, output, buffer=1),
            low=self._operand(low, selector.up),
            output=self._by_outputs(output),
            up=selector.up.fields,
            most=selector.most,
            margin=selector.margin,
        )

    def sampled_candidates(
        self,
        scores: ndarray,
        tokens: ndarray,
        y: ndarray,
        output: Packed,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
        segments: ndarray,
    ) -> None:
        out, columns = candidate_fields(scores, tokens, search, rows, segments), output.outputs
        if lists is None:
            ids, logits = None, self._room_for_logits(len(y), columns)
            self.linear(logits[:, :columns], y, output, "linear")
        else:
            ids, columns = lists.ids, lists.ids.shape[1]
            x, logits = self._operand(y, output), self._room_for_logits(len(y), columns)
            listed = {"out": out, "x": x, "output": self._by_outputs(output), "ids": ids, "size": columns}
            self._call("listed_logits", listed=listed, logits=logits)
        cut = {"topk": min(search.options.sampling_topk or 0, columns), "topp": search.options.sampling_topp or 1}
        self._call("draw", out=out, logits=logits, ids=ids, uniforms=search.uniforms, columns=columns, **cut)

    def _room_for_logits(self, rows: int, columns: int) -> ndarray:
        """All steps share it. A row is whole blocks, and a cache line that spreads the rows over the sets."""
        stride = columns + -columns % BLOCK + 16
        if rows * stride > len(self._logits):
            self._logits = aligned_zeros((2 * rows * stride,), np.float32)
        return self._logits[: rows * stride].reshape(rows, stride)

    def advance(self, search: SearchState, scores: ndarray, tokens: ndarray, segments: ndarray) -> None:
        width = len(segments)
        self._call(
            "advance", search=search_fields(search), scores=scores, tokens=tokens, segments=segments, width=width
        )

    def backtrack(self, tokens: ndarray, sums: ndarray, search: SearchState, slots: ndarray) -> None:
        count, length = len(slots), tokens.shape[2]
        self._call(
            "backtrack", search=search_fields(search), tokens=tokens, sums=sums, slots=slots, count=count, length=length
        )
