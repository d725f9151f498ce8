"""T5, Flan-T5 and MADLAD-400: RMS norms, no biases, unscaled attention, and a bias for each relative position."""

import math
from collections.abc import Collection
from functools import partial

import torch
from torch import Tensor

from aan_plugin.conversion.importing.config import MOST_LAYERS, MOST_POSITIONS, Config
from aan_plugin.conversion.importing.families.fairseq_like import (
    SIDES,
    stores_output_layer,
    table_recipes,
    vocabulary_size,
)
from aan_plugin.conversion.importing.plan import ImportPlan, Recipe, zeros
from aan_plugin.engine.spec import ModelSpec, Shapes, StackSpec

MAX_POSITIONS = 1024  # T5 has no limit of its own. It was trained on 512, and Flan-T5 on more.
_SPARE = ("shared.weight", "lm_head.weight", "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight")
_SELF, _CROSS = ("self_attn", "SelfAttention"), ("encoder_attn", "EncDecAttention")
_PROJECTIONS = {"q_proj": "q", "k_proj": "k", "v_proj": "v", "out_proj": "o"}


def plan(config: Config, stored: Collection[str]) -> ImportPlan:
    buckets = config.size("relative_attention_num_buckets", 32, least=4, most=MOST_POSITIONS)
    distance = config.size("relative_attention_max_distance", 128, least=buckets // 2 + 1, most=MOST_POSITIONS)
    spec = _read_spec(config, distance)
    tied = config.flag("tie_word_embeddings", True)
    is_scaled = config.flag("scale_decoder_outputs", tied)
    output_scale = spec.decoder.dim**-0.5 if is_scaled else 1.0
    # transformers 5 saves every T5 as tied. One with an output layer of its own is told by its unscaled outputs.
    tied = tied and (is_scaled or not stores_output_layer(stored))
    shapes = spec.shapes()
    recipes = {name: zeros(shape) for name, shape in shapes.items() if name.endswith(".bias")}
    recipes |= table_recipes(spec, stored, joint=True, tied=tied)

    def take(ours: str, theirs: str, factor: float = 1.0) -> None:
        recipe = Recipe({f"{theirs}.weight": shapes[f"{ours}.weight"]})
        recipes[f"{ours}.weight"] = recipe if factor == 1 else recipe._replace(make=lambda weight: weight * factor)

    for side, stack in zip(SIDES, (spec.encoder, spec.decoder), strict=True):
        is_encoder = side == "encoder"
        take(f"{side}.layer_norm", f"{side}.final_layer_norm", 1.0 if is_encoder else output_scale)
        table: Shapes = {f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight": (buckets, stack.heads)}
        recipes[f"{side}.relative_bias"] = Recipe(table, partial(_by_offset, stack.relative_distance, is_encoder))
        query_scale = (stack.heads_dim // stack.heads) ** 0.5  # undoes the engine's
        attentions = [_SELF] if is_encoder else [_SELF, _CROSS]
        for i in range(stack.layers):
            layer, block = f"{side}.layers.{i}", f"{side}.block.{i}.layer"
            for j, (attention, module) in enumerate(attentions):
                take(f"{layer}.{attention}_layer_norm", f"{block}.{j}.layer_norm")
                for ours, theirs in _PROJECTIONS.items():
                    factor = query_scale if theirs == "q" else 1.0
                    take(f"{layer}.{attention}.{ours}", f"{block}.{j}.{module}.{theirs}", factor)
            ffn = f"{block}.{len(attentions)}"
            take(f"{layer}.final_layer_norm", f"{ffn}.layer_norm")
            take(f"{layer}.fc2", f"{ffn}.DenseReluDense.wo")
            if spec.gated_ffn:
                halves: Shapes = {f"{ffn}.DenseReluDense.wi_{n}.weight": (stack.ffn_dim, stack.dim) for n in (0, 1)}
                recipes[f"{layer}.fc1.weight"] = Recipe(halves, lambda *weights: torch.cat(weights))
            else:
                take(f"{layer}.fc1", f"{ffn}.DenseReluDense.wi")
    return ImportPlan(spec, recipes, _SPARE)


def _read_spec(config: Config, distance: int) -> ModelSpec:
    heads, layers = config.size("num_heads", 8), config.size("num_layers", 6, most=MOST_LAYERS)
    stack = partial(
        StackSpec,
        vocabulary=vocabulary_size(config, "vocab_size", 32128),
        dim=config.size("d_model", 512),
        ffn_dim=config.size("d_ff", 2048),
        heads=heads,
        attention_dim=heads * config.size("d_kv", 64),
        max_positions=MAX_POSITIONS,
        positions="none",
        relative_distance=distance,
        pre_norm=True,
        final_norm=True,
    )
    ffn = str(config.get("feed_forward_proj", "relu"))
    # A saved config also holds the two values that follow from that one, and transformers lets them win.
    key = "dense_act_fn" if config.get("dense_act_fn") else "feed_forward_proj"
    activation = config.get("dense_act_fn", "gelu_new" if ffn == "gated-gelu" else ffn.removeprefix("gated-"))
    return ModelSpec(
        encoder=stack(layers=layers),
        decoder=stack(layers=config.size("num_decoder_layers", layers, most=MOST_LAYERS)),
        mixer="attention",
        gate=False,
        activation=config.activation(key, activation),
        gated_ffn=config.flag("is_gated_act", ffn.startswith("gated-")),
        rms_norm=True,
        norm_epsilon=config.number("layer_norm_epsilon", 1e-6),
        fits_fp16=False,
    )


def _by_offset(distance: int, two_way: bool, table: Tensor) -> Tensor:
    """From buckets x heads to heads x offsets, where an offset is key - query.

    Each direction has its buckets: half for one offset each, and half that widen logarithmically up to ``distance``.
    The arithmetic is in fp32 and in transformers' order, since some offsets lie on a bucket's edge.
    """
    offsets = torch.arange(-distance, distance + 1)
    count = len(table) // 2 if two_way else len(table)
    gaps = offsets.abs() if two_way else (-offsets).clamp(min=0)
    exact = count // 2
    widened = torch.log(gaps.clamp(min=exact).float() / exact) / math.log(distance / exact) * (count - exact)
    buckets = torch.where(gaps < exact, gaps, (exact + widened.long()).clamp(max=count - 1))
    if two_way:
        buckets += count * (offsets > 0)
    return table[buckets].T.flatten()
