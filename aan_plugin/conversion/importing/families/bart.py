"""BART and mBART: learned positions and a norm on the embeddings. mBART is pre-norm."""

from collections.abc import Collection

from aan_plugin.conversion.importing.config import Config
from aan_plugin.conversion.importing.families.fairseq_like import plan_by_name, read_spec, vocabulary_size
from aan_plugin.conversion.importing.plan import ImportPlan


def plan(config: Config, stored: Collection[str]) -> ImportPlan:
    size, pre_norm = vocabulary_size(config, "vocab_size", 50265), config.get("model_type") == "mbart"
    layout = {"positions": "learned", "embed_norm": True, "pre_norm": pre_norm, "final_norm": pre_norm}
    spec = read_spec(config, (size, size), activation="gelu", scaled=False, **layout)
    return plan_by_name(spec, stored, joint=True, tied=config.flag("tie_word_embeddings", True))
