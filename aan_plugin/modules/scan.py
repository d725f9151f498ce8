"""A first-order linear recurrence and a running sum, each computed for a whole sequence."""

from typing import Any

import torch
from torch import Tensor


def scan(keep: Tensor, new: Tensor, initial: Tensor | None = None) -> Tensor:
    """Return every ``c[j] = keep[j] * c[j - 1] + new[j]``, from ``c[-1] = initial`` (or 0). Time is dimension 0.

    With ``keep`` in [0, 1] it only multiplies by numbers in that range and never divides, so unlike the closed form by
    cumulative products it is stable at any length.
    """
    if initial is not None:
        new = torch.cat([torch.addcmul(new[:1], keep[:1], initial), new[1:]])
    if new.shape[0] == 1:
        return new
    return _in_script(keep, new) if torch.jit.is_scripting() else _scan(keep, new)


def running_sum(values: Tensor) -> Tensor:
    """Return ``values.cumsum(0)``, in a form that is safe to compile."""
    if not torch.jit.is_scripting() and torch.compiler.is_compiling():
        return _running_sum(values)
    return values.cumsum(0)


def _in_script(keep: Tensor, new: Tensor) -> Tensor:
    """With torch's own operators alone, so that a saved script runs without this package."""
    cells = [new[0]]
    for j in range(1, new.shape[0]):
        cells.append(torch.addcmul(new[j], keep[j], cells[-1]))
    return torch.stack(cells)


def _in_order(keep: Tensor, cells: Tensor) -> None:
    """One pass over the memory, in T small steps: the way for a CPU."""
    rows = cells.unbind(0)
    for row, kept, before in zip(rows[1:], keep[1:], rows, strict=False):
        row.addcmul_(kept, before)


def _by_doubling(keep: Tensor, cells: Tensor) -> None:
    """log2(T) large steps: the way for a GPU. After one, position j holds the sum over the last ``2 * span``."""
    keep, span = keep[1:], 1
    while span < len(cells):
        cells[span:].add_(keep * cells[:-span])
        keep = keep[span:] * keep[:-span]
        span *= 2


# An operator, because torch.compile would unroll either loop and so compile anew for each length.
@torch.library.custom_op("aan_plugin::scan", mutates_args=())
def _scan(keep: Tensor, new: Tensor) -> Tensor:
    cells = new.clone(memory_format=torch.contiguous_format)
    (_in_order if new.is_cpu else _by_doubling)(keep, cells)
    return cells


@_scan.register_fake
def _like_cells(keep: Tensor, new: Tensor) -> Tensor:
    return new.new_empty(new.shape)


def _remember(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
    """The gradient is the same recurrence run backwards, so the steps need not be kept."""
    keep, cells = ctx.saved_tensors
    grad_new = _scan(keep.flip(0).roll(1, 0), grad.flip(0)).flip(0)
    return torch.cat([torch.zeros_like(cells[:1]), grad_new[1:] * cells[:-1]]), grad_new


_scan.register_autograd(_gradients, setup_context=_remember)


# An operator, because Inductor chooses its kernel for a cumsum by the first batch. For a long one it splits the scan,
# with batch x width blocks on an axis where CUDA allows 65,535, and a later batch of many sentences cannot be launched.
@torch.library.custom_op("aan_plugin::running_sum", mutates_args=())
def _running_sum(values: Tensor) -> Tensor:
    return values.cumsum(0).contiguous()


@_running_sum.register_fake
def _like_values(values: Tensor) -> Tensor:
    return values.new_empty(values.shape)


def _sum_from_the_end(ctx: Any, grad: Tensor) -> Tensor:
    return _running_sum(grad.flip(0)).flip(0)


_running_sum.register_autograd(_sum_from_the_end)
