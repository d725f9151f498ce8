"""The CUDA kernels: cuBLAS for the products, Triton for all between them, and a CUDA graph around each pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from aan_plugin.engine.kernels.contract import NO_NORM, Embedding, Norm, PackedSelector, Shortlists
from aan_plugin.engine.kernels.cuda import bookkeeping, candidates, layers, sampling
from aan_plugin.engine.kernels.cuda.graphs import GraphPool
from aan_plugin.engine.kernels.torch_common import (
    ACTIVATE,
    TorchBuffers,
    TorchMatrix,
    float_product,
    pick_log_softmax,
    selected_columns,
)
from aan_plugin.engine.search_state import RowIndex, SearchState

_STEPS_PER_SYNC = 4  # the host looks for finished sentences this often; until then they idle in their slots
_CHUNK, _CHUNKS_TOGETHER = 128, 16
_TILE = 2048  # sampling reads this many logits at a time
_SMALLEST_DOT = 16
_KEYS = 32  # attention takes this many at a time


class TritonKernels(TorchBuffers):
    """On a CPU device, which only Triton's interpreter accepts, everything but the graphs runs the same."""

    def __init__(self, device: torch.device, precision: str, threads: int | None = None) -> None:
        super().__init__(device, precision, threads)
        self._graphs = GraphPool(device) if device.type == "cuda" else None

    def describe(self) -> str:
        return f"Triton kernels in CUDA graphs, {self.precision}, {self.device}"

    def bucket(self, size: int) -> int:
        """Powers of two, and above 64 the sizes halfway between them too: few graphs, and little padding."""
        power = next_power_of_2(size)
        return power * 3 // 4 if power > 64 and size <= power * 3 // 4 else power

    def record(self, work: Callable[[], None], most_repeats: int = 1) -> Callable[[], None]:
        once = self._capture(work)

        def replay() -> None:
            for _ in range(min(most_repeats, _STEPS_PER_SYNC)):
                once()

        return replay

    def _capture(self, work: Callable[[], None]) -> Callable[[], None]:
        if self._graphs is None:
            work()
            return work
        return self._graphs.capture(work)

    def release_memory(self) -> None:
        if self._graphs is not None:
            self._graphs.empty_cache()

    def launch(self, kernel: Any, grid: tuple[int, ...], /, **arguments: Any) -> None:
        kernel[grid](**arguments)

    def pack(self, weight: np.ndarray, bias: np.ndarray | None) -> TorchMatrix:
        return self.float_matrix(weight, bias)

    def pack_embedding(self, table: np.ndarray) -> Embedding:
        return Embedding(self.upload(table).to(self.dtype))

    def shortlists(self, output: TorchMatrix, slots: int, size: int) -> Shortlists:
        """Rows are gathered as they are used: the whole matrix fits in the cache, and a copy per slot does not."""
        return Shortlists(torch.zeros(slots, size, dtype=torch.int32, device=self.device), None)

    def embed(
        self,
        x: Tensor,
        embedding: Embedding,
        scale: float,
        position_embeddings: Tensor,
        tokens: Tensor,
        positions: Tensor,
    ) -> None:
        self.launch(
            layers.embed, (len(x),),
            x=x, table=embedding.table, position_embeddings=position_embeddings, tokens=tokens,
            positions=positions, scale=float(scale),
            **_row_sizes(x),
        )  # fmt: skip

    def linear(self, out: Tensor, x: Tensor, matrix: TorchMatrix, activation: str) -> None:
        if activation == "relu" and matrix.bias is not None:
            torch._addmm_activation(matrix.bias, x, matrix.weight.T, out=out)
        else:
            float_product(out, x, matrix)
            ACTIVATE[activation](out)

    def gate(self, halves: Tensor, activation: str) -> None:
        dim = halves.shape[1] // 2
        self.launch(
            layers.gate, (len(halves), cdiv(dim, 1024)), halves=halves, ACTIVATION=activation, DIM=dim, BLOCK=1024
        )

    def add_norm(
        self, y: Tensor, x: Tensor, h: Tensor | None, gated: Tensor | None, norm: Norm | None, post: bool
    ) -> None:
        weight, bias, epsilon, centred = norm or NO_NORM
        self.launch(
            layers.add_norm, (len(x),),
            y=y, y_stride=y.stride(0), x=x, h=h, h_stride=0 if h is None else h.stride(0), gated=gated,
            weight=weight, bias=bias, POST=post, CENTRED=centred, EPSILON=epsilon, **_row_sizes(x),
        )  # fmt: skip

    def recur(
        self, out: Tensor, value: Tensor, forget: Tensor | None, rates: Tensor | None, state: Tensor, rows: RowIndex
    ) -> None:
        self.launch(
            layers.recur, (len(out),),
            out=out, out_stride=out.stride(0), value=value, forget=forget, stride=value.stride(0), rates=rates,
            state=state, positions=rows.position, reads=rows.read, writes=rows.write, **_row_sizes(out),
        )  # fmt: skip

    def gated_recur(self, out: Tensor, parts: Tensor, lags: Tensor, state: Tensor, rows: RowIndex) -> None:
        self.launch(
            layers.gated_recur, (len(out),),
            out=out, out_stride=out.stride(0), parts=parts, stride=parts.stride(0), lags=lags, state=state,
            reads=rows.read, writes=rows.write, **_row_sizes(out),
        )  # fmt: skip

    def attend(
        self,
        out: Tensor,
        queries: Tensor,
        memory: Tensor,
        segments: Tensor,
        heads: int,
        longest: int,
        bias: Tensor | None,
    ) -> None:
        dim, together = out.shape[1], _SMALLEST_DOT if longest <= 2 * _SMALLEST_DOT else 2 * _SMALLEST_DOT
        self.launch(
            layers.attend, (len(segments), heads, cdiv(longest, together)),
            out=out, queries=queries, query_stride=queries.stride(0), memory=memory, memory_stride=memory.stride(0),
            segments=segments, **_relative_bias(bias),
            DIM=dim, WIDTH=dim // heads, CHANNELS=_block(dim // heads, _SMALLEST_DOT), QUERIES=together, KEYS=_KEYS,
        )  # fmt: skip

    def attend_cache(
        self, out: Tensor, qkv: Tensor, cache: Tensor, lineage: Tensor, rows: RowIndex, heads: int, bias: Tensor | None
    ) -> None:
        dim = out.shape[1]
        self.launch(
            layers.attend_cache, (len(out), heads),
            out=out, qkv=qkv, cache=cache, lineage=lineage, lineage_stride=lineage.stride(0),
            positions=rows.position, writes=rows.write, **_relative_bias(bias),
            DIM=dim, WIDTH=dim // heads, CHANNELS=_block(dim // heads), KEYS=_KEYS,
        )  # fmt: skip

    def store(self, memory: Tensor, destinations: Tensor, values: Tensor) -> None:
        grid = (len(values),)
        self.launch(layers.store, grid, memory=memory, destinations=destinations, values=values, **_row_sizes(values))

    def log_probabilities(self, scores: Tensor, logits: Tensor, tokens: Tensor) -> None:
        scores.copy_(pick_log_softmax(logits, tokens))

    def select(self, lists: Shortlists, output: TorchMatrix, slots: Tensor, ids: Tensor) -> None:
        lists.ids[slots] = ids

    def locate(self, rows: RowIndex, segments: Tensor, search: SearchState) -> None:
        self.launch(
            bookkeeping.locate, (len(segments),),
            row_slots=rows.slot, row_tokens=rows.token, row_positions=rows.position, reads=rows.read, writes=rows.write,
            segments=segments, width=len(segments), room=len(rows.slot), idle=search.idle,
            active=search.active, status=search.status, tokens=search.tokens, parents=search.parents,
            lineage=search.lineage, source=search.shape.source, positions=search.shape.positions,
            BEAM=search.beam, BEAMS=_block(search.beam), SLOTS=_block(search.shape.slots), BLOCK=64,
        )  # fmt: skip

    def candidates(
        self,
        scores: Tensor,
        tokens: Tensor,
        y: Tensor,
        output: TorchMatrix,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
        segments: Tensor,
    ) -> None:
        self._pick(scores, tokens, self._logits(y, output, lists, search, segments), output, lists, search, rows)

    def selected_candidates(
        self,
        scores: Tensor,
        tokens: Tensor,
        y: Tensor,
        output: TorchMatrix,
        low: Tensor,
        selector: PackedSelector,
        search: SearchState,
        rows: RowIndex,
        segments: Tensor,
    ) -> None:
        logits = y.new_empty(len(y), output.outputs)
        float_product(logits, low, selector.up)
        columns = selected_columns(logits, selector, search, rows)
        self.launch(
            candidates.selected_logits, (len(y), cdiv(columns.shape[1], 32)),
            logits=logits.fill_(-torch.inf), y=y, y_stride=y.stride(0), weight=output.weight, bias=output.bias,
            columns=columns, PICKS=columns.shape[1], VOCABULARY=output.outputs, DIM=y.shape[1], TOGETHER=32, BLOCK=128,
        )  # fmt: skip
        self._pick(scores, tokens, logits, output, None, search, rows)

    def _pick(
        self,
        scores: Tensor,
        tokens: Tensor,
        logits: Tensor,
        output: TorchMatrix,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
    ) -> None:
        common = self._summarise(logits, output, lists, search, rows)
        self.launch(
            candidates.pick, (len(logits),),
            scores=scores, tokens=tokens, prefixes=search.prefixes, prefix_stride=search.shape.positions,
            positions=rows.position, **common, WINDOW=search.options.window,
        )  # fmt: skip

    def sampled_candidates(
        self,
        scores: Tensor,
        tokens: Tensor,
        y: Tensor,
        output: TorchMatrix,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
        segments: Tensor,
    ) -> None:
        options, logits = search.options, self._logits(y, output, lists, search, segments)
        columns, topk, topp = logits.shape[1], options.sampling_topk, options.sampling_topp or 1
        cut, wanted = ("count", min(topk, columns)) if topk else ("mass" if topp < 1 else "none", topp)
        common, tile = self._summarise(logits, output, lists, search, rows), min(_TILE, _block(columns))
        self.launch(
            sampling.draw, (len(logits),),
            scores=scores, tokens=tokens, status=search.status, prefixes=search.prefixes, uniforms=search.uniforms,
            slot_stride=search.shape.positions, positions=rows.position, unkpen=float(options.unkpen),
            min_len=options.min_len, wanted=float(wanted), **common,
            CUT=cut, TILE=tile, TILES=_block(cdiv(columns, tile)), WINDOW=options.window,
        )  # fmt: skip

    def _summarise(
        self, logits: Tensor, output: TorchMatrix, lists: Shortlists | None, search: SearchState, rows: RowIndex
    ) -> dict[str, Any]:
        """Returns the arguments of a kernel that reads the summary."""
        chunks = cdiv(logits.shape[1], _CHUNK)
        common = dict(  # noqa: C408
            summary=search.scores.new_empty(len(logits), 3, chunks), logits=logits,
            banned=self._banned(output, search, rows),
            ids=None if lists is None else lists.ids, slots=rows.slot, sharpness=1 / search.options.temperature,
            COLUMNS=logits.shape[1], VOCABULARY=output.outputs, CHUNK=_CHUNK, CHUNKS=chunks,
        )  # fmt: skip
        self.launch(
            candidates.summarise, (len(logits), cdiv(chunks, _CHUNKS_TOGETHER)), **common, TOGETHER=_CHUNKS_TOGETHER
        )
        return {**common, "BLOCK": _block(chunks)}

    def advance(self, search: SearchState, scores: Tensor, tokens: Tensor, segments: Tensor) -> None:
        options = search.options
        self.launch(
            bookkeeping.advance, (len(segments),),
            candidate_scores=scores, candidate_tokens=tokens, active=search.active, penalties=search.penalties,
            segments=segments, prefixes=search.prefixes, min_len=options.min_len, unkpen=float(options.unkpen),
            threshold=float(options.threshold), RECOMBINE=options.recombine,
            PAPER=options.rule == "paper", FREE_PREFIX=options.free_prefix, WINDOW=options.window,
            BLOCK=_block(search.beam * (options.window + 2)), **_history(search),
        )  # fmt: skip

    def backtrack(self, tokens: Tensor, sums: Tensor, search: SearchState, slots: Tensor) -> None:
        self.launch(
            bookkeeping.backtrack, (len(slots),),
            out_tokens=tokens, out_sums=sums, slots=slots, length=tokens.shape[2], **_history(search),
        )  # fmt: skip

    def _logits(
        self, y: Tensor, output: TorchMatrix, lists: Shortlists | None, search: SearchState, segments: Tensor
    ) -> Tensor:
        columns = output.outputs if lists is None else lists.ids.shape[1]
        logits = y.new_empty(len(y), columns)
        if lists is None:
            float_product(logits, y, output)
            return logits
        self.launch(
            candidates.shortlist_logits, (len(segments), cdiv(columns, 64)),
            logits=logits, y=y, y_stride=y.stride(0), weight=output.weight, bias=output.bias,
            ids=lists.ids, active=search.active, segments=segments,
            COLUMNS=columns, BEAMS=_block(search.beam, _SMALLEST_DOT), DIM=y.shape[1], BLOCK=64,
        )  # fmt: skip
        return logits

    def _banned(self, output: TorchMatrix, search: SearchState, rows: RowIndex) -> Tensor | None:
        """Rows x vocabulary, with a 1 at each token that would repeat an n-gram."""
        if not search.options.no_repeat_ngram_size:
            return None
        n = min(search.options.no_repeat_ngram_size, search.shape.positions + 1)
        banned = torch.zeros(len(rows.position), output.outputs, dtype=torch.int8, device=self.device)
        self.launch(
            candidates.ban_repeats, (len(banned),),
            banned=banned, tokens=search.tokens, lineage=search.lineage, lineage_stride=search.shape.positions,
            positions=rows.position, writes=rows.write,
            VOCABULARY=output.outputs, N=n, BLOCK=128,
        )  # fmt: skip
        return banned


def _block(size: int, least: int = 2) -> int:
    """Triton's blocks are powers of two."""
    return max(least, next_power_of_2(size))


def _row_sizes(x: Tensor) -> dict[str, int]:
    return {"DIM": x.shape[1], "BLOCK": _block(x.shape[1])}


def _relative_bias(bias: Tensor | None) -> dict[str, Any]:
    return {"bias": bias, "REACH": 0 if bias is None else bias.shape[1] // 2}


def _history(search: SearchState) -> dict[str, Any]:
    buffers = {
        name: getattr(search, name) for name in ("status", "tokens", "parents", "scores", "kept_at", "kept_scores")
    }
    return {**buffers, "positions": search.shape.positions, "BEAM": search.beam, "BEAMS": _block(search.beam)}
