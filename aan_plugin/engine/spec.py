"""What the engine needs to know of a model besides its weights. Stored in model folders, so fields never change."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.mixers import mixer_kind

BOS, PAD, EOS, UNK = range(4)
FIRST_POSITION = 2  # fairseq numbers positions from its padding id plus one

ACTIVATIONS = ("linear", "relu", "relu_squared", "gelu", "gelu_accurate", "tanh")
POSITIONS = ("sinusoidal", "learned", "none")
_CHOICES = {"activation": ACTIVATIONS, "positions": POSITIONS}

Shapes = dict[str, tuple[int, ...]]


class Unsupported(InputError):
    """The model or the search has a part that the engine lacks."""


@dataclass(frozen=True)
class StackSpec:
    """The encoder or the decoder."""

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

    def __post_init__(self) -> None:
        _check_fields(self)
        if min(self.dim, self.heads, self.max_positions) < 1 or self.dim % self.heads or self.vocabulary <= UNK:
            raise ValueError(f"impossible sizes in {self}")
        if self.final_norm and not self.pre_norm:
            raise ValueError("a final norm needs pre-norm layers")


@dataclass(frozen=True)
class ModelSpec:
    """``mixer`` is what fills the decoder's self-attention slot; "attention" is the stock Transformer."""

    encoder: StackSpec
    decoder: StackSpec
    mixer: str = "average"
    gate: bool = True
    mixer_ffn_dim: int = 0
    activation: str = "relu"

    def __post_init__(self) -> None:
        _check_fields(self)
        options = mixer_kind(self.mixer).options
        if (self.gate and "aan_gate" not in options) or (self.mixer_ffn_dim and "aan_ffn" not in options):
            raise ValueError(f"the mixer {self.mixer} has no gate or FFN")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "ModelSpec":
        stacks = {side: StackSpec(**stored[side]) for side in ("encoder", "decoder")}
        return cls(**{**stored, **stacks})

    def shapes(self) -> Shapes:
        """Every weight, by fairseq's name."""
        shapes: Shapes = {"decoder.output_projection.weight": (self.decoder.vocabulary, self.decoder.dim)}
        for side, stack in (("encoder", self.encoder), ("decoder", self.decoder)):
            d = stack.dim
            shapes[f"{side}.embed_tokens.weight"] = (stack.vocabulary, d)
            if stack.positions == "learned":
                shapes[f"{side}.embed_positions.weight"] = (stack.max_positions + FIRST_POSITION, d)
            if stack.embed_norm:
                shapes |= affine_shapes(f"{side}.layernorm_embedding", d)
            if stack.final_norm:
                shapes |= affine_shapes(f"{side}.layer_norm", d)
            layer = affine_shapes("fc1", stack.ffn_dim, d) | affine_shapes("fc2", d, stack.ffn_dim)
            layer |= affine_shapes("self_attn_layer_norm", d) | affine_shapes("final_layer_norm", d)
            if side == "encoder":
                layer |= _under("self_attn", attention_shapes(d, d))
            else:
                layer |= _under("self_attn", mixer_kind(self.mixer).engine_class().shapes(self))
                layer |= _under("encoder_attn", attention_shapes(d, self.encoder.dim))
                layer |= affine_shapes("encoder_attn_layer_norm", d)
            for i in range(stack.layers):
                shapes |= _under(f"{side}.layers.{i}", layer)
        return shapes


def affine_shapes(name: str, *shape: int) -> Shapes:
    """Of a linear layer (outputs, inputs) or a norm (width)."""
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def attention_shapes(dim: int, memory_dim: int) -> Shapes:
    inputs = {"q_proj": dim, "k_proj": memory_dim, "v_proj": memory_dim, "out_proj": dim}
    return {key: size for name, width in inputs.items() for key, size in affine_shapes(name, dim, width).items()}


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
