"""The sublayers that every model has: their packed weights, and their kernel calls. Each returns its output."""

from collections.abc import Sequence

from aan_plugin.engine.activations import Activations
from aan_plugin.engine.buffers import Array
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.reading import WeightReader


class FeedForward:
    def __init__(self, reader: WeightReader, prefix: str) -> None:
        self.activation, self.is_gated = reader.spec.activation, reader.spec.gated_ffn
        self.fc1 = reader.linear(prefix, "fc1")
        has_zeros = self.activation in ("relu", "relu_squared")
        self.fc2 = reader.linear_after_relu(f"{prefix}.fc2") if has_zeros else reader.linear(prefix, "fc2")

    def __call__(self, buffers: Activations) -> Array:
        if not self.is_gated:
            return buffers.project_result(buffers.project_inner(buffers.y, self.fc1, self.activation), self.fc2)
        halves = buffers.project_inner(buffers.y, self.fc1)
        buffers.kernels.gate(halves, self.activation)
        return buffers.project_result(halves[:, : self.fc1.outputs // 2], self.fc2)


class EncoderAttention:
    def __init__(self, reader: WeightReader, prefix: str, heads: Sequence[int]) -> None:
        self.heads, self.dim = len(heads), len(heads) * reader.spec.encoder.head_size
        self.qkv = reader.queries(prefix, reader.spec.encoder, "k_proj", "v_proj")
        self.out, self.bias = reader.linear(prefix, "out_proj"), reader.relative_bias("encoder", heads)

    def __call__(self, buffers: Activations, segments: Array, longest: int) -> Array:
        qkv, context, dim = buffers.project_inner(buffers.y, self.qkv), buffers.context(self.dim), self.dim
        buffers.kernels.attend(context, qkv[:, :dim], qkv[:, dim:], segments, self.heads, longest, self.bias)
        return buffers.project_result(context, self.out)


class CrossAttention:
    def __init__(self, reader: WeightReader, prefix: str, heads: int) -> None:
        self.heads, self.dim = heads, heads * reader.spec.decoder.head_size
        self.q = reader.queries(prefix, reader.spec.decoder)
        self.kv = reader.linear(prefix, "k_proj", "v_proj")
        self.out, self.grid = reader.linear(prefix, "out_proj"), reader.grid(prefix, 2 * self.dim)

    def new_memory(self, kernels: Kernels, rows: int, is_rounded: bool) -> Array:
        return kernels.keys_and_values(rows, 2 * self.dim, self.grid if is_rounded else None)

    def remember(self, encoded: Activations, memory: Array, destinations: Array) -> None:
        """Store the source's keys and values, once for all beams and steps."""
        encoded.kernels.store(memory, destinations, encoded.project_inner(encoded.y, self.kv))

    def __call__(self, buffers: Activations, memory: Array, segments: Array, beam: int) -> Array:
        queries, context = buffers.project_inner(buffers.y, self.q), buffers.context(self.dim)
        buffers.kernels.attend(context, queries, memory, segments, self.heads, beam, None)
        return buffers.project_result(context, self.out)
