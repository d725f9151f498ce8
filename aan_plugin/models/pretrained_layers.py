"""A `ModelSpec` as torch layers, with its weights' names: the engine's network, in the form that training needs.

Sentences are padded on the right. Inside, tensors are T x B x C, as in fairseq.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.models import FairseqDecoder, FairseqEncoder
from fairseq.modules import SinusoidalPositionalEmbedding
from torch import Tensor, nn

from aan_plugin.engine.spec import FIRST_POSITION, ModelSpec, StackSpec
from aan_plugin.mixers import STOCK
from aan_plugin.models.self_attention import mixer_in_slot
from aan_plugin.modules.mixer import Mixer, MixerOptions

Encoded = dict[str, Tensor]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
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


def new_mixer(spec: ModelSpec) -> Mixer:
    stack = spec.decoder
    options = MixerOptions(stack.dim, spec.mixer_ffn_dim, 0.0, spec.gate, False, stack.heads, stack.heads_dim)
    return mixer_in_slot(spec.mixer, options)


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
        memory = query if memory is None else memory
        projected = self.q_proj(query), self.k_proj(memory), self.v_proj(memory)
        q, k, v = (x.unflatten(2, (self.heads, -1)).permute(1, 2, 0, 3) for x in projected)
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask.to(q.dtype))
        return self.out_proj(mixed.permute(2, 0, 1, 3).flatten(2)), None


class FolderLayer(nn.Module):
    """An encoder's layer, and all of a decoder's but its reading of the source."""

    def __init__(self, spec: ModelSpec, stack: StackSpec, self_attn: nn.Module) -> None:
        super().__init__()
        self.normalize_before, self.activation, self.is_gated = stack.pre_norm, spec.activation, spec.gated_ffn
        self.self_attn, self.self_attn_layer_norm = self_attn, FolderNorm(spec, stack.dim)
        self.fc1, self.fc2 = nn.Linear(stack.dim, spec.fc1_outputs(stack)), nn.Linear(stack.ffn_dim, stack.dim)
        self.final_layer_norm, self.dropout = FolderNorm(spec, stack.dim), nn.Dropout(0.0)

    def forward(self, x: Tensor, mask: Tensor, source: Encoded | None = None) -> Tensor:
        x = self._add(x, self.self_attn_layer_norm, lambda y: self.self_attn(y, attn_mask=mask)[0])
        return self._add(self._read(x, source), self.final_layer_norm, self._feed_forward)

    def _read(self, x: Tensor, source: Encoded | None) -> Tensor:
        return x

    def _add(self, x: Tensor, norm: FolderNorm, sublayer: Callable[[Tensor], Tensor]) -> Tensor:
        if self.normalize_before:
            return x + self.dropout(sublayer(norm(x)))
        return norm(x + self.dropout(sublayer(x)))

    def _feed_forward(self, y: Tensor) -> Tensor:
        activate = _ACTIVATIONS[self.activation]
        if not self.is_gated:
            return self.fc2(activate(self.fc1(y)))
        left, right = self.fc1(y).chunk(2, -1)
        return self.fc2(activate(left) * right)


class FolderDecoderLayer(FolderLayer):
    def __init__(self, spec: ModelSpec) -> None:
        stack = spec.decoder
        super().__init__(spec, stack, FolderAttention(stack, stack.dim) if spec.mixer == STOCK else new_mixer(spec))
        self.encoder_attn, self.encoder_attn_layer_norm = (
            FolderAttention(stack, spec.encoder.dim),
            FolderNorm(spec, stack.dim),
        )

    def _read(self, x: Tensor, source: Encoded | None) -> Tensor:
        assert source is not None
        states, mask = source["states"], source["mask"]
        return self._add(x, self.encoder_attn_layer_norm, lambda y: self.encoder_attn(y, states, attn_mask=mask)[0])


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

    def run(self, tokens: Tensor, mask: Tensor, source: Encoded | None = None) -> Tensor:
        length, spec = tokens.shape[1], self.spec
        x = self.embed_tokens(tokens.t()) * spec.embed_scale
        if spec.positions != "none":
            table = self.embed_positions.weight if spec.positions == "learned" else sinusoids(length, spec.dim).to(x)
            x = x + table[FIRST_POSITION : FIRST_POSITION + length, None]
        if distance := spec.relative_distance:
            places = torch.arange(length, device=x.device)
            offsets = (places - places[:, None]).clamp(-distance, distance) + distance
            mask = mask + self.relative_bias.view(spec.heads, -1)[:, offsets]
        x = self.dropout(self.layernorm_embedding(x))
        for layer in self.layers:
            x = layer(x, mask, source)
        return self.layer_norm(x)


class FolderEncoder(FolderStack, FairseqEncoder):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(None)
        stack = spec.encoder
        self.build(
            spec, stack, [FolderLayer(spec, stack, FolderAttention(stack, stack.dim)) for _ in range(stack.layers)]
        )

    def forward(self, src_tokens: Tensor, src_lengths: Tensor, **unused: Any) -> Encoded:
        is_padding = torch.arange(src_tokens.shape[1], device=src_tokens.device) >= src_lengths[:, None]
        mask = torch.where(is_padding, -torch.inf, 0.0)[:, None, None]
        return {"states": self.run(src_tokens, mask), "mask": mask}


class FolderDecoder(FolderStack, FairseqDecoder):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(None)
        self.build(spec, spec.decoder, [FolderDecoderLayer(spec) for _ in range(spec.decoder.layers)])
        self.output_projection = nn.Linear(spec.decoder.dim, spec.decoder.vocabulary, spec.output_bias)

    def forward(
        self, prev_output_tokens: Tensor, encoder_out: Encoded, features_only: bool = False, **unused: Any
    ) -> tuple[Tensor, None]:
        length = prev_output_tokens.shape[1]
        future = torch.full((1, 1, length, length), -torch.inf, device=prev_output_tokens.device).triu(1)
        features = self.run(prev_output_tokens, future, encoder_out).transpose(0, 1)
        return features if features_only else self.output_projection(features), None
