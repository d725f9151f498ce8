"""FSMT (the WMT19 models): fairseq's post-norm Transformer, with a dictionary for each side."""

from collections.abc import Collection

from aan_plugin.conversion.importing.config import Config
from aan_plugin.conversion.importing.families.fairseq_like import (
    plan_by_name,
    read_spec,
    stores_output_layer,
    vocabulary_size,
)
from aan_plugin.conversion.importing.plan import ImportPlan
from aan_plugin.engine.spec import PAD


def plan(config: Config, stored: Collection[str]) -> ImportPlan:
    if config.get("pad_token_id", PAD) != PAD:
        config.refuse("pad_token_id", f"not {PAD}, which shifts the positions")
    sizes = vocabulary_size(config, "src_vocab_size", 42024), vocabulary_size(config, "tgt_vocab_size", 42024)
    # The tables start as fairseq's, but fine-tuning in transformers changes them.
    positions = "learned" if "encoder.embed_positions.weight" in stored else "sinusoidal"
    spec = read_spec(config, sizes, activation="relu", scaled=True, positions=positions)
    joint = config.flag("tie_word_embeddings", False)
    # A file without an output layer has it tied, whatever the config says.
    return plan_by_name(spec, stored, joint, tied=joint or not stores_output_layer(stored))
