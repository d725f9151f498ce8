"""Sets each adapter's coordinates from its layer's inputs and gradients, as K-FAC does (Martens and Grosse, 2015)."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aan_plugin.engine.spec import PAD
from aan_plugin.models.adapters import Adapter, Whitener
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.plugin.training.criterions import FEATURES_ONLY, Sample

_BATCHES = 4
_DAMPING = 0.1  # of the channels' median variance, since some were seldom or never seen to vary


def whiten_adapters(model: FolderModel, batches: Sequence[Sample]) -> None:
    batches = batches[:_BATCHES]
    tokens = sum(batch["ntokens"] for batch in batches)
    for adapter, seen in _watch(model, batches).items():
        inputs, gradients = (torch.cat(side).float() for side in zip(*seen, strict=True))
        seen.clear()
        input_sizes, gradient_sizes = inputs.norm(dim=1, keepdim=True), gradients.norm(dim=1, keepdim=True)
        # A position's part in the weights' gradient goes with both sizes.
        _fit(adapter.inputs, inputs * gradient_sizes)
        _fit(adapter.outputs, gradients * input_sizes)
        squares = _whitened_squares(adapter.inputs, inputs) @ _whitened_squares(adapter.outputs, gradients)
        curvature = squares / (tokens * inputs.shape[1] * gradients.shape[1])  # for each whitened weight
        adapter.outputs.scale *= float(curvature) ** -0.5 if curvature > 0 else 0.0


def _watch(model: FolderModel, batches: Sequence[Sample]) -> dict[Adapter, list[tuple[Tensor, Tensor]]]:
    """For each batch, a layer's inputs and the gradients at its outputs, under the model's own predictions."""
    seen: dict[Adapter, list[tuple[Tensor, Tensor]]] = defaultdict(list)

    def keep(adapter: Adapter, x: Tensor, gradient: Tensor) -> None:
        seen[adapter].append((x.flatten(0, -2).bfloat16(), gradient.flatten(0, -2).bfloat16()))

    def note(layer: Any, given: tuple[Tensor], output: Tensor) -> None:
        output.register_hook(partial(keep, layer.adapter, given[0].detach()))

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Linear) and hasattr(layer, "adapter"):
                hooks.enter_context(layer.register_forward_hook(note))
        for batch in batches:
            features = model(**batch["net_input"], **FEATURES_ONLY)[0]
            logits = model.decoder.output_projection(features[batch["target"] != PAD])
            drawn = torch.multinomial(logits.detach().softmax(1), 1)[:, 0]
            F.cross_entropy(logits, drawn, reduction="sum").backward()
    model.zero_grad()
    return seen


def _fit(whitener: Whitener, rows: Tensor) -> None:
    """Give the channels one variance, and then shrink the largest directions to the level of the others."""
    rows = rows / rows.abs().max().clamp(min=1e-30)
    variances = rows.square().sum(0)
    if not variances.any():
        return
    whitener.scale = (variances + _DAMPING * variances[variances > 0].median()).rsqrt()
    even, count = rows * whitener.scale, min(len(whitener.directions), len(rows) // 2)
    if not count:
        return
    _, sizes, directions = torch.svd_lowrank(even, count)
    total = even.square().sum()
    rest = (total - sizes.square().sum()).clamp(min=1e-3 * total) / (even.shape[1] - count)
    whitener.directions[:count] = directions.T
    whitener.shrinkage[:count] = 1 - (rest.sqrt() / sizes).clamp(max=1)


def _whitened_squares(whitener: Whitener, rows: Tensor) -> Tensor:
    even = rows * whitener.scale
    return (even - (even @ whitener.directions.T * whitener.shrinkage) @ whitener.directions).double().square().sum(1)
