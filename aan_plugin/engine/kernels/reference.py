"""The kernels in plain torch: the definition of each, and the path wherever nothing faster is available.

A kernel writes into its first arguments. Activations are rows x channels, and may be column slices of a wider buffer.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from aan_plugin.engine.kernels import int8, reference_search
from aan_plugin.engine.search_state import RowIndex, SearchState

NORM_EPSILON = 1e-5
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16, "int8": torch.float32}
ACTIVATE: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": torch.relu_,
    "relu_squared": lambda x: x.relu_().square_(),
    "gelu": lambda x: x.copy_(F.gelu(x)),
    "gelu_accurate": lambda x: x.copy_(F.gelu(x, approximate="tanh")),
    "tanh": torch.tanh_,
}


class Norm(NamedTuple):
    weight: Tensor
    bias: Tensor


class Matrix(NamedTuple):
    """A linear layer. In int8, ``scale`` has one factor per output, and ``input_factors`` are those of int8.py."""

    outputs: int
    weight: Tensor
    bias: Tensor | None = None
    scale: Tensor | None = None
    input_factors: Tensor | None = None


class Shortlists(NamedTuple):
    """``ids`` is slot x size. ``selected`` holds those rows of ``source`` for each slot, as the kernels want them."""

    source: Any
    ids: Tensor
    selected: Tensor


def has_int8_products() -> bool:
    """Without VNNI, torch's integer product is many times slower than its fp32 one."""
    return bool(getattr(torch.cpu, "_is_vnni_supported", bool)())


class TorchKernels:
    """
    Attributes:
        dtype: of activations. The residual stream, the recurrent state and all scores are always fp32.
        memory_dtype: of stored keys and values.
        batch_rows: the default number of hypotheses in flight.
        encoder_tokens: the most tokens in one encoder pass.
    """

    def __init__(self, device: torch.device, precision: str, threads: int | None = None) -> None:
        self.device, self.precision, self.threads = device, precision, threads or torch.get_num_threads()
        self.dtype = self.memory_dtype = DTYPES[precision]
        self.batch_rows, self.encoder_tokens = (256, 1024) if device.type == "cpu" else (2048, 16384)

    def describe(self) -> str:
        return f"torch kernels, {self.precision}, {self.device}"

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        """Surrounds all use of the kernels, and leaves torch's settings as it found them."""
        before = torch.get_num_threads()
        with contextlib.ExitStack() as stack:
            # Capturing a CUDA graph in inference mode would break the program's own later captures.
            stack.enter_context(torch.inference_mode() if self.device.type == "cpu" else torch.no_grad())
            stack.enter_context(torch.autocast(self.device.type, enabled=False))
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
            if before != self.threads:
                stack.callback(torch.set_num_threads, before)
                torch.set_num_threads(self.threads)
            yield

    def bucket(self, size: int) -> int:
        """The size to which a recorded pass is padded."""
        return size

    def record(self, work: Callable[[], None], repeat: bool = False) -> Callable[[], None]:
        """Return what redoes the kernel calls of ``work``. With ``repeat``, one call may redo them several times."""
        return work

    def run(self, work: Callable[[], None]) -> None:
        """Make the kernel calls of ``work`` once."""
        work()

    def pack(self, weight: Tensor, bias: Tensor | None) -> Any:
        bias = None if bias is None else bias.to(self.device, self.dtype)
        weight = weight.to(self.device, self.dtype)
        if self.precision != "int8":
            return Matrix(len(weight), weight.contiguous(), bias)
        input_factors, weight_factors = map(torch.from_numpy, int8.channel_factors(weight.numpy()))
        levels, scale = _quantise(_rotate(weight, weight_factors))
        levels = levels.to(torch.int8) if has_int8_products() else levels
        return Matrix(len(weight), levels, bias, scale[:, 0], input_factors)

    def linear(self, out: Tensor, x: Tensor, matrix: Any, activation: str) -> None:
        if matrix.scale is not None:
            levels, scale = _quantise(_rotate(x, matrix.input_factors))
            product = torch._int_mm if matrix.weight.dtype == torch.int8 else torch.mm
            torch.mul(product(levels.to(matrix.weight.dtype), matrix.weight.T), scale, out=out).mul_(matrix.scale)
            if matrix.bias is not None:
                out += matrix.bias
        elif matrix.bias is None:
            torch.mm(x, matrix.weight.T, out=out)
        else:
            torch.addmm(matrix.bias, x, matrix.weight.T, out=out)
        ACTIVATE[activation](out)

    def embed(self, x: Tensor, table: Tensor, scale: float, offsets: Tensor, tokens: Tensor, positions: Tensor) -> None:
        torch.add(offsets[positions], table[tokens], alpha=scale, out=x)

    def add_norm(
        self, y: Tensor, x: Tensor, h: Tensor | None, gated: Tensor | None, norm: Norm | None, post: bool
    ) -> None:
        """``x += h``, then ``y = norm(x)``, and if ``post`` also ``x = y``.

        With ``gated`` (rows x 2d), ``h`` holds the gates' logits, and the sum of the two gated halves is added instead.
        """
        if h is not None and gated is not None:
            x += (h.float().sigmoid() * gated).unflatten(1, (2, -1)).sum(1)
        elif h is not None:
            x += h
        normed = x if norm is None else F.layer_norm(x, x.shape[1:], norm.weight, norm.bias, NORM_EPSILON)
        y.copy_(normed)
        if post:
            x.copy_(normed)

    def recur(
        self, out: Tensor, value: Tensor, forget: Tensor | None, rates: Tensor | None, state: Tensor, rows: RowIndex
    ) -> None:
        """Move each row's state towards ``value``.

        A mean moves by ``rates[position]`` and puts out the state. The SSRU moves by ``1 - sigmoid(forget)`` and puts
        out its ReLU.
        """
        old = torch.where(rows.read[:, None] < 0, 0, state[rows.read])
        if rates is not None:
            new = old.lerp_(value.float(), rates[rows.position])
        else:
            assert forget is not None
            new = old.lerp_(value.float(), (-forget.float()).sigmoid())
        state[rows.write] = new
        out.copy_(new if rates is not None else new.relu())

    def attend(self, out: Tensor, queries: Tensor, memory: Tensor, segments: Tensor, heads: int, longest: int) -> None:
        """Attention within segments: (first query row, queries, first row of ``memory``, keys).

        A row of ``memory`` is a key and then a value. No segment has more than ``longest`` queries; they come scaled.
        """
        first_query, query_count, first_key, key_count = segments[:, :, None].unbind(1)
        q_range, k_range = (torch.arange(int(n.max()), device=self.device) for n in (query_count, key_count))
        q_rows = first_query + torch.where(q_range < query_count, q_range, 0)
        k_rows = first_key + torch.where(k_range < key_count, k_range, 0)
        mixed = _attention(_take(queries, q_rows), _take(memory, k_rows), k_range < key_count, heads)
        real = q_range < query_count
        out[q_rows[real]] = mixed[real]

    def attend_cache(
        self, out: Tensor, qkv: Tensor, cache: Tensor, lineage: Tensor, rows: RowIndex, heads: int
    ) -> None:
        """Store each row's key and value in its newest cell, and attend to all its cells."""
        dim, position = out.shape[1], rows.position[:, None]
        cache[lineage[rows.write, rows.position]] = qkv[:, dim:].to(cache.dtype)
        past = torch.arange(int(position.max()) + 1, device=self.device)
        cells = lineage[rows.write[:, None], torch.minimum(past, position)]
        out.copy_(_attention(qkv[:, None, :dim], _take(cache, cells), past <= position, heads)[:, 0])

    def store(self, memory: Tensor, destinations: Tensor, values: Tensor) -> None:
        memory[destinations] = values.to(memory.dtype)

    def shortlists(self, matrix: Any, slots: int, size: int) -> Shortlists:
        ids = torch.zeros(slots, size, dtype=torch.int32, device=self.device)
        return Shortlists(matrix, ids, matrix.weight.new_zeros(slots, size, matrix.weight.shape[1], dtype=self.dtype))

    def select(self, lists: Shortlists, slots: Tensor, ids: Tensor) -> None:
        """Give each of these slots its shortlist."""
        rows, scale = _take(lists.source.weight, ids), lists.source.scale
        lists.ids[slots] = ids
        lists.selected[slots] = rows if scale is None else rows * scale[ids][:, :, None]

    def logits(self, y: Tensor, output: Any, lists: Shortlists | None, search: SearchState) -> Tensor:
        if lists is None:
            logits = y.new_empty(len(y), output.outputs)
            self.linear(logits, y, output, "linear")
            return logits
        if output.input_factors is not None:
            y = _rotate(y, output.input_factors)
        selected = lists.selected.index_select(0, search.active[: len(y) // search.beam])
        return (y.unflatten(0, (-1, search.beam)) @ selected.transpose(1, 2)).flatten(0, 1)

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
        """Each row's likeliest ordinary tokens, best first, and then EOS and UNK, with their log-probabilities.

        PAD and what n-gram blocking bans are left out, or have the score -inf.
        """
        ids = None if lists is None else lists.ids[search.active[: len(y) // search.beam]]
        reference_search.candidates(scores, tokens, self.logits(y, output, lists, search), ids, search, rows)

    def locate(self, rows: RowIndex, segments: Tensor, search: SearchState) -> None:
        """Fill in the rows and cross-attention segments of the active slots, and extend their lineage."""
        reference_search.locate(rows, segments, search)

    def advance(self, search: SearchState, scores: Tensor, tokens: Tensor) -> None:
        """One step of beam search in each active slot that is not done."""
        reference_search.advance(search, scores, tokens)

    def backtrack(self, tokens: Tensor, sums: Tensor, search: SearchState, slots: Tensor) -> None:
        """Write out the tokens and running scores (slots x beam x length) of these slots' finished hypotheses."""
        reference_search.backtrack(tokens, sums, search, slots)


def _rotate(x: Tensor, factors: Tensor) -> Tensor:
    blocks = (F.pad(x, (0, len(factors) - x.shape[1])) * factors).reshape(-1, int8.BLOCK)
    return (blocks @ torch.from_numpy(int8.hadamard())).view(len(x), -1)


def _quantise(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(1, keepdim=True).clamp_(min=1e-30) / 127
    return (x / scale).round_(), scale


def _take(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _attention(queries: Tensor, memory: Tensor, visible: Tensor, heads: int) -> Tensor:
    """Queries are N x Q x d, memory N x L x 2d, and visible N x L."""
    q = queries.unflatten(2, (heads, -1)).transpose(1, 2)
    k, v = memory.to(q.dtype).unflatten(2, (2, heads, -1)).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(q, k, v, visible[:, None, None], scale=1.0).transpose(1, 2).flatten(2)
