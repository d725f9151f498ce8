"""The encoder and the decoder step, written once for all kernels.

Every buffer is made beforehand and nothing here depends on a tensor's values, so a pass can be recorded and replayed.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.memory import HUGE_PAGE, mapped_zeros
from aan_plugin.engine.search_state import RowIndex, SearchState
from aan_plugin.engine.weights import Block, Stack, Weights


class _Pass:
    """Runs a stack over rows. ``x`` is the residual stream, in fp32; ``y`` is what the next sublayer reads."""

    def __init__(self, kernels: TorchKernels, weights: Weights, stack: Stack, rows: int, positions: int) -> None:
        self.kernels, self.spec, self.stack, self.dim = kernels, weights.spec, stack, stack.spec.dim
        self.positions = stack.position_table(positions)
        widest = max(stack.spec.ffn_dim, self.spec.mixer_ffn_dim, 3 * self.dim, 2 * self.spec.decoder.dim)
        self._x = self.zeros(rows, self.dim, dtype=torch.float32)
        self._pair = self.zeros(rows, 2 * self.dim)  # y, and beside it the second half of the gate's input
        self._scratch = [self.zeros(rows * width) for width in (widest, self.dim, 2 * self.dim)]

    def zeros(self, *size: int, dtype: torch.dtype | None = None) -> Tensor:
        return torch.zeros(size, dtype=dtype or self.kernels.dtype, device=self.kernels.device)

    def keys_and_values(self, rows: int) -> Tensor:
        """Room for the longest sentences that may come. Most of it is never used, and on the CPU that part is free."""
        dtype, width = self.kernels.memory_dtype, 2 * self.spec.decoder.dim
        if self.kernels.device.type != "cpu" or rows * width * dtype.itemsize < HUGE_PAGE:
            return self.zeros(rows, width, dtype=dtype)
        return mapped_zeros(rows * width * dtype.itemsize).view(dtype).view(rows, width)

    def run(self, tokens: Tensor, positions: Tensor, sublayer: Callable[[int, Block], Tensor]) -> Tensor:
        kernels, stack, self.rows = self.kernels, self.stack, len(tokens)
        x, self.pair = self._x[: self.rows], self._pair[: self.rows]
        self.y = self.pair[:, : self.dim]
        kernels.embed(x, stack.embedding, stack.spec.embed_scale, self.positions, tokens, positions)
        if stack.embed_norm:
            kernels.add_norm(self.y, x, None, None, stack.embed_norm, True)
        kernels.add_norm(self.y, x, None, None, stack.first_norm, False)
        for i, block in enumerate(stack.blocks):
            if block.kind == "ffn":
                h = self.ffn(self.result(self.dim), self.y, block, self.spec.activation)
            else:
                h = sublayer(i, block)
            gated = self.pair if "gate" in block.matrices else None
            kernels.add_norm(self.y, x, h, gated, block.norm, not stack.spec.pre_norm)
        return self.y

    def inner(self, width: int) -> Tensor:
        return self._view(0, width)

    def context(self) -> Tensor:
        return self._view(1, self.dim)

    def result(self, width: int) -> Tensor:
        return self._view(2, width)

    def _view(self, which: int, width: int) -> Tensor:
        return self._scratch[which][: self.rows * width].view(self.rows, width)

    def project(self, out: Callable[[int], Tensor], x: Tensor, block: Block, name: str, act: str = "linear") -> Tensor:
        matrix = block.matrices[name]
        result = out(matrix.outputs)
        self.kernels.linear(result, x, matrix, act)
        return result

    def ffn(self, out: Tensor, x: Tensor, block: Block, activation: str) -> Tensor:
        self.kernels.linear(out, self.project(self.inner, x, block, "fc1", activation), block.matrices["fc2"], "linear")
        return out


class Encoder(_Pass):
    """Encodes sentences laid end to end, and stores each decoder layer's keys and values in the sentences' slots.

    Attributes:
        inputs: 3 x tokens. Each token's id, its position, and its row in ``memory``.
        segments: sentences x 4. Each sentence's first row and length, twice: as queries and as keys.
        memory: by the index of the decoder's block, (slot x source position) x 2d.
    """

    def __init__(self, kernels: TorchKernels, weights: Weights, search: SearchState) -> None:
        shape = search.shape
        self.capacity = kernels.bucket(max(shape.source, min(kernels.encoder_tokens, shape.slots * shape.source)))
        super().__init__(kernels, weights, weights.encoder, self.capacity, shape.source)
        self.longest = shape.source
        self.inputs = self.zeros(3, self.capacity, dtype=torch.int32)
        self.segments = self.zeros(kernels.bucket(shape.slots), 4, dtype=torch.int32)
        self.readers = {i: block for i, block in enumerate(weights.decoder.blocks) if block.kind == "source"}
        self.memory = {i: self.keys_and_values((shape.slots + 1) * shape.source) for i in self.readers}

    def encode(self, tokens: int, sentences: int) -> None:
        ids, positions, destinations = self.inputs[:, :tokens]

        def attention(_: int, block: Block) -> Tensor:
            qkv, context = self.project(self.inner, self.y, block, "qkv"), self.context()
            queries, memory, heads = qkv[:, : self.dim], qkv[:, self.dim :], self.stack.spec.heads
            self.kernels.attend(context, queries, memory, self.segments[:sentences], heads, min(tokens, self.longest))
            return self.project(self.result, context, block, "out")

        encoded = self.run(ids, positions, attention)
        for i, block in self.readers.items():
            self.kernels.store(self.memory[i], destinations, self.project(self.inner, encoded, block, "kv"))


class Decoder(_Pass):
    """One position of every hypothesis in the search's active slots."""

    def __init__(self, kernels: TorchKernels, weights: Weights, search: SearchState, memory: dict[int, Tensor]) -> None:
        shape = search.shape
        rows = shape.slots * search.beam
        super().__init__(kernels, weights, weights.decoder, rows, shape.positions)
        self.search, self.memory, self.output = search, memory, weights.output
        self._rows = self.zeros(len(RowIndex._fields), rows, dtype=torch.int32)
        self._segments = self.zeros(shape.slots, 4, dtype=torch.int32)
        self._candidate_scores = self.zeros(rows, search.options.window + 2, dtype=torch.float32)
        self._candidate_tokens = self.zeros(rows, search.options.window + 2, dtype=torch.int32)
        self.shortlists = kernels.shortlists(self.output, shape.slots + 1, shape.shortlist) if shape.shortlist else None
        self.state: dict[int, Tensor] = {}
        self._rates: dict[int, Tensor] = {}
        for i, block in enumerate(self.stack.blocks):
            if block.kind == "cache":
                self.state[i] = self.keys_and_values(search.tokens.numel())
            elif block.kind in ("mean", "ssru"):
                self.state[i] = self.zeros(search.state_rows, self.dim, dtype=torch.float32)
            if block.kind == "mean":
                self._rates[i] = self._rates[0] if i and block.decay is None else self._rate_table(block.decay)

    def step(self, width: int) -> None:
        """Extend the hypotheses of the first ``width`` active slots by one token."""
        y = self.features(width)
        scores, tokens = self._candidate_scores[: self.rows], self._candidate_tokens[: self.rows]
        self.kernels.candidates(scores, tokens, y, self.output, self.shortlists, self.search, self.where)
        self.kernels.advance(self.search, scores, tokens)

    def features(self, width: int) -> Tensor:
        self.where, self.segments = RowIndex(*self._rows[:, : width * self.search.beam]), self._segments[:width]
        self.kernels.locate(self.where, self.segments, self.search)
        kinds = {"mean": self._mean, "ssru": self._ssru, "cache": self._cache, "source": self._source}
        return self.run(self.where.token, self.where.position, lambda i, block: kinds[block.kind](i, block))

    def _mean(self, i: int, block: Block) -> Tensor:
        g = self.pair[:, self.dim :]
        self.kernels.recur(g, self.y, None, self._rates[i], self.state[i], self.where)
        if "fc1" in block.matrices:
            self.ffn(g, g, block, "relu")
        return self.project(self.result, self.pair, block, "gate") if "gate" in block.matrices else g

    def _ssru(self, i: int, block: Block) -> Tensor:
        both, out = self.project(self.inner, self.y, block, "both"), self.result(self.dim)
        self.kernels.recur(out, both[:, self.dim :], both[:, : self.dim], None, self.state[i], self.where)
        return out

    def _cache(self, i: int, block: Block) -> Tensor:
        qkv, context = self.project(self.inner, self.y, block, "qkv"), self.context()
        assert self.search.lineage is not None
        self.kernels.attend_cache(context, qkv, self.state[i], self.search.lineage, self.where, self.stack.spec.heads)
        return self.project(self.result, context, block, "out")

    def _source(self, i: int, block: Block) -> Tensor:
        queries, context = self.project(self.inner, self.y, block, "q"), self.context()
        self.kernels.attend(context, queries, self.memory[i], self.segments, self.stack.spec.heads, self.search.beam)
        return self.project(self.result, context, block, "out")

    def _rate_table(self, decay: Tensor | None) -> Tensor:
        """The newest input's share of the mean at each position: 1 / (1 + l + ... + l^j), with l = 1 for no decay."""
        keep = torch.ones(self.dim).double() if decay is None else decay.cpu().double().sigmoid()
        powers = keep ** torch.arange(self.search.shape.positions)[:, None]
        return powers.cumsum(0).reciprocal().to(self.kernels.device, torch.float32)
