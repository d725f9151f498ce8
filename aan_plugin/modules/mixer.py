"""The contract of every replacement for decoder self-attention."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

State = dict[str, Tensor]
"""All that a mixer remembers of the past. Each tensor is batch first, and its size does not depend on the length."""


class MixerOptions(NamedTuple):
    """A model's choices. aan_plugin/mixers.py says which of them apply to each mixer."""

    dim: int
    ffn_dim: int | None
    ffn_dropout: float
    gate: bool
    mask: bool
    heads: int = 1
    attention_dim: int = 0
    lag: bool = False


class Mixer(nn.Module):
    """Mixes each position with those before it.

    One ``forward`` serves training (the whole sequence, no state), decoding (one position and the state of the last
    call) and anything between. The caller adds dropout, the residual and the norm.
    """

    mixer: str
    """The name that ``--aan-mixer`` gives it. A user's mixer gets it from ``register_mixer``."""

    @classmethod
    def from_options(cls, options: MixerOptions) -> "Mixer":
        return cls(options.dim)

    def imitate(self, value: nn.Linear, out: nn.Linear) -> None:
        """Start as an attention with these layers would, spread evenly, as far as this mixer can. Call in no_grad."""

    def forward(self, y: Tensor, padding: Tensor | None = None, state: State | None = None) -> tuple[Tensor, State]:
        """Return the output (T x B x C) and the state after the last position.

        Args:
            y: the inputs, T x B x C.
            padding: B x T, true at the positions that must leave no trace in later outputs or in the state.
            state: what the call on the preceding positions returned. It is not changed.
        """
        raise NotImplementedError


def widen(x: Tensor) -> Tensor:
    """Return ``x`` in at least fp32. Summed as they are, 1,024 values of 100 overflow fp16 and stall in bf16."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def wide_product(a: Tensor, b: Tensor) -> Tensor:
    """Return ``a @ b`` in their own dtype, which autocast would narrow."""
    if torch.jit.is_scripting():
        return a @ b
    else:  # TorchScript skips this branch, but would compile what follows a return
        with torch.autocast(a.device.type, enabled=False):
            return a @ b


def real_positions(y: Tensor, padding: Tensor | None) -> Tensor:
    """Return a T x B x 1 mask that is false at padding."""
    if padding is None:
        return torch.ones(y.shape[0], y.shape[1], 1, dtype=torch.bool, device=y.device)
    return padding.logical_not().t().unsqueeze(-1)


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """Return a layer with the authors' initialisation: a Xavier-uniform matrix and a zero bias."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer
