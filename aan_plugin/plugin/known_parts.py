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

from aan_plugin.models import self_attention
from aan_plugin.models.transformer import AANDecoder, AANDecoderLayer, AANTransformerModel
from aan_plugin.modules.mixer import Mixer
from aan_plugin.plugin.training.fast_layers import CheapDropout, LeanAttention

_ATTENTIONS = (modules.MultiheadAttention, LeanAttention)
_MIXERS = tuple(
    kind
    for kind in vars(self_attention).values()
    if isinstance(kind, type) and issubclass(kind, self_attention.SelfAttentionSlot) and issubclass(kind, Mixer)
)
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
    "self_attn": (*_ATTENTIONS, *_MIXERS),
    "encoder_attn": _ATTENTIONS,
}
_PACKAGES = ("torch", "apex", "fairseq", "aan_plugin", "typing", "abc")


def unknown_parts(model: nn.Module) -> list[str]:
    """Subclasses, replaced methods and hooks. What lies inside an unknown class is not listed as well."""
    found = list(_unknown_in(model, ""))
    if nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks:
        found.append("a hook on every module")
    for kind in {base for module in model.modules() for base in type(module).__mro__} if not found else ():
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


def _unknown_in(module: nn.Module, path: str) -> Iterator[str]:
    place = ".".join("N" if step.isdecimal() else step for step in path.split(".")) or "model"
    if type(module) not in _classes_at(path):
        yield f"{type(module).__name__} as its {place}"
        return
    if module._forward_hooks or module._forward_pre_hooks:
        yield f"a hook on its {place}"
    for name, value in vars(module).items():
        if callable(value) and callable(getattr(type(module), name, None)) and not _is_fairseqs_change(module, name):
            yield f"a replaced {place}.{name}"
    for name, child in module._modules.items():  # `named_children` gives a module that has two places only once
        if child is not None:
            yield from _unknown_in(child, f"{path}.{name}".removeprefix("."))


def _classes_at(path: str) -> tuple[type, ...]:
    name, in_encoder = path.rpartition(".")[2], path.startswith("encoder.")
    if name.isdecimal():
        return _ENCODER_LAYERS if in_encoder else _DECODER_LAYERS
    if name == "self_attn" and in_encoder:
        return _ATTENTIONS
    if name in _CLASSES:
        return _CLASSES[name]
    if "dropout" in name:
        return _DROPOUTS
    return _NORMS if "norm" in name or name.endswith("_ln") else (nn.Linear,)


def _is_fairseqs_change(module: Any, name: str) -> bool:
    """Preparing for inference replaces ``train``, and --checkpoint-activations wraps ``forward``."""
    if name != "forward":
        return name == "train"
    forward = module.forward
    if isinstance(forward, partial) and forward.func is checkpoint_activations._checkpointed_forward:
        forward = module.precheckpoint_forward
    return getattr(forward, "__func__", None) is type(module).forward and forward.__self__ is module
