"""Builds fairseq models from checkpoints of any build, without their task, data folder or pickled code."""

import argparse
import copy
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from fairseq import models
from fairseq.data import Dictionary
from fairseq.models.bart import BARTModel
from fairseq.models.transformer import TransformerConfig, TransformerModel
from torch import nn

from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import Checkpoint, settings
from aan_plugin.models.transformer import AANTransformerModel

_FROM_TASK = ("max_source_positions", "max_target_positions")
_DUPLICATE = re.compile(r"encoder\.layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias)")


def is_duplicate_weight(name: str) -> bool:
    """The official 0.12.2 holds a second copy of each encoder layer's weights."""
    return _DUPLICATE.fullmatch(name) is not None


def model_options(state: Checkpoint, name: str) -> argparse.Namespace:
    """The model's options under their command-line names, with its architecture's defaults."""
    stored = copy.deepcopy(settings(state, "model"))
    for group in ("encoder", "decoder", "quant_noise"):
        if isinstance(stored.get(group), Mapping):
            nested = {f"{group}_{key}": value for key, value in stored.pop(group).items() if key != "_name"}
            stored = {**nested, **stored}
    for key, value in stored.items():  # hydra leaves references such as ${model.decoder.embed_dim}
        if isinstance(value, str) and value.startswith("${model."):
            stored[key] = stored.get(value[len("${model.") : -1].replace(".", "_"))
    task = settings(state, "task")
    stored |= {key: task[key] for key in _FROM_TASK if stored.get(key) is None and task.get(key)}
    stored["arch"] = stored.get("arch") or stored.get("_name")
    if models.ARCH_MODEL_REGISTRY.get(stored["arch"]) not in (TransformerModel, BARTModel, AANTransformerModel):
        raise InputError(
            f"{name} holds the architecture {stored['arch']!r}, which is neither a Transformer nor an AAN "
            "that we know exactly; decode it with fairseq-generate and its own --user-dir"
        )
    # The embeddings come from the checkpoint, so the files that they once started from need not exist.
    options = argparse.Namespace(**{**stored, "encoder_embed_path": None, "decoder_embed_path": None})
    models.ARCH_CONFIG_REGISTRY[options.arch](options)
    return options


def build_model(options: argparse.Namespace, source_size: int, target_size: int) -> nn.Module:
    """A freshly initialised model, in evaluation mode. Fills in the options that are left out."""
    models.ARCH_CONFIG_REGISTRY[options.arch](options)
    task = SimpleNamespace(source_dictionary=_dictionary(source_size), target_dictionary=_dictionary(target_size))
    vars(options).setdefault("min_params_to_wrap", TransformerConfig.min_params_to_wrap)
    return models.ARCH_MODEL_REGISTRY[options.arch].build_model(options, task).eval()


def load_model(state: Checkpoint, name: str) -> Any:
    """The checkpoint's model, in fp32."""
    options, weights = model_options(state, name), dict(state["model"])
    try:
        model = build_model(options, *(len(weights[f"{side}.embed_tokens.weight"]) for side in ("encoder", "decoder")))
        # Builds differ in the buffers and the duplicate weights that they store.
        model.upgrade_state_dict(weights)  # type: ignore[operator]
        wanted = model.state_dict()
        buffers = {key: value for key, value in wanted.items() if key.endswith("._float_tensor")}
        spare = {key for key in weights if key.endswith("._float_tensor") or is_duplicate_weight(key)}
        kept = {key: value for key, value in weights.items() if key in wanted or key not in spare}
        nn.Module.load_state_dict(model, {**buffers, **kept})
    except (KeyError, RuntimeError) as error:
        raise InputError(f"the weights in {name} do not fit its own settings: {' '.join(str(error).split())}") from None
    return model


def _dictionary(size: int) -> Dictionary:
    words = Dictionary()
    for number in range(len(words), size):
        words.add_symbol(str(number))
    return words
