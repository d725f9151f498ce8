"""Turns a trained Transformer into an AAN model that is ready to fine-tune."""

import argparse
from typing import Any

import torch
from fairseq.dataclass.utils import gen_parser_from_dataclass
from fairseq.models import ARCH_CONFIG_REGISTRY
from fairseq.models.transformer import TransformerConfig

from aan_plugin.errors import InputError
from aan_plugin.fairseq_compat.loading import build_model, load_model, model_options
from aan_plugin.models.config import OPTIONS
from aan_plugin.storage.checkpoints import Checkpoint, starting_point

_ARCH = "transformer_aan"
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


def convert(state: Checkpoint, name: str, mixer: dict[str, Any], layers: int | None) -> tuple[Checkpoint, list[str]]:
    """Return the new checkpoint, and the flags with which fairseq-train builds its model.

    ``mixer`` holds the ``aan_*`` options. With ``layers``, that many decoder layers are kept, evenly spaced.
    """
    old, options = load_model(state, name), model_options(state, name)
    old_layers = list(old.decoder.layers.children())
    if hasattr(old_layers[0].self_attn, "mixer"):
        raise InputError(f"{name} is already an AAN model")
    count = len(old_layers) if layers is None else layers
    if not 1 <= count <= len(old_layers):
        raise InputError(f"--decoder-layers must be from 1 to the model's {len(old_layers)}, not {count}")
    kept = [round(i * (len(old_layers) - 1) / max(count - 1, 1)) for i in range(count)]

    vars(options).update(dict.fromkeys(OPTIONS), arch=_ARCH, _name=_ARCH, decoder_layers=count)
    vars(options).update(mixer, decoder_layers_to_keep=None, encoder_layers_to_keep=None)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        new: Any = build_model(options, len(old.encoder.dictionary), len(old.decoder.dictionary))
    weights = {key: value for key, value in old.state_dict().items() if not key.startswith("decoder.layers.")}
    for i, (layer, source) in enumerate(zip(new.decoder.layers.children(), kept, strict=True)):
        attention = old_layers[source].self_attn
        with torch.no_grad():
            layer.self_attn.imitate(attention.v_proj, attention.out_proj)
        own = {key: value for key, value in old_layers[source].state_dict().items() if not key.startswith("self_attn.")}
        own |= layer.self_attn.state_dict(prefix="self_attn.")
        weights |= {f"decoder.layers.{i}.{key}": value for key, value in own.items()}

    converted = starting_point(state, weights)
    if state.get("cfg") is not None:
        converted["cfg"], converted["args"] = {**state["cfg"], "model": options}, None
    else:
        converted["args"] = options
    return converted, _flags(options)


def _flags(options: argparse.Namespace) -> list[str]:
    """Every size, and each other model option that differs from the architecture's default."""
    defaults = argparse.Namespace()
    ARCH_CONFIG_REGISTRY[_ARCH](defaults)
    parser = argparse.ArgumentParser()
    gen_parser_from_dataclass(parser, TransformerConfig(), delete_default=False, with_prefix="")
    flags = ["--arch", _ARCH, "--aan-mixer", options.aan_mixer]
    flags += ["--aan-ffn"] * (options.aan_ffn is True) + ["--no-aan-gate"] * (options.aan_gate is False)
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
