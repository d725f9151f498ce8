"""``--aan-compile``: one compiled graph for the encoder's layers and one for the decoder's, whatever the batch.

torch compiles anew for each memory layout, for a mask that is absent, for a batch of one and for evaluation, and after
eight graphs it gives up. So each call is brought to one form, and the rare ones run uncompiled.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from aan_plugin.plugin.compat.recomputing import repeated_layers

logger = logging.getLogger(__name__)

Call = Callable[..., Any]


def compile_layers(model: Any, backend: str | Call = "inductor") -> None:
    """Layers of one kind share their code, so depth adds no compile time. A copy of the model is not compiled."""
    if repeated_layers(model):
        # fairseq repeats such a layer in the backward pass, uncompiled, and so would draw other dropout masks.
        logger.warning("--aan-compile compiles nothing with --checkpoint-activations or --offload-activations")
        return
    from torch._dynamo import config as compiler_config  # slow to import, and only this needs them
    from torch.fx.experimental import _config as shape_config

    shape_config.use_duck_shape = False  # sizes that are equal in the first batch need not be so in the next
    compiler_config.optimize_ddp = False  # gradients already leave layer by layer, so no graph needs cutting
    for part, in_one_form in ((model.encoder, _encoder_call), (model.decoder, _decoder_call)):
        for layer in part.layers.children():
            layer.compile(dynamic=True, backend=backend)
            layer._compiled_call_impl = partial(_choose, layer, partial(in_one_form, layer._compiled_call_impl))


def _choose(layer: Any, compiled: Call, x: Tensor, *inputs: Any, **options: Any) -> Any:
    usual = layer.training and torch.is_grad_enabled() and min(x.shape) > 1
    return (compiled if usual else layer._call_impl)(x, *inputs, **options)


def _encoder_call(call: Call, x: Tensor, encoder_padding_mask: Tensor | None, **options: Any) -> Any:
    return call(x.contiguous(), encoder_padding_mask=_padding(encoder_padding_mask, x), **options)


def _decoder_call(
    call: Call,
    x: Tensor,
    source: Tensor | None,
    *inputs: Any,
    self_attn_mask: Tensor | None,
    self_attn_padding_mask: Tensor | None,
    **options: Any,
) -> Any:
    return call(
        x.contiguous(),
        None if source is None else source.contiguous(),
        *inputs,
        self_attn_mask=None if self_attn_mask is None else self_attn_mask.clone(),  # it is a corner of a larger one
        self_attn_padding_mask=_padding(self_attn_padding_mask, x),
        **options,
    )


def _padding(mask: Tensor | None, x: Tensor) -> Tensor:
    return x.new_zeros(x.shape[1], x.shape[0], dtype=torch.bool) if mask is None else mask
