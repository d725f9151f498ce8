"""Reads a fairseq model as the engine wants it, and says why if the engine cannot run it."""

import math
from typing import Any

import torch
from fairseq.modules import AdaptiveInput, LearnedPositionalEmbedding, MultiheadAttention, SinusoidalPositionalEmbedding
from torch import Tensor, nn

from aan_plugin.engine.kernels.torch_common import ACTIVATE
from aan_plugin.engine.spec import BOS, EOS, FIRST_POSITION, PAD, UNK, ModelSpec, StackSpec, Unsupported
from aan_plugin.mixers import STOCK, mixer_kind
from aan_plugin.models.adapters import merged
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.plugin.compat.loading import is_duplicate_weight
from aan_plugin.plugin.known_parts import is_stock, unknown_parts

_PARTS = {
    "project_in_dim": "--decoder-input-dim",
    "project_out_dim": "--decoder-output-dim",
    "adaptive_softmax": "--adaptive-softmax-cutoff",
    "quant_noise": "--quant-noise-pq",
    "cross_self_attention": "--cross-self-attention",
    "attn_ln": "--scale-attn",
    "c_attn": "--scale-heads",
    "ffn_layernorm": "--scale-fc",
    "w_resid": "--scale-resids",
    "add_zero_attn": "attention with a zero key",
    "use_xformers": "xFormers attention",
}


def describe(model: Any) -> tuple[ModelSpec, dict[str, Tensor]]:
    """Return the model's spec, and its weights by name (copies only where adapters are merged).

    Raises ``Unsupported`` with all the reasons.
    """
    if type(model) is FolderModel:
        return model.spec, merged(model.state_dict())
    problems = _unusual_options(model) or unknown_parts(model) or _unusual_stacks(model)
    if problems:
        raise Unsupported(f"the engine cannot run this model: it has {', '.join(sorted(set(problems)))}")
    try:
        spec = _spec(model)
    except ValueError as error:
        raise Unsupported(f"the engine cannot run this model: {error}") from None
    named = model.named_parameters(remove_duplicate=False)
    weights = {name: value.detach() for name, value in named if not is_duplicate_weight(name)}
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        if (name := f"{side}.embed_positions.weight") in weights:
            weights[name] = weights[name][: stack.max_positions + FIRST_POSITION]
    found = {name: tuple(value.shape) for name, value in weights.items()}
    if odd := sorted({name for name, _ in found.items() ^ spec.shapes().items()}):
        raise Unsupported(f"the engine cannot run this model: its {odd[0]} is missing, extra or of an unusual shape")
    return spec, weights


def _unusual_options(model: Any) -> list[str]:
    problems = []
    for module in model.modules():
        problems += [flag for name, flag in _PARTS.items() if _present(getattr(module, name, None))]
        if isinstance(module, nn.LayerNorm) and module.eps != ModelSpec.norm_epsilon:
            problems.append("a layer norm with an unusual epsilon")
        if isinstance(module, MultiheadAttention) and not math.isclose(module.scaling, module.head_dim**-0.5):
            problems.append("attention with an unusual scale")
        if isinstance(module, nn.Embedding) and module.max_norm is not None:
            problems.append("an embedding with a max_norm")
        if isinstance(module, AdaptiveInput):
            problems.append("--adaptive-input")
        if getattr(module, "apply_during_inference", False):
            problems.append("dropout that is kept for inference")
    return problems


def _unusual_stacks(model: Any) -> list[str]:
    problems = [f"no {side} layers" for side in ("encoder", "decoder") if not len(getattr(model, side).layers)]
    if any(layer.encoder_attn is None for layer in model.decoder.layers.children()):
        problems.append("--no-cross-attention")
    for stack in (model.encoder, model.decoder):
        words = stack.dictionary
        if (words.bos(), words.pad(), words.eos(), words.unk()) != (BOS, PAD, EOS, UNK):
            problems.append("special symbols at unusual ids")
    return problems


def _present(part: object) -> bool:
    return part is True or isinstance(part, nn.Module | Tensor)


def _spec(model: Any) -> ModelSpec:
    layers = [*model.encoder.layers.children(), *model.decoder.layers.children()]
    slot = layers[-1].self_attn
    activations = {_activation(layer.activation_fn) for layer in layers}
    if len(activations) > 1:
        raise ValueError("its layers have different activation functions")
    mixers = {getattr(layer.self_attn, "mixer", STOCK) for layer in model.decoder.layers.children()}
    if len(mixers) > 1:
        raise ValueError("its layers have different mixers")
    kind = mixer_kind(mixers.pop())
    fc1 = getattr(slot, "fc1", None) if "aan_ffn" in kind.options else None
    return ModelSpec(
        encoder=_stack(model.encoder, "self_attn"),
        decoder=_stack(model.decoder, "encoder_attn"),
        mixer=kind.name,
        gate="aan_gate" in kind.options and getattr(slot, "gate", None) is not None,
        mixer_ffn_dim=0 if fc1 is None else fc1.out_features,
        activation=activations.pop(),
    )


def _stack(stack: Any, attention: str) -> StackSpec:
    layers = list(stack.layers.children())
    kinds = {type(None): "none", LearnedPositionalEmbedding: "learned", SinusoidalPositionalEmbedding: "sinusoidal"}
    forms = {
        (getattr(layer, attention).num_heads, layer.self_attn.num_heads, layer.normalize_before) for layer in layers
    }
    heads, own_heads, pre_norm = forms.pop()
    if forms or heads != own_heads:
        raise ValueError("its layers differ in their heads or norms")
    return StackSpec(
        vocabulary=stack.embed_tokens.num_embeddings,
        layers=len(layers),
        dim=stack.embed_tokens.embedding_dim,
        ffn_dim=layers[0].fc1.out_features,
        heads=heads,
        max_positions=int(stack.max_positions()),
        positions=kinds.get(type(stack.embed_positions), type(stack.embed_positions).__name__),
        embed_scale=float(stack.embed_scale),
        embed_norm=stack.layernorm_embedding is not None,
        pre_norm=bool(pre_norm),
        final_norm=stack.layer_norm is not None,
    )


def _activation(function: Any) -> str:
    """A function of torch's or fairseq's is known by its values, since builds wrap and name them differently."""
    probe = torch.cat([torch.linspace(-3, 3, 13), torch.tensor([-100.0, -10.0, 10.0, 100.0])])
    if is_stock(function) and not isinstance(function, type):
        for name, ours in ACTIVATE.items():
            if torch.allclose(function(probe.clone()), ours(probe.clone()), 0, 1e-5):
                return name
    raise ValueError("its --activation-fn is not one of " + ", ".join(ACTIVATE))
