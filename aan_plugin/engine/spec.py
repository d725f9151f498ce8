"""What the engine needs to know of a model besides its weights. Model folders store it, so fields are only added."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.mixers import BUILT_IN, mixer_kind

BOS, PAD, EOS, UNK = range(4)
FIRST_POSITION = 2  # fairseq numbers positions from its padding id plus one

ACTIVATIONS = ("linear", "relu", "relu_squared", "gelu", "gelu_accurate", "tanh", "swish")
POSITIONS = ("sinusoidal", "learned", "none")
_CHOICES = {"activation": ACTIVATIONS, "positions": POSITIONS}

Shapes = dict[str, tuple[int, ...]]


class Unsupported(InputError):
    """The model or the search has a part that the engine lacks."""


@dataclass(frozen=True)
class StackSpec:
    """The encoder or the decoder.

    Attributes:
        attention_dim: the width of all heads together, if that is not ``dim``.
        relative_distance: above 0, self-attention adds a bias for each head and each ``key - query``, clamped to this
            distance. All layers share ``relative_bias``, which is heads x (2 * distance + 1), stored flat.
    """

    vocabulary: int
    layers: int
    dim: int
    ffn_dim: int
    heads: int
    max_positions: int = 1024
    positions: str = "sinusoidal"
    embed_scale: float = 1.0
    embed_norm: bool = False
    pre_norm: bool = False
    final_norm: bool = False
    attention_dim: int = 0
    relative_distance: int = 0

    def __post_init__(self) -> None:
        _check_fields(self)
        if min(self.dim, self.heads, self.max_positions) < 1 or self.heads_dim % self.heads or self.vocabulary <= UNK:
            raise ValueError(f"impossible sizes in {self}")
        if self.final_norm and not self.pre_norm:
            raise ValueError("a final norm needs pre-norm layers")

    @property
    def heads_dim(self) -> int:
        return self.attention_dim or self.dim


@dataclass(frozen=True)
class ModelSpec:
    """
    Attributes:
        mixer: what fills the decoder's self-attention slot; "attention" is the stock Transformer.
        gated_ffn: ``fc1`` has twice the outputs, and the activation of the first half is multiplied by the second.
        rms_norm: norms do not subtract the mean.
        fits_fp16: False if its activations are known to overflow fp16.
    """

    encoder: StackSpec
    decoder: StackSpec
    mixer: str = "average"
    gate: bool = True
    mixer_ffn_dim: int = 0
    activation: str = "relu"
    gated_ffn: bool = False
    rms_norm: bool = False
    norm_epsilon: float = 1e-5
    output_bias: bool = False
    fits_fp16: bool = True

    def __post_init__(self) -> None:
        _check_fields(self)
        options = mixer_kind(self.mixer).options
        has_more = (self.gate and "aan_gate" not in options) or (self.mixer_ffn_dim and "aan_ffn" not in options)
        if has_more and self.mixer in BUILT_IN:  # a user's step may be registered without its layer and its options
            raise ValueError(f"the mixer {self.mixer} has no gate or FFN")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "ModelSpec":
        stacks = {side: StackSpec(**stored[side]) for side in ("encoder", "decoder")}
        return cls(**{**stored, **stacks})

    def fc1_outputs(self, stack: StackSpec) -> int:
        return 2 * stack.ffn_dim if self.gated_ffn else stack.ffn_dim

    def shapes(self) -> Shapes:
        """Every weight, by fairseq's name."""
        shapes: Shapes = {"decoder.output_projection.weight": (self.decoder.vocabulary, self.decoder.dim)}
        if self.output_bias:
            shapes["decoder.output_projection.bias"] = (self.decoder.vocabulary,)
        for side, stack in (("encoder", self.encoder), ("decoder", self.decoder)):
            d = stack.dim
            shapes[f"{side}.embed_tokens.weight"] = (stack.vocabulary, d)
            if stack.positions == "learned":
                shapes[f"{side}.embed_positions.weight"] = (stack.max_positions + FIRST_POSITION, d)
            if stack.relative_distance:
                shapes[f"{side}.relative_bias"] = (stack.heads * (2 * stack.relative_distance + 1),)
            if stack.embed_norm:
                shapes |= affine_shapes(f"{side}.layernorm_embedding", d)
            if stack.final_norm:
                shapes |= affine_shapes(f"{side}.layer_norm", d)
            layer = affine_shapes("fc1", self.fc1_outputs(stack), d) | affine_shapes("fc2", d, stack.ffn_dim)
            layer |= affine_shapes("self_attn_layer_norm", d) | affine_shapes("final_layer_norm", d)
            if side == "encoder":
                layer |= _under("self_attn", attention_shapes(stack, d))
            else:
                layer |= _under("self_attn", mixer_kind(self.mixer).engine_class().shapes(self))
                layer |= _under("encoder_attn", attention_shapes(stack, self.encoder.dim))
                layer |= affine_shapes("encoder_attn_layer_norm", d)
            for i in range(stack.layers):
                shapes |= _under(f"{side}.layers.{i}", layer)
        return shapes


def affine_shapes(name: str, *shape: int) -> Shapes:
    """Of a linear layer (outputs, inputs) or a norm (width)."""
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def attention_shapes(stack: StackSpec, memory_dim: int) -> Shapes:
    shapes: Shapes = {}
    for name, inputs in (("q_proj", stack.dim), ("k_proj", memory_dim), ("v_proj", memory_dim)):
        shapes |= affine_shapes(name, stack.heads_dim, inputs)
    return shapes | affine_shapes("out_proj", stack.dim, stack.heads_dim)


def _under(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def _check_fields(spec: Any) -> None:
    for field in fields(spec):
        value = getattr(spec, field.name)
        kinds: Any = (int, float) if field.type is float else field.type
        if not isinstance(value, kinds) or value not in _CHOICES.get(field.name, [value]):
            raise ValueError(f"{field.name} cannot be {value!r}")
        if field.type is int and value < 0:
            raise ValueError(f"{field.name} cannot be negative")
