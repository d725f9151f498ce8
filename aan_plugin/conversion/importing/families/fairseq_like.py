"""What all families but T5 share: their configs have BART's keys, and their layers have fairseq's names."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from aan_plugin.conversion.importing.config import MOST_LAYERS, MOST_PIECES, MOST_POSITIONS, Config
from aan_plugin.conversion.importing.plan import (
    OUTPUT_BIAS,
    OUTPUT_TABLE,
    SOURCE_TABLE,
    TARGET_TABLE,
    ImportPlan,
    Recipe,
    first_stored,
)
from aan_plugin.engine.spec import UNK, ModelSpec, StackSpec

SIDES = ("encoder", "decoder")
_SHARED, _HEAD, _BIAS = "shared.weight", "lm_head.weight", "final_logits_bias"
_OUTPUTS = (_HEAD, OUTPUT_TABLE)
_LEFT_BY_FAIRSEQ = ("version", "embed_positions._float_tensor", "embed_positions.weights")


def vocabulary_size(config: Config, key: str, default: int) -> int:
    return config.size(key, default, least=UNK + 1, most=MOST_PIECES)


def read_spec(config: Config, vocabularies: tuple[int, int], activation: str, scaled: bool, **layout: Any) -> ModelSpec:
    """``activation`` and ``scaled`` are the family's defaults. ``layout`` holds fields of `StackSpec`."""
    dim = config.size("d_model", 1024)
    encoder, decoder = (
        StackSpec(
            vocabulary=vocabulary,
            layers=config.size(f"{side}_layers", 12, most=MOST_LAYERS),
            dim=dim,
            ffn_dim=config.size(f"{side}_ffn_dim", 4096),
            heads=config.heads(f"{side}_attention_heads", dim),
            max_positions=config.size("max_position_embeddings", 1024, most=MOST_POSITIONS),
            embed_scale=dim**0.5 if config.flag("scale_embedding", scaled) else 1.0,
            **layout,
        )
        for side, vocabulary in zip(SIDES, vocabularies, strict=True)
    )
    activation = config.activation("activation_function", config.get("activation_function", activation))
    return ModelSpec(encoder, decoder, mixer="attention", gate=False, activation=activation)


def plan_by_name(spec: ModelSpec, stored: Collection[str], joint: bool, tied: bool) -> ImportPlan:
    """``joint``: whether both sides have one embedding. ``tied``: whether the output layer is the target's."""
    spec = replace(spec, output_bias=_BIAS in stored)
    shapes = spec.shapes()
    recipes = {name: Recipe({name: shape}) for name, shape in shapes.items()}
    recipes |= table_recipes(spec, stored, joint, tied)
    if spec.output_bias:
        recipes[OUTPUT_BIAS] = Recipe({_BIAS: (1, *shapes[OUTPUT_BIAS])}, lambda bias: bias[0])
    left_over = (f"{side}.{name}" for side in SIDES for name in _LEFT_BY_FAIRSEQ)
    return ImportPlan(spec, recipes, {_SHARED, *left_over, *(_OUTPUTS if tied else ())})


def stores_output_layer(stored: Collection[str]) -> bool:
    return any(name in stored for name in _OUTPUTS)


def table_recipes(spec: ModelSpec, stored: Collection[str], joint: bool, tied: bool) -> dict[str, Recipe]:
    """A tied output layer is the target's embedding. Some released files hold a wrong copy under its own name."""
    outputs = list(_OUTPUTS)
    targets = [TARGET_TABLE, _SHARED, SOURCE_TABLE] if joint else [TARGET_TABLE]
    if tied:
        targets = outputs = targets + outputs
    sources = [SOURCE_TABLE, _SHARED, *targets] if joint else [SOURCE_TABLE]
    shapes = spec.shapes()
    choices = {SOURCE_TABLE: sources, TARGET_TABLE: targets, OUTPUT_TABLE: outputs}
    return {table: first_stored(names, stored, shapes[table]) for table, names in choices.items()}
