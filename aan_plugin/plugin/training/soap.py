"""``aan_soap``: Adam in the eigenbasis of each matrix's gradients (SOAP; Vyas et al., 2024), with relative steps.

A trained model's activations have a few huge directions and many faint ones. Adam moves each weight by itself, and so
learns the faint ones slowly. And the weights of one model may differ in size by thousands, as T5's do.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, List  # noqa: UP035

import torch
from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer, register_optimizer
from omegaconf import II
from torch import Tensor

_WIDEST = 1024  # a longer side of a matrix keeps its own basis, since the cost grows with its cube
_MOST_OBLONG = 12  # and so does a side that is more than so many times the other, as in an adapter
_REFRESH_EVERY, _SETTLED = 10, 100  # updates; after the second number, bases are followed half as closely
_ZERO_VECTOR_SIZE = 0.01
_SIDES = ("rows", "columns")


class Soap(torch.optim.Optimizer):
    """The rate is relative to a group's ``size``, or else to each tensor's root mean square at its first update."""

    def __init__(self, params: Iterable[Any], lr: float, betas: tuple[float, float] = (0.9, 0.98)) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "size": None})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group)

    def _update(self, parameter: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state, (beta1, beta2) = self.state[parameter], group["betas"]
        if not state:  # in the basis that it gave, a gradient is nearly all rounding noise, so the first is not used
            state.update(_start(grad), size=group["size"] or _size_of(parameter))
            return
        state["step"] += 1
        step, rotated = state["step"], _rotate(grad, state)
        mean = state["mean"].lerp_(rotated, 1 - beta1)
        square = state["square"].lerp_(rotated.square(), 1 - beta2)
        direction = _rotate(mean / square.sqrt().add_(1e-15), state, back=True)
        parameter.sub_(direction, alpha=group["lr"] * state["size"] * (1 - beta2**step) ** 0.5 / (1 - beta1**step))

        stride = 1 if step <= _SETTLED else 2
        if step % stride == 0:
            for side, lines in _preconditioned_sides(grad):
                state[f"{side}_moment"].addmm_(lines, lines.T, beta=beta2**stride, alpha=1 - beta2**stride)
        if step % (stride * _REFRESH_EVERY) == 0:
            _refresh(state)


def _size_of(parameter: Tensor) -> float:
    """A tensor of zeros has no size of its own. A matrix then gets the one that keeps its input's size."""
    usual = parameter.shape[1] ** -0.5 if parameter.dim() == 2 else _ZERO_VECTOR_SIZE
    return parameter.square().mean().sqrt().item() or usual


def _preconditioned_sides(grad: Tensor) -> list[tuple[str, Tensor]]:
    sides = zip(_SIDES, (grad, grad.T), strict=True) if grad.dim() == 2 else ()
    return [(side, lines) for side, lines in sides if len(lines) <= min(_WIDEST, _MOST_OBLONG * min(grad.shape))]


def _start(grad: Tensor) -> dict[str, Any]:
    state = {"step": 0, "mean": torch.zeros_like(grad), "square": torch.zeros_like(grad)}
    for side, lines in _preconditioned_sides(grad):
        moment = lines @ lines.T
        state[f"{side}_moment"] = moment * 0.05
        state[side] = torch.linalg.eigh(moment.double()).eigenvectors.flip(1).to(grad.dtype)
    return state


def _rotate(x: Tensor, state: dict[str, Any], back: bool = False) -> Tensor:
    if (rows := state.get("rows")) is not None:
        x = (rows if back else rows.T) @ x
    if (columns := state.get("columns")) is not None:
        x = x @ (columns.T if back else columns)
    return x


def _refresh(state: dict[str, Any]) -> None:
    """One step of power iteration on each basis. Adam's second moments follow their vectors' new order."""
    mean = _rotate(state["mean"], state, back=True)
    for dim, side in enumerate(_SIDES):
        if side in state:
            stretched = state[f"{side}_moment"] @ state[side]
            values = (state[side] * stretched).sum(0)
            order = values.argsort(descending=True, stable=True)
            state[side] = torch.linalg.qr(stretched[:, order] / values.max().clamp(min=1e-30)).Q
            state["square"] = state["square"].index_select(dim, order)
    state["mean"] = _rotate(mean, state)


@dataclass
class SoapConfig(FairseqDataclass):
    lr: List[float] = II("optimization.lr")  # noqa: UP006, RUF009  (as fairseq's own optimisers have it)


@register_optimizer("aan_soap", dataclass=SoapConfig)
class FairseqSoap(FairseqOptimizer):
    def __init__(self, cfg: SoapConfig, params: Iterable[Tensor]) -> None:
        super().__init__(cfg)
        self._optimizer = Soap(params, **self.optimizer_config)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        return {"lr": self.cfg.lr[0]}
