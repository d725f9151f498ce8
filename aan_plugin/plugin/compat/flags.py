"""From a model's options back to the flags with which fairseq-train builds it."""

import argparse

from fairseq.dataclass.utils import gen_parser_from_dataclass
from fairseq.models import ARCH_CONFIG_REGISTRY
from fairseq.models.transformer import TransformerConfig

from aan_plugin.models.config import mixer_flags

_PLAIN_AAN = "transformer_aan"  # it switches nothing on that a flag could not switch off
# They do not shape the weights, so they are the next run's to choose.
_TRAINING_ONLY = (
    "dropout",
    "layerdrop",
    "_activations",
    "min_params_to_wrap",
    "layers_to_keep",
    "embed_path",
    "export",
)


def model_flags(options: argparse.Namespace) -> list[str]:
    """Every size, and each other model option that differs from the architecture's default."""
    mixer = getattr(options, "aan_mixer", None)
    arch = _PLAIN_AAN if mixer else options.arch
    defaults = argparse.Namespace()
    ARCH_CONFIG_REGISTRY[arch](defaults)
    parser = argparse.ArgumentParser()
    gen_parser_from_dataclass(parser, TransformerConfig(), delete_default=False, with_prefix="")
    flags = ["--arch", arch, *(mixer_flags(options) if mixer else [])]
    for action in parser._actions:
        key, value = action.dest, getattr(options, action.dest, None)
        is_size = key.endswith(("_dim", "_layers", "_heads")) and not key.startswith(("base_", "scale_"))
        if (
            not value
            or key.endswith(_TRAINING_ONLY)
            or (value == getattr(defaults, key, action.default) and not is_size)
        ):
            continue
        flags += [action.option_strings[0]] if value is True else [action.option_strings[0], str(value)]
    return flags
