"""A `ModelSpec` as torch layers, with its weights' names: the engine's network, in the form that training needs.

Sentences are padded on the right. Inside, tensors are T x B x C, as in fairseq.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from fairseq.models import FairseqDecoder, FairseqEncoder
from fairseq.modules import SinusoidalPositionalEmbedding
from torch import Tensor, nn

from aan_plugin.engine.spec import FIRST_POSITION, LayerWidths, ModelSpec, StackSpec
from aan_plugin.mixers import STOCK
from aan_plugin.models.self_attention import mixer_in_slot
from aan_plugin.modules.mixer import Mixer, MixerOptions

Encoded = dict[str, Tensor]


def _unchanged(x: Tensor) -> Tensor:
    return x


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": _unchanged,
    "relu": F.relu,
    "relu_squared": lambda x: F.relu(x).square(),
    "gelu": F.gelu,
    "gelu_accurate": partial(F.gelu, approximate="tanh"),
    "tanh": torch.tanh,
    "swish": F.silu,
}


def sinusoids(positions: int, dim: int) -> Tensor:
    """fairseq's table, whose first rows are unused."""
    return SinusoidalPositionalEmbedding.get_embedding(FIRST_POSITION + positions, dim)


def padding_mask(tokens: Tensor, lengths: Tensor) -> Tensor:
    is_padding = torch.arange(tokens.shape[1], device=tokens.device) >= lengths[:, None]
    return torch.where(is_padding, -torch.inf, 0.0)[:, None, None]


def future_mask(tokens: Tensor) -> Tensor:
    length = tokens.shape[1]
    return torch.full((1, 1, length, length), -torch.inf, device=tokens.device).triu(1)


def new_mixer(spec: ModelSpec, layer: int) -> Mixer:
    stack = spec.for_mixer(layer).decoder
    sizes = stack.heads, stack.heads_dim
    return mixer_in_slot(
        spec.mixer, MixerOptions(stack.dim, spec.mixer_ffn_dim, 0.0, spec.gate, False, *sizes, spec.lag)
    )


class FolderNorm(nn.Module):
    def __init__(self, spec: ModelSpec, dim: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(dim)), nn.Parameter(torch.zeros(dim))
        self.centred, self.epsilon = not spec.rms_norm, spec.norm_epsilon

    def forward(self, x: Tensor) -> Tensor:
        if self.centred:
            return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.epsilon)
        return F.rms_norm(x, list(self.weight.shape), self.weight, self.epsilon) + self.bias


class FolderAttention(nn.Module):
    def __init__(self, stack: StackSpec, memory_dim: int) -> None:
        super().__init__()
        self.heads = stack.heads
        self.q_proj = nn.Linear(stack.dim, stack.heads_dim)
        self.k_proj = nn.Linear(memory_dim, stack.heads_dim)
        self.v_proj = nn.Linear(memory_dim, stack.heads_dim)
        self.out_proj = nn.Linear(stack.heads_dim, stack.dim)

    def forward(self, query: Tensor, memory: Tensor | None = None, *, attn_mask: Tensor) -> tuple[Tensor, None]:
        """``attn_mask`` is added to the scores, which are B x heads x queries x keys."""
        return self.out_proj(self.gather(query, memory, attn_mask)), None

    def gather(self, query: Tensor, memory: Tensor | None, attn_mask: Tensor) -> Tensor:
        """What the output matrix reads."""
        memory = query if memory is None else memory
        projected = self.q_proj(query), self.k_proj(memory), self.v_proj(memory)
        q, k, v = (x.unflatten(2, (self.heads, -1)).permute(1, 2, 0, 3) for x in projected)
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask.to(q.dtype))
        return mixed.permute(2, 0, 1, 3).flatten(2)


class Sublayer(NamedTuple):
    """A residual branch, taken apart before its output matrix. Where pruning has removed it, ``output`` is None.

    A mixer is all ``inner``.
    """

    layer: "FolderLayer"
    norm: FolderNorm
    inner: Callable[[Tensor], Tensor]
    output: Any

    def hidden(self, x: Tensor) -> Tensor:
        if self.output is None:
            return x
        return self.inner(self.norm(x) if self.layer.normalize_before else x)

    def summed(self, x: Tensor, hidden: Tensor) -> Tensor:
        return x if self.output is None else x + self.layer.dropout(self.output(hidden))

    def normalised(self, x: Tensor) -> Tensor:
        return x if self.layer.normalize_before else self.norm(x)

    def finish(self, x: Tensor, hidden: Tensor) -> Tensor:
        return self.normalised(self.summed(x, hidden))


class FolderLayer(nn.Module):
    """An encoder's layer, and all of a decoder's but its reading of the source."""

    def __init__(self, spec: ModelSpec, stack: StackSpec, widths: LayerWidths, self_attn: Any) -> None:
        super().__init__()
        self.normalize_before, self.activation, self.is_gated = stack.pre_norm, spec.activation, spec.gated_ffn
        self.self_attn, self.self_attn_layer_norm = self_attn, FolderNorm(spec, stack.dim)
        self.fc1: Any = nn.Linear(stack.dim, spec.fc1_outputs(widths.ffn_dim)) if widths.ffn_dim else None
        self.fc2 = nn.Linear(widths.ffn_dim, stack.dim) if widths.ffn_dim else None
        self.final_layer_norm, self.dropout = FolderNorm(spec, stack.dim), nn.Dropout(0.0)

    def forward(self, x: Tensor, mask: Tensor, source: Encoded | None = None) -> Tensor:
        sublayers = self.sublayers(mask, source)
        if self.self_attn is not None:  # called whole, since it may have hooks
            sublayers["self_attn"] = self._mixing(mask)
        for sublayer in sublayers.values():
            x = sublayer.finish(x, sublayer.hidden(x))
        return x

    def sublayers(self, mask: Tensor, source: Encoded | None) -> dict[str, Sublayer]:
        """In their order. Only an attention can be taken apart, and not a mixer."""
        is_mixer = isinstance(self.self_attn, Mixer)
        return {
            "self_attn": self._mixing(mask)
            if is_mixer
            else self._attending(self.self_attn_layer_norm, self.self_attn, None, mask),
            "ffn": Sublayer(self, self.final_layer_norm, self._activated, self.fc2),
        }

    def unused_norms(self) -> list[FolderNorm]:
        """Those that come before a removed sublayer."""
        parts = {
            "self_attn": "self_attn_layer_norm",
            "encoder_attn": "encoder_attn_layer_norm",
            "fc1": "final_layer_norm",
        }
        removed = [norm for part, norm in parts.items() if hasattr(self, part) and getattr(self, part) is None]
        return [getattr(self, norm) for norm in removed if self.normalize_before]

    def _mixing(self, mask: Tensor) -> Sublayer:
        return Sublayer(self, self.self_attn_layer_norm, lambda y: self.self_attn(y, attn_mask=mask)[0], _unchanged)

    def _attending(self, norm: FolderNorm, attention: Any, memory: Tensor | None, mask: Tensor) -> Sublayer:
        return Sublayer(self, norm, lambda y: attention.gather(y, memory, mask), getattr(attention, "out_proj", None))

    def _activated(self, y: Tensor) -> Tensor:
        activate = _ACTIVATIONS[self.activation]
        if not self.is_gated:
            return activate(self.fc1(y))
        left, right = self.fc1(y).chunk(2, -1)
        return activate(left) * right


class FolderDecoderLayer(FolderLayer):
    def __init__(self, spec: ModelSpec, number: int) -> None:
        stack = spec.decoder
        widths = stack.widths_of(number)
        mixer = _attention(stack, len(widths.self_heads), stack.dim) if spec.mixer == STOCK else new_mixer(spec, number)
        super().__init__(spec, stack, widths, mixer)
        self.encoder_attn = _attention(stack, widths.cross_heads, spec.encoder.dim)
        self.encoder_attn_layer_norm = FolderNorm(spec, stack.dim)

    def sublayers(self, mask: Tensor, source: Encoded | None) -> dict[str, Sublayer]:
        assert source is not None
        own = super().sublayers(mask, source)
        reading = self._attending(self.encoder_attn_layer_norm, self.encoder_attn, source["states"], source["mask"])
        return {"self_attn": own["self_attn"], "encoder_attn": reading, "ffn": own["ffn"]}


def _attention(stack: StackSpec, heads: int, memory_dim: int) -> FolderAttention | None:
    return FolderAttention(stack.with_heads(heads), memory_dim) if heads else None


class FolderStack(nn.Module):
    """What the encoder and the decoder have in common."""

    def build(self, spec: ModelSpec, stack: StackSpec, layers: list[FolderLayer]) -> None:
        self.spec = stack
        self.embed_tokens = nn.Embedding(stack.vocabulary, stack.dim)
        if stack.positions == "learned":
            self.embed_positions = nn.Embedding(FIRST_POSITION + stack.max_positions, stack.dim)
        if stack.relative_distance:
            self.relative_bias = nn.Parameter(torch.zeros(stack.heads * (2 * stack.relative_distance + 1)))
        self.layernorm_embedding = FolderNorm(spec, stack.dim) if stack.embed_norm else nn.Identity()
        self.dropout = nn.Dropout(0.0)
        self.layers = nn.ModuleList(layers)
        self.layer_norm = FolderNorm(spec, stack.dim) if stack.final_norm else nn.Identity()

    def max_positions(self) -> int:
        return self.spec.max_positions

    def embed(self, tokens: Tensor) -> Tensor:
        length, spec = tokens.shape[1], self.spec
        x = self.embed_tokens(tokens.t()) * spec.embed_scale
        if spec.positions != "none":
            table = self.embed_positions.weight if spec.positions == "learned" else sinusoids(length, spec.dim).to(x)
            x = x + table[FIRST_POSITION : FIRST_POSITION + length, None]
        return self.dropout(self.layernorm_embedding(x))

    def self_mask(self, layer: int, mask: Tensor, length: int) -> Tensor:
        """``mask``, with the relative bias of that layer's heads."""
        if not (distance := self.spec.relative_distance):
            return mask
        places = torch.arange(length, device=mask.device)
        offsets = (places - places[:, None]).clamp(-distance, distance) + distance
        heads = list(self.spec.widths_of(layer).self_heads)
        return mask + self.relative_bias.view(self.spec.heads, -1)[heads][:, offsets]

    def run(self, tokens: Tensor, mask: Tensor, source: Encoded | None = None) -> Tensor:
        x = self.embed(tokens)
        for number, layer in enumerate(self.layers):
            x = layer(x, self.self_mask(number, mask, len(x)), source)
        return self.layer_norm(x)


class FolderEncoder(FolderStack, FairseqEncoder):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(None)
        stack = spec.encoder
        layers = [
            FolderLayer(spec, stack, widths, _attention(stack, len(widths.self_heads), stack.dim))
            for widths in map(stack.widths_of, range(stack.layers))
        ]
        self.build(spec, stack, layers)

    def forward(self, src_tokens: Tensor, src_lengths: Tensor, **unused: Any) -> Encoded:
        mask = padding_mask(src_tokens, src_lengths)
        return {"states": self.run(src_tokens, mask), "mask": mask}


class FolderDecoder(FolderStack, FairseqDecoder):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(None)
        self.build(spec, spec.decoder, [FolderDecoderLayer(spec, i) for i in range(spec.decoder.layers)])
        self.output_projection = nn.Linear(spec.decoder.dim, spec.decoder.vocabulary, spec.output_bias)

    def forward(
        self, prev_output_tokens: Tensor, encoder_out: Encoded, features_only: bool = False, **unused: Any
    ) -> tuple[Tensor, None]:
        features = self.run(prev_output_tokens, future_mask(prev_output_tokens), encoder_out).transpose(0, 1)
        return features if features_only else self.output_projection(features), None
