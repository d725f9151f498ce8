"""What the engine needs to know of a model besides its weights. Model folders store it, so fields are only added."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple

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


class LayerWidths(NamedTuple):
    """What pruning left of a layer. A sublayer with nothing left has no weights, and adds nothing.

    Attributes:
        self_heads: the numbers of the self-attention's heads, by which each finds its relative bias.
    """

    self_heads: tuple[int, ...]
    cross_heads: int
    ffn_dim: int


@dataclass(frozen=True)
class StackSpec:
    """The encoder or the decoder.

    Attributes:
        attention_dim: the width of all heads together, if that is not ``dim``.
        relative_distance: above 0, self-attention adds a bias for each head and each ``key - query``, clamped to this
            distance. All layers share ``relative_bias``, which is heads x (2 * distance + 1), stored flat.
        widths: each layer's, if it was pruned. The other sizes are then those from before, and the greatest.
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
    widths: tuple = ()  # of LayerWidths

    def __post_init__(self) -> None:
        _check_fields(self)
        if min(self.dim, self.heads, self.max_positions) < 1 or self.heads_dim % self.heads or self.vocabulary <= UNK:
            raise ValueError(f"impossible sizes in {self}")
        if self.final_norm and not self.pre_norm:
            raise ValueError("a final norm needs pre-norm layers")
        if self.widths and (len(self.widths) != self.layers or not all(map(self._has_room_for, self.widths))):
            raise ValueError(f"impossible widths in {self}")

    def _has_room_for(self, layer: LayerWidths) -> bool:
        are_heads = list(layer.self_heads) == [head for head in range(self.heads) if head in layer.self_heads]
        return are_heads and layer.cross_heads in range(self.heads + 1) and layer.ffn_dim in range(self.ffn_dim + 1)

    def widths_of(self, layer: int) -> LayerWidths:
        return self.widths[layer] if self.widths else LayerWidths(tuple(range(self.heads)), self.heads, self.ffn_dim)

    def with_heads(self, heads: int) -> "StackSpec":
        """The stack as an attention with so many of its heads sees it."""
        if not self.widths:
            return self
        return replace(self, heads=heads, attention_dim=heads * self.head_size, widths=())

    @property
    def head_size(self) -> int:
        return self.heads_dim // self.heads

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
        lag: the projected mixer's channels may read their state from before the current position.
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
    lag: bool = False

    def __post_init__(self) -> None:
        _check_fields(self)
        options = mixer_kind(self.mixer).options
        has_more = (self.gate and "aan_gate" not in options) or (self.mixer_ffn_dim and "aan_ffn" not in options)
        if has_more and self.mixer in BUILT_IN:  # a user's step may be registered without its layer and its options
            raise ValueError(f"the mixer {self.mixer} has no gate or FFN")
        if self.lag and self.mixer != "projected":
            raise ValueError(f"the mixer {self.mixer} has no lag")
        if not all(layer.self_heads for layer in self.decoder.widths):
            raise ValueError("a decoder layer cannot do without its mixer")

    @property
    def is_pruned(self) -> bool:
        return bool(self.encoder.widths or self.decoder.widths)

    def to_dict(self) -> dict[str, Any]:
        """Without the fields of format 3 that it does not use."""
        stored = asdict(self)
        if not self.lag:
            del stored["lag"]
        for side in ("encoder", "decoder"):
            if widths := stored[side].pop("widths"):
                stored[side]["widths"] = [layer._asdict() for layer in widths]
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "ModelSpec":
        def stack(own: dict[str, Any]) -> StackSpec:
            layers = own.get("widths", ())
            widths = tuple(LayerWidths(**{**layer, "self_heads": tuple(layer["self_heads"])}) for layer in layers)
            return StackSpec(**{**own, "widths": widths})

        return cls(**{**stored, **{side: stack(stored[side]) for side in ("encoder", "decoder")}})

    def fc1_outputs(self, ffn_dim: int) -> int:
        return 2 * ffn_dim if self.gated_ffn else ffn_dim

    def for_mixer(self, layer: int) -> "ModelSpec":
        """The model as that decoder layer's mixer sees it."""
        return replace(self, decoder=self.decoder.with_heads(len(self.decoder.widths_of(layer).self_heads)))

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
            for i in range(stack.layers):
                shapes |= _under(f"{side}.layers.{i}", self._layer_shapes(side, i))
        return shapes

    def _layer_shapes(self, side: str, number: int) -> Shapes:
        stack: StackSpec = getattr(self, side)
        d, (self_heads, cross_heads, ffn_dim) = stack.dim, stack.widths_of(number)
        layer: Shapes = {}
        if ffn_dim:
            layer |= affine_shapes("fc1", self.fc1_outputs(ffn_dim), d) | affine_shapes("fc2", d, ffn_dim)
        layer |= affine_shapes("self_attn_layer_norm", d) | affine_shapes("final_layer_norm", d)
        if side == "encoder":
            return layer | _under(
                "self_attn", attention_shapes(stack.with_heads(len(self_heads)), d) if self_heads else {}
            )
        layer |= _under("self_attn", mixer_kind(self.mixer).engine_class().shapes(self.for_mixer(number)))
        if cross_heads:
            layer |= _under("encoder_attn", attention_shapes(stack.with_heads(cross_heads), self.encoder.dim))
        return layer | affine_shapes("encoder_attn_layer_norm", d)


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
