"""An optimiser's stored state, when a run resumes in another precision.

For --fp16 and its kin, fairseq wraps the optimiser in another class, and refuses a state that bears the other name.
What is inside is the same, in fp32, but --fp16 joins all the parameters into one.
"""

import logging
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from fairseq.optim import OPTIMIZER_REGISTRY
from fairseq.trainer import Trainer
from torch import Tensor

from aan_plugin.formats.checkpoints import Checkpoint

logger = logging.getLogger(__name__)

State = dict[int, dict[str, Any]]  # by parameter, as torch stores it


def fit(state: Checkpoint, trainer: Trainer) -> None:
    """Change the state to what the trainer's optimiser would have stored. Other mismatches are left to fairseq."""
    old, new, stored = state["cfg"], trainer.cfg, state.get("last_optimizer_state")
    if not stored or not all(map(old.get, ("common", "optimizer", "optimization", "distributed_training"))):
        return
    (was, was_joined), (now, is_joined) = _layout(old), _layout(new)
    if (
        (was, was_joined) == (now, is_joined)
        or _inner(old) != _inner(new)
        or _is_shared_out(old)
        or _is_shared_out(new)
    ):
        return
    if was_joined != is_joined:
        modules = trainer.get_model(), trainer.get_criterion()
        parameters = [p for p in chain(*(module.parameters() for module in modules)) if p.requires_grad]
        (group,) = stored["param_groups"]
        by_number = {number: stored["state"].get(key, {}) for number, key in enumerate(group["params"])}
        stored["state"] = _joined(by_number, parameters) if is_joined else _split(by_number[0], parameters)
        group["params"] = list(range(1 if is_joined else len(parameters)))
    state["optimizer_history"][-1]["optimizer_name"] = now
    logger.info("the run goes on in another precision, with its optimiser's state")


def _inner(cfg: Any) -> str | None:
    name = getattr(cfg.optimizer, "_name", None)  # the older optimisers' options are a Namespace
    return getattr(OPTIMIZER_REGISTRY.get(name), "__name__", None)


def _layout(cfg: Any) -> tuple[str | None, bool]:
    """The class that ``Trainer._build_optimizer`` chooses, and whether it joins the parameters."""
    on = cfg.common.get
    if on("memory_efficient_fp16") or on("memory_efficient_bf16"):
        return "MemoryEfficientFP16Optimizer", False
    if on("amp"):
        return "AMPOptimizer", False
    if on("fp16") or on("bf16"):
        return "FP16Optimizer", not on("bf16") and not on("fp16_no_flatten_grads")
    return _inner(cfg), False


def _is_shared_out(cfg: Any) -> bool:
    """Is the state spread over processes or devices, in a layout of its own?"""
    setting = cfg.distributed_training.get
    return bool(
        setting("ddp_backend") == "fully_sharded"
        or setting("zero_sharding") == "os"
        or setting("pipeline_model_parallel")
        or cfg.optimization.get("use_bmuf")
    )


def _is_per_weight(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dim() > 0


def _split(joined: dict[str, Any], parameters: Sequence[Tensor]) -> State:
    parts: State = {number: {} for number in range(len(parameters))}
    for name, value in joined.items():
        if _is_per_weight(value):
            pieces = value.split([p.numel() for p in parameters])
            values = [piece.view(p.shape).clone() for piece, p in zip(pieces, parameters, strict=True)]
        else:
            values = [value.clone() if isinstance(value, Tensor) else value for _ in parameters]
        for number, part in enumerate(values):
            parts[number][name] = part
    return parts


def _joined(parts: State, parameters: Sequence[Tensor]) -> State:
    """A parameter that has had no gradient yet has no state. The count of steps is that of the most trained one."""
    joined = dict(max(parts.values(), key=lambda part: (len(part), part.get("step", 0))))
    for name, value in joined.items():
        if _is_per_weight(value):
            values = [parts[number].get(name, value.new_zeros(p.shape)) for number, p in enumerate(parameters)]
            joined[name] = torch.cat([part.flatten() for part in values])
    return {0: joined}
