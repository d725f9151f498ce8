"""What the engine needs to know of a model besides its weights. Stored in model folders, so fields never change."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from aan_plugin.errors import InputError

BOS, PAD, EOS, UNK = range(4)
FIRST_POSITION = 2  # fairseq numbers positions from its padding id plus one

ACTIVATIONS = ("linear", "relu", "relu_squared", "gelu", "gelu_accurate", "tanh")
MIXERS = ("average", "decay", "ssru", "attention")
POSITIONS = ("sinusoidal", "learned", "none")
_CHOICES = {"activation": ACTIVATIONS, "mixer": MIXERS, "positions": POSITIONS}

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
        if self.mixer in ("ssru", "attention") and (self.gate or self.mixer_ffn_dim):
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
                shapes |= _affine(f"{side}.layernorm_embedding", d)
            if stack.final_norm:
                shapes |= _affine(f"{side}.layer_norm", d)
            layer = _affine("fc1", stack.ffn_dim, d) | _affine("fc2", d, stack.ffn_dim)
            layer |= _affine("self_attn_layer_norm", d) | _affine("final_layer_norm", d)
            if side == "encoder":
                layer |= _attention("self_attn", d, d)
            else:
                layer |= self._mixer_shapes()
                layer |= _attention("encoder_attn", d, self.encoder.dim) | _affine("encoder_attn_layer_norm", d)
            shapes |= {f"{side}.layers.{i}.{name}": size for i in range(stack.layers) for name, size in layer.items()}
        return shapes

    def _mixer_shapes(self) -> Shapes:
        d, inner = self.decoder.dim, self.mixer_ffn_dim
        if self.mixer == "attention":
            return _attention("self_attn", d, d)
        if self.mixer == "ssru":
            return _affine("self_attn.forget", d, d) | {"self_attn.value.weight": (d, d)}
        shapes: Shapes = {"self_attn.decay": (d,)} if self.mixer == "decay" else {}
        if inner:
            shapes |= _affine("self_attn.fc1", inner, d) | _affine("self_attn.fc2", d, inner)
        return shapes | (_affine("self_attn.gate", 2 * d, 2 * d) if self.gate else {})


def _affine(name: str, *shape: int) -> Shapes:
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _attention(name: str, dim: int, memory_dim: int) -> Shapes:
    inputs = {"q": dim, "k": memory_dim, "v": memory_dim, "out": dim}
    return {key: size for part, n in inputs.items() for key, size in _affine(f"{name}.{part}_proj", dim, n).items()}


def _check_fields(spec: Any) -> None:
    for field in fields(spec):
        value = getattr(spec, field.name)
        kinds: Any = (int, float) if field.type is float else field.type
        if not isinstance(value, kinds) or value not in _CHOICES.get(field.name, [value]):
            raise ValueError(f"{field.name} cannot be {value!r}")
        if field.type is int and value < 0:
            raise ValueError(f"{field.name} cannot be negative")
