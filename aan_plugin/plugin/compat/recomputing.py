"""What we need to know of fairseq's --checkpoint-activations, which runs a layer again in the backward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def repeated_layers(model: nn.Module) -> list[Any]:
    return [module for module in model.modules() if hasattr(module, "precheckpoint_forward")]


def repeat_in_bf16(model: nn.Module) -> None:
    """fairseq runs the layer again outside autocast, and so would differentiate another function than it computed."""
    for layer in repeated_layers(model):
        forward, *others = layer.forward.args
        layer.forward = partial(layer.forward.func, partial(_train_in_bf16, layer, forward), *others)


def _train_in_bf16(layer: nn.Module, forward: Callable[..., Any], x: Tensor, *inputs: Any, **options: Any) -> Any:
    with torch.autocast(x.device.type, torch.bfloat16, enabled=layer.training):
        return forward(x, *inputs, **options)
