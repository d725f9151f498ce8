"""The CUDA kernels: cuBLAS for the products, Triton for all between them, and a CUDA graph around each pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from aan_plugin.engine.kernels.cuda import bookkeeping, candidates, layers
from aan_plugin.engine.kernels.reference import NORM_EPSILON, Norm, Shortlists, TorchKernels
from aan_plugin.engine.search_state import RowIndex, SearchState

_STEPS_PER_SYNC = 4  # the host looks for finished sentences this often; until then they idle in their slots
_CHUNK, _CHUNKS_TOGETHER = 128, 16
_SMALLEST_DOT = 16


class TritonKernels(TorchKernels):
    """On a CPU device, which only Triton's interpreter accepts, everything but the graphs runs the same."""

    _stream: Any = None

    def describe(self) -> str:
        return f"Triton kernels in CUDA graphs, {self.precision}, {self.device}"

    def bucket(self, size: int) -> int:
        """Powers of two, and above 64 the sizes halfway between them too: few graphs, and little padding."""
        power = next_power_of_2(size)
        return power * 3 // 4 if power > 64 and size <= power * 3 // 4 else power

    def record(self, work: Callable[[], None], repeat: bool = False) -> Callable[[], None]:
        once = self._capture(work)

        def replay() -> None:
            for _ in range(_STEPS_PER_SYNC if repeat else 1):
                once()

        return replay

    def _capture(self, work: Callable[[], None]) -> Callable[[], None]:
        if self.device.type != "cuda":
            work()
            return work
        stream = self._stream = self._stream or torch.cuda.Stream(self.device)
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()  # compiling kernels and setting cuBLAS up cannot happen during a capture
            stream.synchronize()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(stream)
        return graph.replay

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any) -> None:
        kernel[grid](*arguments)

    def linear(self, out: Tensor, x: Tensor, matrix: Any, activation: str) -> None:
        if activation == "relu":
            torch._addmm_activation(matrix.bias, x, matrix.weight.T, out=out)
        else:
            super().linear(out, x, matrix, activation)

    def embed(self, x: Tensor, table: Tensor, scale: float, offsets: Tensor, tokens: Tensor, positions: Tensor) -> None:
        self.launch(layers.embed, (len(x),), x, table, offsets, tokens, positions, float(scale), *_padded(x.shape[1]))

    def add_norm(
        self, y: Tensor, x: Tensor, h: Tensor | None, gated: Tensor | None, norm: Norm | None, post: bool
    ) -> None:
        tensors = y, y.stride(0), x, h, 0 if h is None else h.stride(0), gated, *(norm or (None, None))
        self.launch(layers.add_norm, (len(x),), *tensors, post, NORM_EPSILON, *_padded(x.shape[1]))

    def recur(
        self, out: Tensor, value: Tensor, forget: Tensor | None, rates: Tensor | None, state: Tensor, rows: RowIndex
    ) -> None:
        tensors = out, out.stride(0), value, forget, value.stride(0), rates, state, rows.position, rows.read, rows.write
        self.launch(layers.recur, (len(out),), *tensors, *_padded(out.shape[1]))

    def attend(self, out: Tensor, queries: Tensor, memory: Tensor, segments: Tensor, heads: int, longest: int) -> None:
        dim, block = out.shape[1], _SMALLEST_DOT if longest <= 2 * _SMALLEST_DOT else 2 * _SMALLEST_DOT
        tensors = out, queries, queries.stride(0), memory, memory.stride(0), segments
        sizes = dim, *_padded(dim // heads, _SMALLEST_DOT), block, 32
        self.launch(layers.attend, (len(segments), heads, cdiv(longest, block)), *tensors, *sizes)

    def attend_cache(
        self, out: Tensor, qkv: Tensor, cache: Tensor, lineage: Tensor, rows: RowIndex, heads: int
    ) -> None:
        tensors, dim = (out, qkv, cache, lineage, lineage.stride(0), rows.position, rows.write), out.shape[1]
        self.launch(layers.attend_cache, (len(out), heads), *tensors, dim, *_padded(dim // heads), 32)

    def store(self, memory: Tensor, destinations: Tensor, values: Tensor) -> None:
        self.launch(layers.store, (len(values),), memory, destinations, values, *_padded(values.shape[1]))

    def shortlists(self, matrix: Any, slots: int, size: int) -> Shortlists:
        """RowIndex are gathered as they are used: the whole matrix fits in the cache, and a copy per slot does not."""
        return Shortlists(matrix, torch.zeros(slots, size, dtype=torch.int32, device=self.device), matrix.weight)

    def select(self, lists: Shortlists, slots: Tensor, ids: Tensor) -> None:
        lists.ids[slots] = ids

    def logits(self, y: Tensor, output: Any, lists: Shortlists | None, search: SearchState) -> Tensor:
        if lists is None:
            return super().logits(y, output, None, search)
        columns = lists.ids.shape[1]
        logits, grid = y.new_empty(len(y), columns), (len(y) // search.beam, cdiv(columns, 64))
        tensors = logits, y, y.stride(0), output.weight, lists.ids, search.active
        sizes = columns, *_padded(search.beam, _SMALLEST_DOT), y.shape[1], 64
        self.launch(candidates.shortlist_logits, grid, *tensors, *sizes)
        return logits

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
        logits, options, banned = self.logits(y, output, lists, search), search.options, None
        if options.no_repeat_ngram_size:
            banned = y.new_zeros(len(y), output.outputs, dtype=torch.int8)
            history = search.tokens, search.lineage, search.shape.positions, rows.position, rows.write
            n = min(options.no_repeat_ngram_size, search.shape.positions + 1)
            self.launch(candidates.ban_repeats, (len(y),), banned, *history, output.outputs, n, 128)
        chunks = cdiv(logits.shape[1], _CHUNK)
        summary = scores.new_empty(len(y), 3, chunks)
        tensors = summary, logits, banned, None if lists is None else lists.ids, search.active
        common = *tensors, 1 / options.temperature, logits.shape[1], output.outputs, search.beam, _CHUNK, chunks
        self.launch(candidates.summarise, (len(y), cdiv(chunks, _CHUNKS_TOGETHER)), *common, _CHUNKS_TOGETHER)
        self.launch(candidates.pick, (len(y),), scores, tokens, *common, _padded(chunks)[1], options.window)

    def locate(self, rows: RowIndex, segments: Tensor, search: SearchState) -> None:
        tensors = *rows, segments, search.active, search.status, search.tokens, search.parents, search.lineage
        sizes = search.shape.source, search.shape.positions, *_padded(search.beam), 64
        self.launch(bookkeeping.locate, (len(segments),), *tensors, *sizes)

    def advance(self, search: SearchState, scores: Tensor, tokens: Tensor) -> None:
        options = search.options
        rules = options.min_len, float(options.unkpen), options.rule == "paper"
        sizes = *_padded(search.beam), options.window, next_power_of_2(search.beam * (options.window + 2))
        tensors = scores, tokens, search.active, *_history(search), search.penalties
        self.launch(
            bookkeeping.advance, (len(scores) // search.beam,), *tensors, search.shape.positions, *rules, *sizes
        )

    def backtrack(self, tokens: Tensor, sums: Tensor, search: SearchState, slots: Tensor) -> None:
        sizes = search.shape.positions, tokens.shape[2], *_padded(search.beam)
        self.launch(bookkeeping.backtrack, (len(slots),), tokens, sums, slots, *_history(search), *sizes)


def _padded(size: int, least: int = 2) -> tuple[int, int]:
    return size, max(least, next_power_of_2(size))


def _history(search: SearchState) -> tuple[Tensor, ...]:
    return search.status, search.tokens, search.parents, search.scores, search.kept_at, search.kept_scores
