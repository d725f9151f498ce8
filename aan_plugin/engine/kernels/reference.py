"""The kernels in plain torch: the definition of each, and the path wherever nothing faster is available."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from aan_plugin.engine.kernels import int8, reference_search
from aan_plugin.engine.kernels.contract import Embedding, Norm, PackedSelector, Shortlists
from aan_plugin.engine.kernels.torch_common import (
    ACTIVATE,
    TorchBuffers,
    TorchMatrix,
    float_product,
    pick_log_softmax,
    selected_columns,
)
from aan_plugin.engine.search_state import RowIndex, SearchState


def has_int8_products() -> bool:
    """Without VNNI, torch's integer product is many times slower than its fp32 one."""
    return bool(getattr(torch.cpu, "_is_vnni_supported", bool)())


class TorchKernels(TorchBuffers):
    def describe(self) -> str:
        return f"torch kernels, {self.precision}, {self.device}"

    def record(self, work: Callable[[], None], most_repeats: int = 1) -> Callable[[], None]:
        return work

    def pack(self, weight: np.ndarray, bias: np.ndarray | None) -> TorchMatrix:
        matrix = self.float_matrix(weight, bias)
        if self.precision != "int8":
            return matrix
        input_factors, weight_factors = map(self.upload, int8.channel_factors(weight))
        levels, scale = _quantise(_rotate(matrix.weight, weight_factors))
        levels = levels.to(torch.int8) if has_int8_products() else levels
        return matrix._replace(weight=levels, scale=scale[:, 0], input_factors=input_factors)

    def pack_embedding(self, table: np.ndarray) -> Embedding:
        return Embedding(self.upload(table).to(self.dtype))

    def shortlists(self, output: TorchMatrix, slots: int, size: int) -> Shortlists:
        ids = torch.zeros(slots, size, dtype=torch.int32, device=self.device)
        return Shortlists(ids, output.weight.new_zeros(slots, size, output.weight.shape[1], dtype=self.dtype))

    def embed(
        self,
        x: Tensor,
        embedding: Embedding,
        scale: float,
        position_embeddings: Tensor,
        tokens: Tensor,
        positions: Tensor,
    ) -> None:
        words = embedding.table[tokens]
        if embedding.token_scales is not None:
            words = words * embedding.token_scales[tokens, None] * embedding.channel_scales
        torch.add(position_embeddings[positions], words, alpha=scale, out=x)

    def linear(self, out: Tensor, x: Tensor, matrix: TorchMatrix, activation: str) -> None:
        if matrix.scale is None or matrix.input_factors is None:
            float_product(out, x, matrix)
        else:
            levels, scale = _quantise(_rotate(x, matrix.input_factors))
            product = torch._int_mm if matrix.weight.dtype == torch.int8 else torch.mm
            torch.mul(product(levels.to(matrix.weight.dtype), matrix.weight.T), scale, out=out).mul_(matrix.scale)
            if matrix.bias is not None:
                out += matrix.bias
        ACTIVATE[activation](out)

    def gate(self, halves: Tensor, activation: str) -> None:
        left, right = halves.chunk(2, 1)
        ACTIVATE[activation](left).mul_(right)

    def add_norm(
        self, y: Tensor, x: Tensor, h: Tensor | None, gated: Tensor | None, norm: Norm | None, post: bool
    ) -> None:
        if h is not None and gated is not None:
            x += (h.float().sigmoid() * gated).unflatten(1, (2, -1)).sum(1)
        elif h is not None:
            x += h
        if norm is None:
            normed = x
        elif norm.centred:
            normed = F.layer_norm(x, x.shape[1:], norm.weight, norm.bias, norm.epsilon)
        else:
            normed = F.rms_norm(x, list(x.shape[1:]), norm.weight, norm.epsilon) + norm.bias
        y.copy_(normed)
        if post:
            x.copy_(normed)

    def recur(
        self, out: Tensor, value: Tensor, forget: Tensor | None, rates: Tensor | None, state: Tensor, rows: RowIndex
    ) -> None:
        if rates is not None:
            out.copy_(_move(state, rows, value, rates[rows.position]))
        else:
            assert forget is not None
            out.copy_(_move(state, rows, value, (-forget.float()).sigmoid()).relu())

    def gated_recur(self, out: Tensor, parts: Tensor, lags: Tensor, state: Tensor, rows: RowIndex) -> None:
        forget, value, gate = parts.float().chunk(3, 1)
        old = _old_state(state, rows)
        out.copy_(_move(state, rows, value, (-forget).sigmoid()).lerp_(old, lags) * 2 * gate.sigmoid())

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
        first_query, query_count, first_key, key_count = segments[:, :, None].unbind(1)
        q_range, k_range = (torch.arange(int(n.max()), device=self.device) for n in (query_count, key_count))
        q_rows = first_query + torch.where(q_range < query_count, q_range, 0)
        k_rows = first_key + torch.where(k_range < key_count, k_range, 0)
        mask = _mask(k_range < key_count, bias, (k_range - q_range[:, None])[None])
        mixed = _attention(_take(queries, q_rows), _take(memory, k_rows), mask, heads)
        real = q_range < query_count
        out[q_rows[real]] = mixed[real]

    def attend_cache(
        self, out: Tensor, qkv: Tensor, cache: Tensor, lineage: Tensor, rows: RowIndex, heads: int, bias: Tensor | None
    ) -> None:
        dim, position = out.shape[1], rows.position[:, None]
        cache[lineage[rows.write, rows.position]] = qkv[:, dim:].to(cache.dtype)
        past = torch.arange(int(position.max()) + 1, device=self.device)
        cells = lineage[rows.write[:, None], torch.minimum(past, position)]
        mask = _mask(past <= position, bias, (past - position)[:, None])
        out.copy_(_attention(qkv[:, None, :dim], _take(cache, cells), mask, heads)[:, 0])

    def store(self, memory: Tensor, destinations: Tensor, values: Tensor) -> None:
        memory[destinations] = values.to(memory.dtype)

    def log_probabilities(self, scores: Tensor, logits: Tensor, tokens: Tensor) -> None:
        scores.copy_(pick_log_softmax(logits, tokens))

    def select(self, lists: Shortlists, output: TorchMatrix, slots: Tensor, ids: Tensor) -> None:
        rows = _take(output.weight, ids)
        lists.ids[slots] = ids
        lists.selected[slots] = rows if output.scale is None else rows * output.scale[ids][:, :, None]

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
        logits, ids = self._logits(y, output, lists, search, rows, segments)
        reference_search.candidates(scores, tokens, logits, ids, search, rows)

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
        logits, ids = self._logits(y, output, lists, search, rows, segments)
        reference_search.draw(scores, tokens, logits, ids, search, rows)

    def _logits(
        self,
        y: Tensor,
        output: TorchMatrix,
        lists: Shortlists | None,
        search: SearchState,
        rows: RowIndex,
        segments: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        """With a shortlist, also the token of each."""
        if lists is None:
            logits, ids = y.new_empty(len(y), output.outputs), None
            self.linear(logits, y, output, "linear")
        else:
            y = y if output.input_factors is None else _rotate(y, output.input_factors)
            selected = lists.selected.index_select(0, search.active[: len(segments)])
            products = reference_search.by_slot(y, segments, search.beam, 0) @ selected.transpose(1, 2)
            logits, ids = products[reference_search.beams_in_use(segments, search.beam)], lists.ids[rows.slot]
            logits = F.pad(logits, (0, 0, 0, len(y) - len(logits)))
            if output.bias is not None:
                logits += output.bias[ids]
        return logits, ids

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
        preview, logits = y.new_empty(2, len(y), output.outputs)
        self.linear(preview, low, selector.up, "linear")
        self.linear(logits, y, output, "linear")
        columns = selected_columns(preview, selector, search, rows)
        picked = torch.full_like(logits, -torch.inf).scatter_(1, columns, logits.gather(1, columns))
        reference_search.candidates(scores, tokens, picked, None, search, rows)

    def locate(self, rows: RowIndex, segments: Tensor, search: SearchState) -> None:
        reference_search.locate(rows, segments, search)

    def advance(self, search: SearchState, scores: Tensor, tokens: Tensor, segments: Tensor) -> None:
        reference_search.advance(search, scores, tokens, segments)

    def backtrack(self, tokens: Tensor, sums: Tensor, search: SearchState, slots: Tensor) -> None:
        reference_search.backtrack(tokens, sums, search, slots)


def _old_state(state: Tensor, rows: RowIndex) -> Tensor:
    return torch.where(rows.read[:, None] < 0, 0, state[rows.read])


def _move(state: Tensor, rows: RowIndex, value: Tensor, rate: Tensor) -> Tensor:
    """Store and return each row's new state, which is that share of the way from its old one to ``value``."""
    new = _old_state(state, rows).lerp_(value.float(), rate)
    state[rows.write] = new
    return new


def _rotate(x: Tensor, factors: Tensor) -> Tensor:
    blocks = (F.pad(x, (0, len(factors) - x.shape[1])) * factors).reshape(-1, int8.BLOCK)
    return (blocks @ torch.from_numpy(int8.hadamard())).view(len(x), -1)


def _quantise(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(1, keepdim=True).clamp_(min=1e-30) / 127
    return (x / scale).round_(), scale


def _take(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _mask(visible: Tensor, bias: Tensor | None, distances: Tensor) -> Tensor:
    """For N x heads x Q x L scores. ``visible`` is N x L, and ``distances`` (key - query) is N x Q x L."""
    if bias is None:
        return visible[:, None, None]
    reach = bias.shape[1] // 2
    by_head = bias[:, distances.clamp(-reach, reach) + reach].transpose(0, 1)
    return torch.where(visible[:, None, None], by_head, -torch.inf)


def _attention(queries: Tensor, memory: Tensor, mask: Tensor, heads: int) -> Tensor:
    """Queries are N x Q x d, and memory N x L x 2d."""
    q = queries.unflatten(2, (heads, -1)).transpose(1, 2)
    k, v = memory.to(q.dtype).unflatten(2, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    mask = mask.to(q.dtype) if mask.is_floating_point() else mask
    return F.scaled_dot_product_attention(q, k, v, mask, scale=1.0).transpose(1, 2).flatten(2)
