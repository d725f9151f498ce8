"""Turns a fairseq checkpoint of a Transformer into an AAN model that is ready to fine-tune."""

from typing import Any

import torch
from fairseq.data import FairseqDataset, LanguagePairDataset
from fairseq.data.data_utils import load_indexed_dataset

from aan_plugin.conversion.exporting.inspecting import dataset_prefix
from aan_plugin.conversion.exporting.languages import Given, find_languages
from aan_plugin.conversion.students.fitting import fit_mixers
from aan_plugin.errors import InputError
from aan_plugin.formats.checkpoints import Checkpoint, settings, starting_point
from aan_plugin.models.config import OPTIONS
from aan_plugin.models.pretrained import kept_layers
from aan_plugin.plugin.compat.flags import model_flags
from aan_plugin.plugin.compat.loading import build_model, load_model, model_options
from aan_plugin.plugin.compat.multilingual import refuse_multilingual

_ARCH = "transformer_aan"


def convert(
    state: Checkpoint, name: str, mixer: dict[str, Any], layers: int | None, fit: str | None = None
) -> tuple[Checkpoint, list[str]]:
    """Return the new checkpoint, and the flags with which fairseq-train builds its model.

    ``mixer`` holds the ``aan_*`` options. With ``layers``, that many decoder layers are kept, evenly spaced. ``fit`` is
    the data folder to fit the mixers on.
    """
    old, options = load_model(state, name), model_options(state, name)
    old_layers = list(old.decoder.layers.children())
    if hasattr(old_layers[0].self_attn, "mixer"):
        raise InputError(f"{name} is already an AAN model")
    kept = kept_layers(len(old_layers), layers)
    count = len(kept)

    vars(options).update(dict.fromkeys(OPTIONS), arch=_ARCH, _name=_ARCH, decoder_layers=count)
    vars(options).update(mixer, decoder_layers_to_keep=None, encoder_layers_to_keep=None)
    new: Any = build_model(options, len(old.encoder.dictionary), len(old.decoder.dictionary))
    for layer, source in zip(new.decoder.layers.children(), kept, strict=True):
        attention = old_layers[source].self_attn
        layer.load_state_dict(_but_attention(old_layers[source]), strict=False)
        with torch.no_grad():
            layer.self_attn.imitate(attention.v_proj, attention.out_proj)
    if fit is not None:
        fit_mixers(old, new, kept, _training_pairs(state, name, fit, old))
    weights = {key: value for key, value in old.state_dict().items() if not key.startswith("decoder.layers.")}
    weights |= new.decoder.layers.state_dict(prefix="decoder.layers.")

    converted = starting_point(state, weights)
    if state.get("cfg") is not None:
        converted["cfg"], converted["args"] = {**state["cfg"], "model": options}, None
    else:
        converted["args"] = options
    return converted, model_flags(options)


def _but_attention(layer: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {key: value for key, value in layer.state_dict().items() if not key.startswith("self_attn.")}


def _training_pairs(state: Checkpoint, name: str, data: str, model: Any) -> FairseqDataset:
    refuse_multilingual(settings(state, "task"), name)
    languages = find_languages(state, name, data, Given((None, None), None, None, None, None))
    sides = []
    for lang, vocabulary, stack in zip(
        languages.default, languages.vocabularies, (model.encoder, model.decoder), strict=True
    ):
        if len(vocabulary) != len(stack.dictionary):
            raise InputError(f"--fit {data} has other dictionaries than {name} was trained on")
        if (prefix := dataset_prefix(data, "train", languages.default, lang)) is None:
            raise InputError(f"--fit needs the training data, but there is no {data}/train.*.{lang}.idx")
        ids = load_indexed_dataset(prefix, stack.dictionary)
        sides += [ids, ids.sizes, stack.dictionary]
    return LanguagePairDataset(*sides)
