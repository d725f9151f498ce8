"""Finds the parts of a fairseq model whose code is not exactly the code that the engine's equations follow."""

from collections.abc import Iterator
from functools import partial
from types import FunctionType
from typing import Any

from fairseq import modules
from fairseq.models import transformer
from fairseq.models.bart import BARTModel
from fairseq.modules import checkpoint_activations, layer_norm, transformer_layer
from torch import nn

from aan_plugin.mixers import BUILT_IN, MIXERS
from aan_plugin.models.self_attention import slot_class
from aan_plugin.models.transformer import AANDecoder, AANDecoderLayer, AANTransformerModel
from aan_plugin.plugin.training.fast_layers import CheapDropout, LeanAttention

_ATTENTIONS = (modules.MultiheadAttention, LeanAttention)
_ENCODER_LAYERS = (transformer_layer.TransformerEncoderLayer, transformer_layer.TransformerEncoderLayerBase)
_DECODER_LAYERS = (
    transformer_layer.TransformerDecoderLayer,
    transformer_layer.TransformerDecoderLayerBase,
    AANDecoderLayer,
)
_NORMS = (nn.LayerNorm, getattr(layer_norm, "FusedLayerNorm", nn.LayerNorm))  # the second comes with Apex
_DROPOUTS = (modules.FairseqDropout, CheapDropout, nn.Dropout)

# By the name that a module has in its parent. A subclass may compute anything, so only these very classes will do.
_CLASSES: dict[str, tuple[type, ...]] = {
    "": (transformer.TransformerModel, transformer.TransformerModelBase, BARTModel, AANTransformerModel),
    "encoder": (transformer.TransformerEncoder, transformer.TransformerEncoderBase),
    "decoder": (transformer.TransformerDecoder, transformer.TransformerDecoderBase, AANDecoder),
    "classification_heads": (nn.ModuleDict,),
    "embed_tokens": (nn.Embedding,),
    "embed_positions": (modules.LearnedPositionalEmbedding, modules.SinusoidalPositionalEmbedding),
    "layers": (nn.ModuleList, modules.LayerDropModuleList),
    "encoder_attn": _ATTENTIONS,
}
_PACKAGES = ("torch", "apex", "fairseq", "aan_plugin", "typing", "abc")


def unknown_parts(model: nn.Module) -> list[str]:
    """Subclasses, replaced methods and hooks. What lies inside an unknown class is not listed as well."""
    found = list(_unknown_in(model, ""))
    if nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks:
        found.append("a hook on every module")
    for kind in _classes_of(model) - _users_classes(model) if not found else ():
        methods = ((name, value) for name, value in vars(kind).items() if isinstance(value, FunctionType))
        if kind is nn.Module:  # libraries add helpers of their own to it
            methods = ((name, method) for name, method in methods if name == "forward" or "call" in name)
        found += [f"a replaced {kind.__name__}.{name}" for name, method in methods if not is_stock(method)]
    return found


def is_stock(function: Any) -> bool:
    """Whether torch, fairseq or we wrote it. `functools.wraps` copies ``__module__``, but not the globals."""
    if isinstance(function, FunctionType):
        home = function.__globals__.get("__name__")
    else:
        home = getattr(function, "__module__", None)
    return str(home).partition(".")[0] in _PACKAGES


def _classes_of(model: nn.Module) -> set[type]:
    return {base for module in model.modules() for base in type(module).__mro__}


def _users_classes(model: nn.Module) -> set[type]:
    """Those of registered mixers from outside. Their engine steps answer for their code."""
    mixers = [module for module in model.modules() if _is_users_mixer(module)]
    return {*map(type, mixers), *(kind for mixer in mixers for kind in _classes_of(mixer) if not is_stock(kind))}


def _is_users_mixer(module: nn.Module) -> bool:
    return type(module) in _slot_classes() and module.mixer not in BUILT_IN


def _slot_classes() -> list[type]:
    return [slot_class(name) for name, kind in MIXERS.items() if kind.in_model is not None]


def _unknown_in(module: nn.Module, path: str, in_users_mixer: bool = False) -> Iterator[str]:
    place = ".".join("N" if step.isdecimal() else step for step in path.split(".")) or "model"
    if not in_users_mixer and type(module) not in _classes_at(path):
        yield f"{type(module).__name__} as its {place}"
        return
    if path.endswith(".self_attn") and _is_users_mixer(module):
        in_users_mixer = True
        if MIXERS[str(module.mixer)].in_engine is None:
            yield f"the mixer {module.mixer}, for which no engine step is registered"
            return
    if module._forward_hooks or module._forward_pre_hooks:
        yield f"a hook on its {place}"
    for name, value in vars(module).items():
        if callable(value) and callable(getattr(type(module), name, None)) and not _is_fairseqs_change(module, name):
            yield f"a replaced {place}.{name}"
    for name, child in module._modules.items():  # `named_children` gives a module that has two places only once
        if child is not None:
            yield from _unknown_in(child, f"{path}.{name}".removeprefix("."), in_users_mixer)


def _classes_at(path: str) -> tuple[type, ...]:
    name, in_encoder = path.rpartition(".")[2], path.startswith("encoder.")
    if name.isdecimal():
        return _ENCODER_LAYERS if in_encoder else _DECODER_LAYERS
    if name == "self_attn":
        return _ATTENTIONS if in_encoder else (*_ATTENTIONS, *_slot_classes())
    if name in _CLASSES:
        return _CLASSES[name]
    if "dropout" in name:
        return _DROPOUTS
    return _NORMS if "norm" in name or name.endswith("_ln") else (nn.Linear,)


def _is_fairseqs_change(module: Any, name: str) -> bool:
    """Decoding replaces ``train`` and ``reorder_encoder_out``; --checkpoint-activations wraps ``forward``."""
    if name == "reorder_encoder_out":
        return module.reorder_encoder_out == getattr(module, "_reorder_encoder_out", None)
    if name != "forward":
        return name == "train"
    forward = module.forward
    if isinstance(forward, partial) and forward.func is checkpoint_activations._checkpointed_forward:
        forward = module.precheckpoint_forward
    return getattr(forward, "__func__", None) is type(module).forward and forward.__self__ is module
