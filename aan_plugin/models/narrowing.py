"""Cuts a model's weights down to the widths of a pruned model, and spells those widths as ``--aan-widths``."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from aan_plugin.engine.spec import LayerWidths, ModelSpec
from aan_plugin.errors import InputError
from aan_plugin.mixers import STOCK

SIDES = ("encoder", "decoder")


def widths_flag(spec: ModelSpec) -> str:
    """For each layer: its self-attention's heads as a bit mask, its cross-attention's count, and its FFN's width."""

    def spelt(layer: LayerWidths) -> str:
        return f"{sum(1 << head for head in layer.self_heads):x}:{layer.cross_heads}:{layer.ffn_dim}"

    return "/".join(",".join(map(spelt, getattr(spec, side).widths)) for side in SIDES)


def with_widths(spec: ModelSpec, flag: str) -> ModelSpec:
    def read(text: str) -> LayerWidths:
        mask, cross_heads, ffn_dim = text.split(":")
        bits = int(mask, 16)
        heads = tuple(head for head in range(bits.bit_length()) if bits >> head & 1)
        return LayerWidths(heads, int(cross_heads), int(ffn_dim))

    try:
        encoder, decoder = (tuple(map(read, stack.split(","))) for stack in flag.split("/"))
        return replace(
            spec, encoder=replace(spec.encoder, widths=encoder), decoder=replace(spec.decoder, widths=decoder)
        )
    except ValueError:
        raise InputError(f"--aan-widths {flag} does not fit this model; take it from `aan convert --keep`") from None


def narrowed_weights(
    weights: Mapping[str, Tensor], old: ModelSpec, new: ModelSpec, kept: Mapping[str, Tensor] | None = None
) -> dict[str, Tensor]:
    """Those of ``new``, which is ``old`` with narrower layers. Only the layers' matrices and their biases are copies.

    ``kept`` gives, by each output matrix's name, the inputs that stay. Without it the first ones do, which is right
    only for the shapes. A mixer stays whole.
    """
    shapes = new.shapes()
    narrowed = {name: value for name, value in weights.items() if name in shapes}
    for name in shapes:
        parent, _, leaf = name.removesuffix(".weight").rpartition(".")
        if leaf not in ("out_proj", "fc2") or not name.endswith(".weight"):
            continue
        if old.mixer != STOCK and parent.startswith("decoder.") and parent.endswith(".self_attn"):
            continue
        inputs = torch.arange(shapes[name][1]) if kept is None else kept[f"{parent}.{leaf}"]
        narrowed[name] = weights[name].detach()[:, inputs]
        narrowed[f"{parent}.{leaf}.bias"] = weights[f"{parent}.{leaf}.bias"].detach().clone()
        if leaf == "fc2" and old.gated_ffn:
            inputs = torch.cat([inputs, inputs + weights[name].shape[1]])
        for before in ("fc1",) if leaf == "fc2" else ("q_proj", "k_proj", "v_proj"):
            for kind in ("weight", "bias"):
                narrowed[f"{parent}.{before}.{kind}"] = weights[f"{parent}.{before}.{kind}"].detach()[inputs]
    return narrowed
