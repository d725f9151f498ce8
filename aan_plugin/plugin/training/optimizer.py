"""``aan_adam``: fairseq's Adam, with the same updates and the same stored state, in one fused kernel."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.optim import adam, register_optimizer
from torch import Tensor


@dataclass
class AdamConfig(adam.FairseqAdamConfig):
    pass


@register_optimizer("aan_adam", dataclass=AdamConfig)
class FairseqAdam(adam.FairseqAdam):
    """It bears the stock class's name, which fairseq checks on resuming, so a run can go on with either."""

    def __init__(self, cfg: AdamConfig, params: Iterable[Tensor]) -> None:
        params = list(params)
        super().__init__(cfg, params)
        if type(self._optimizer) is adam.Adam:  # otherwise fairseq has found Apex's fused Adam
            self._optimizer: Any = _FusedAdam(params, **self.optimizer_config)

    def multiply_grads(self, c: float | Tensor) -> None:
        grads = self._grads()
        if grads:
            torch._foreach_mul_(grads, c.to(grads[0].device).reshape(()) if isinstance(c, Tensor) else c)

    def clip_grad_norm(self, max_norm: float, aggregate_norm_fn: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        grads = self._grads()
        if aggregate_norm_fn is not None or not grads:
            return super().clip_grad_norm(max_norm, aggregate_norm_fn)
        norm = torch.stack(torch._foreach_norm(grads, 2, torch.promote_types(grads[0].dtype, torch.float32))).norm()
        if max_norm > 0:
            self.multiply_grads((max_norm / (norm + 1e-6)).clamp(max=1))
        return norm

    def _grads(self) -> list[Tensor]:
        return [p.grad for p in self.params if p.grad is not None]


class _FusedAdam(adam.Adam):
    @torch.no_grad()
    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        trained = [(group, p) for group in self.param_groups for p in group["params"] if p.grad is not None]
        if closure is not None or any(p.dtype != torch.float32 or p.grad.is_sparse for _, p in trained):
            return super().step(closure)
        for group in self.param_groups:
            by_step = defaultdict(list)  # LayerDrop leaves some parameters behind the others
            for p in (p for p in group["params"] if p.grad is not None):
                state = self.state[p]
                if not state:
                    state.update(step=0, exp_avg=torch.zeros_like(p), exp_avg_sq=torch.zeros_like(p))
                state["step"] += 1
                by_step[state["step"], p.device].append(p)
            for (step, _), params in by_step.items():
                self._update(group, params, step)
        return None

    def _update(self, group: dict[str, Any], params: list[Any], step: int) -> None:
        beta1, beta2 = group["betas"]
        torch._fused_adamw_(
            params,
            [p.grad for p in params],
            [self.state[p]["exp_avg"] for p in params],
            [self.state[p]["exp_avg_sq"] for p in params],
            [],
            [params[0].new_full((), step)] * len(params),
            lr=group["lr"],
            beta1=beta1,
            beta2=beta2,
            weight_decay=group["weight_decay"],
            eps=group["eps"] / math.sqrt(1 - beta2**step),  # fairseq adds epsilon before the bias correction
            amsgrad=False,
            maximize=False,
        )
