"""A first-order linear recurrence, computed for all positions at once."""

from typing import Any

import torch
from torch import Tensor


def scan(keep: Tensor, new: Tensor, initial: Tensor | None = None) -> Tensor:
    """Return every ``c[j] = keep[j] * c[j - 1] + new[j]``, from ``c[-1] = initial`` (or 0). Time is dimension 0.

    It takes log2(T) rounds. With ``keep`` in [0, 1] it only multiplies by numbers in that range and never divides, so
    unlike the closed form by cumulative products it is stable at any length.
    """
    if initial is not None:
        new = torch.cat([torch.addcmul(new[:1], keep[:1], initial), new[1:]])
    return new if len(new) == 1 else _Scan.apply(keep, new)


def _by_doubling(keep: Tensor, new: Tensor) -> Tensor:
    """After a round, position j holds the sum over the ``2 * span`` positions that end at j."""
    keep, span = keep[1:], 1
    while span < len(new):
        new = torch.cat([new[:span], torch.addcmul(new[span:], keep, new[:-span])])
        keep = keep[span:] * keep[:-span]
        span *= 2
    return new


class _Scan(torch.autograd.Function):
    """The gradient is the same recurrence run backwards, so the rounds need not be kept."""

    @staticmethod
    def forward(ctx: Any, keep: Tensor, new: Tensor) -> Tensor:
        cells = _by_doubling(keep, new)
        ctx.save_for_backward(keep, cells)
        return cells

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        keep, cells = ctx.saved_tensors
        grad_new = _by_doubling(keep.flip(0).roll(1, 0), grad.flip(0)).flip(0)
        return torch.cat([torch.zeros_like(cells[:1]), grad_new[1:] * cells[:-1]]), grad_new
