"""M2M-100 and NLLB: fairseq's pre-norm Transformer."""

from collections.abc import Collection

from aan_plugin.conversion.importing.config import Config
from aan_plugin.conversion.importing.families.fairseq_like import plan_by_name, read_spec, vocabulary_size
from aan_plugin.conversion.importing.plan import ImportPlan
from aan_plugin.engine.spec import PAD


def plan(config: Config, stored: Collection[str]) -> ImportPlan:
    if config.get("pad_token_id", PAD) != PAD:
        config.refuse("pad_token_id", f"not {PAD}, which shifts the positions")
    size = vocabulary_size(config, "vocab_size", 128112)
    spec = read_spec(config, (size, size), activation="relu", scaled=True, pre_norm=True, final_norm=True)
    return plan_by_name(spec, stored, joint=True, tied=config.flag("tie_word_embeddings", True))
