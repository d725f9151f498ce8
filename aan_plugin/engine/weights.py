"""A whole model's weights, packed as the kernels want them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from aan_plugin.engine.buffers import Array
from aan_plugin.engine.kernels.contract import Embedding, Kernels, Norm, PackedMatrix
from aan_plugin.engine.mixers import StepMixer
from aan_plugin.engine.reading import WeightReader
from aan_plugin.engine.rounding import Rounding
from aan_plugin.engine.selector import Selector
from aan_plugin.engine.spec import FIRST_POSITION, ModelSpec, StackSpec
from aan_plugin.engine.sublayers import CrossAttention, EncoderAttention, FeedForward
from aan_plugin.mixers import mixer_kind

_ENCODER_NORMS = ("self_attn_layer_norm", "final_layer_norm")
_DECODER_NORMS = ("self_attn_layer_norm", "encoder_attn_layer_norm", "final_layer_norm")


class EncoderLayer(NamedTuple):
    """A sublayer that pruning has removed is None."""

    attention: EncoderAttention | None
    ffn: FeedForward | None


class DecoderLayer(NamedTuple):
    mixer: StepMixer
    cross_attention: CrossAttention | None
    ffn: FeedForward | None


class Stack:
    """All of the encoder or the decoder but its sublayers.

    Attributes:
        first_norm: what runs before the first sublayer.
        norms: for each layer, what runs after each of its residual sums. That is the sublayer's own norm in a post-norm
            model, and the next sublayer's (or the final one) in a pre-norm model.
    """

    def __init__(self, reader: WeightReader, side: str, embedding: Embedding, norm_names: tuple[str, ...]) -> None:
        self.spec: StackSpec = getattr(reader.spec, side)
        self.embedding, self.embed_norm = embedding, reader.norm(f"{side}.layernorm_embedding")
        self._learned_positions = None
        if self.spec.positions == "learned":
            self._learned_positions = reader.buffer(f"{side}.embed_positions.weight")[FIRST_POSITION:]

        norms = [reader.norm(f"{side}.layers.{i}.{name}") for i in range(self.spec.layers) for name in norm_names]
        self.first_norm: Norm | None = None
        if self.spec.pre_norm:
            self.first_norm, *norms = [*norms, reader.norm(f"{side}.layer_norm")]
        self.norms = [norms[start : start + len(norm_names)] for start in range(0, len(norms), len(norm_names))]

    def position_table(self, kernels: Kernels, length: int) -> Array:
        """What is added to the embedding at each of the first ``length`` positions, in fp32."""
        if self._learned_positions is not None:
            return self._learned_positions
        if self.spec.positions == "sinusoidal":
            return kernels.upload(sinusoids(length, self.spec.dim))
        return kernels.upload(np.zeros((length, self.spec.dim), np.float32))


def sinusoids(length: int, dim: int) -> np.ndarray:
    """As fairseq makes them, in fp32. Each function is taken in fp64 and rounded, which is the same on any machine."""
    table, half = np.zeros((length, dim), np.float32), dim // 2
    exponents = np.arange(half, dtype=np.float32) * np.float32(-math.log(10000) / max(half - 1, 1))
    rates = np.exp(exponents, dtype=np.float64).astype(np.float32)
    angles = np.arange(FIRST_POSITION, FIRST_POSITION + length, dtype=np.float32)[:, None] * rates
    table[:, :half] = np.sin(angles, dtype=np.float64)
    table[:, half : 2 * half] = np.cos(angles, dtype=np.float64)
    return table


class Weights:
    """``matrices`` has the layers' own, by name."""

    def __init__(
        self, spec: ModelSpec, tensors: Mapping[str, Any], kernels: Kernels, selector: Selector | None = None
    ) -> None:
        self.spec = spec
        self.selector = None if selector is None else selector.pack(spec.decoder, kernels)
        reader = WeightReader(spec, tensors, kernels, Rounding() if selector is None else selector.rounding)
        self.matrices = reader.matrices
        # The largest weights come first, so that their fp32 copies are gone before the layers take any memory.
        source_embedding, target_embedding, self.output = _vocabulary_weights(reader)
        self.encoder = Stack(reader, "encoder", source_embedding, _ENCODER_NORMS)
        self.decoder = Stack(reader, "decoder", target_embedding, _DECODER_NORMS)
        self.encoder_layers = [_encoder_layer(reader, i) for i in range(spec.encoder.layers)]
        self.decoder_layers = [_decoder_layer(reader, i) for i in range(spec.decoder.layers)]


def _vocabulary_weights(reader: WeightReader) -> tuple[Embedding, Embedding, PackedMatrix]:
    """The two embeddings, which are one if they are tied, and the output matrix."""
    kernels = reader.kernels
    names = "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "decoder.output_projection.weight"
    source, target, output = map(reader.fetch, names)
    source_embedding = target_embedding = kernels.pack_embedding(reader.array(names[0], source))
    target_table = reader.array(names[1], target)
    if target is not source:
        target_embedding = kernels.pack_embedding(target_table)
    output_matrix = target_table if output is target else reader.array(names[2], output)
    bias = reader.array("decoder.output_projection.bias") if reader.spec.output_bias else None
    return source_embedding, target_embedding, kernels.pack(output_matrix, bias)


def _encoder_layer(reader: WeightReader, number: int) -> EncoderLayer:
    prefix, widths = f"encoder.layers.{number}", reader.spec.encoder.widths_of(number)
    attention = EncoderAttention(reader, f"{prefix}.self_attn", widths.self_heads) if widths.self_heads else None
    return EncoderLayer(attention, FeedForward(reader, prefix) if widths.ffn_dim else None)


def _decoder_layer(reader: WeightReader, number: int) -> DecoderLayer:
    prefix, widths = f"decoder.layers.{number}", reader.spec.decoder.widths_of(number)
    mixer = mixer_kind(reader.spec.mixer).engine_class()(reader.for_mixer(number), f"{prefix}.self_attn")
    cross = CrossAttention(reader, f"{prefix}.encoder_attn", widths.cross_heads) if widths.cross_heads else None
    return DecoderLayer(mixer, cross, FeedForward(reader, prefix) if widths.ffn_dim else None)
