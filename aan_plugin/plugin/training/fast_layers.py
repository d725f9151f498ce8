"""Leaner forms of fairseq's attention and dropout, for training. Parameters and checkpoints are unchanged."""

import ctypes
import platform
from typing import Any

import torch
import torch.nn.functional as F
from fairseq.modules import FairseqDropout, MultiheadAttention
from torch import Tensor, nn


def accelerate(model: nn.Module) -> None:
    """Switch the model's layers to the forms here."""
    for module in model.modules():
        if type(module) is MultiheadAttention and _is_plain(module):
            module.__class__ = LeanAttention
        elif type(module) is FairseqDropout:
            module.__class__ = CheapDropout
    torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN plans anew for each shape
    _keep_freed_memory()


class LeanAttention(MultiheadAttention):
    """One product for the projections, and one fused attention. Decoding and alignments take fairseq's path."""

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        incremental_state: Any = None,
        need_weights: bool = True,
        static_kv: bool = False,
        attn_mask: Tensor | None = None,
        **options: Any,
    ) -> tuple[Tensor, Tensor | None]:
        if need_weights or incremental_state is not None or any(options.values()) or key is not value:
            given = (query, key, value, key_padding_mask, incremental_state, need_weights, static_kv, attn_mask)
            return super().forward(*given, **options)
        if key is query:
            q, k, v = self._heads(query, self.q_proj, self.k_proj, self.v_proj)
        else:
            (q,), (k, v) = self._heads(query, self.q_proj), self._heads(key, self.k_proj, self.v_proj)
        mask = None if attn_mask is None else attn_mask.to(q.dtype)
        if key_padding_mask is not None:
            bias = q.new_zeros(()) if mask is None else mask
            mask = torch.where(key_padding_mask[:, None, None].bool(), float("-inf"), bias)
        dropout = self.dropout_module.p if self.training else 0.0
        if q.is_cpu and not dropout:  # at sentence lengths, the CPU's fused kernel is the slower one
            scores = (q * self.scaling) @ k.transpose(2, 3)
            mixed = (scores if mask is None else scores + mask).softmax(-1) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout)
        return self.out_proj(mixed.permute(2, 0, 1, 3).flatten(2)), None

    def _get_input_buffer(self, incremental_state: Any) -> Any:
        """fairseq's reads this layer's unique key even in training, which would compile each layer by itself."""
        return {} if incremental_state is None else super()._get_input_buffer(incremental_state)

    def _heads(self, x: Tensor, *layers: nn.Linear) -> tuple[Tensor, ...]:
        """Project T x B x C by each layer, to B x heads x T x head width."""
        weight, bias = torch.cat([layer.weight for layer in layers]), torch.cat([layer.bias for layer in layers])
        projected = F.linear(x, weight, bias).unflatten(2, (len(layers), self.num_heads, -1)).permute(2, 1, 3, 0, 4)
        return (projected.contiguous() if x.is_cpu else projected).unbind(0)


class CheapDropout(FairseqDropout):
    """On the CPU, cuts each 64-bit random number into four. The rate is exact to 1 in 65,536."""

    def forward(self, x: Tensor, inplace: bool = False) -> Tensor:
        if not (self.training and x.is_cpu and 0 < self.p < 0.99) or torch.compiler.is_compiling():
            return super().forward(x, inplace)
        dropped = round(self.p * 65536)
        words = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape)
        keep = draws.clamp_(dropped - 32769, dropped - 32768).sub_(dropped - 32769) if dropped else draws.fill_(1)
        return x * keep.to(x.dtype).mul_(65536 / (65536 - dropped))


def _is_plain(attention: Any) -> bool:
    projections = (attention.q_proj, attention.k_proj, attention.v_proj)
    return (
        attention.bias_k is None
        and not attention.add_zero_attn
        and not getattr(attention, "use_xformers", False)
        and all(layer.bias is not None and not layer._forward_pre_hooks for layer in projections)
    )


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so every update would fault its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
