"""Marian (OPUS-MT): a post-norm Transformer with an output bias and a position table of its own."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from aan_plugin.conversion.importing.config import Config
from aan_plugin.conversion.importing.families.fairseq_like import SIDES, plan_by_name, read_spec, vocabulary_size
from aan_plugin.conversion.importing.plan import ImportPlan, Recipe
from aan_plugin.engine.spec import FIRST_POSITION


def plan(config: Config, stored: Collection[str]) -> ImportPlan:
    joint = config.flag("share_encoder_decoder_embeddings", True)
    source_size = vocabulary_size(config, "vocab_size", 58101)
    target_size = source_size if joint else vocabulary_size(config, "decoder_vocab_size", source_size)
    spec = read_spec(config, (source_size, target_size), activation="gelu", scaled=False, positions="learned")
    found = plan_by_name(spec, stored, joint, tied=config.flag("tie_word_embeddings", True))
    shape = spec.encoder.max_positions, spec.encoder.dim
    for name in (f"{side}.embed_positions.weight" for side in SIDES):
        computed = Recipe({}, partial(_sinusoids, *shape))
        found.recipes[name] = Recipe({name: shape}, _from_first_position) if name in stored else computed
    return replace(found, has_padding=False)


def _sinusoids(positions: int, dim: int) -> Tensor:
    """As transformers has them: sines, then cosines, at the frequencies 10000^(-2i/d)."""
    rates = 10000 ** (-torch.arange(0, dim, 2, dtype=torch.float64) / dim)
    angles = torch.arange(positions)[:, None] * rates
    return _from_first_position(torch.cat([angles.sin(), angles[:, : dim // 2].cos()], 1).float())


def _from_first_position(table: Tensor) -> Tensor:
    return torch.nn.functional.pad(table, (0, 0, FIRST_POSITION, 0))
