"""The output projection and the label-smoothed loss in one pass, a chunk of tokens at a time.

The logits of a whole batch are never held: each chunk's gradient is taken while the chunk is at hand.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

# Logits per chunk. A CPU wants a chunk near its cache, and a GPU wants few launches.
_CHUNK = {"cpu": 1 << 20, "cuda": 1 << 27}
_MIN_ROWS = 256  # each chunk reads and writes the whole weight gradient


class Teacher(NamedTuple):
    """Another model's last hidden states and output matrix, and the share of the target that is its distribution."""

    features: Tensor
    weight: Tensor
    share: float


def projected_loss(
    features: Tensor, weight: Tensor, target: Tensor, padding: int, smoothing: float, teacher: Teacher | None = None
) -> tuple[Tensor, Tensor]:
    """Return the summed loss and negative log-likelihood of ``features @ weight.T``, as fairseq's criterion gives them.

    ``features`` is N x C, ``weight`` V x C and ``target`` N. Only the loss carries a gradient.
    """
    device = features.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
    with torch.autocast(device, enabled=False):
        return _Loss.apply(features, weight, target, padding, smoothing, teacher, dtype, torch.is_grad_enabled())


class _Loss(torch.autograd.Function):
    """The loss is the cross-entropy with q = gold * onehot + uniform + share * teacher; its gradient is p - q.

    The uniform part needs only column sums, so it costs no pass over the logits.
    """

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        target: Tensor,
        padding: int,
        smoothing: float,
        teacher: Teacher | None,
        dtype: torch.dtype,
        differentiate: bool,
    ) -> tuple[Tensor, Tensor]:
        wide = torch.promote_types(dtype, torch.float32)
        vocabulary = len(weight)
        own = 1 - teacher.share if teacher else 1
        uniform = own * smoothing / (vocabulary - 1)
        gold = own * (1 - smoothing) - uniform
        real = target.ne(padding)[:, None]
        x, w = torch.where(real, features, 0).to(dtype), weight.to(dtype)
        teacher_weight = teacher.weight.to(dtype) if teacher else w

        nll, log_sum, taught = (x.new_zeros(len(x), 1, dtype=wide) for _ in range(3))
        grad_x = torch.empty_like(x)
        weight_learns = differentiate and ctx.needs_input_grad[1]
        grad_w = torch.zeros_like(w, dtype=wide) if weight_learns else w.new_zeros(w.shape[1], dtype=wide)
        rows = max(_MIN_ROWS, _CHUNK.get(x.device.type, _CHUNK["cuda"]) // vocabulary)
        for start in range(0, len(x), rows):
            part = slice(start, start + rows)
            chosen = target[part, None]
            logits = x[part] @ w.T
            lprobs = logits.log_softmax(1, dtype=wide)
            nll[part] = -lprobs.gather(1, chosen)
            log_sum[part] = logits.gather(1, chosen) + nll[part]
            if teacher:
                soft = (teacher.features[part].to(dtype) @ teacher_weight.T).softmax(1, dtype=wide)
                taught[part] = -torch.linalg.vecdot(soft, lprobs)[:, None]
            if not differentiate:
                continue
            grad = lprobs.exp_().scatter_add_(1, chosen, torch.full_like(nll[part], -gold))
            if teacher:
                grad.sub_(soft, alpha=teacher.share)
            grad = grad.to(dtype)
            torch.mm(grad, w, out=grad_x[part])
            if weight_learns and dtype == wide:
                grad_w.addmm_(grad.T, x[part])
            elif weight_learns:
                grad_w += grad.T @ x[part]

        columns = w.sum(0, dtype=wide)
        spread = vocabulary * log_sum - x.to(wide) @ columns[:, None]  # minus the sum of all log-probabilities
        losses = gold * nll + uniform * spread + (1 - own) * taught
        if differentiate:
            grad_w -= uniform * x.sum(0, dtype=wide)
            ctx.save_for_backward(torch.where(real, grad_x - uniform * columns, 0), grad_w)
            ctx.dtypes = features.dtype, weight.dtype
        total_nll = torch.where(real, nll, 0).sum()
        ctx.mark_non_differentiable(total_nll)
        return torch.where(real, losses, 0).sum(), total_nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        grad_x, grad_w = ((grad * scale).to(dtype) for grad, dtype in zip(ctx.saved_tensors, ctx.dtypes, strict=True))
        return grad_x, grad_w if ctx.needs_input_grad[1] else None, *[None] * 6
