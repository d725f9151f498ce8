"""Mixers that forget: the same fixed-size state as the mean, with more weight on the recent past."""

import torch
from torch import Tensor, nn

from aan_plugin.modules.average import AverageAttention
from aan_plugin.modules.mixer import Mixer, MixerOptions, State, linear, real_positions, widen
from aan_plugin.modules.scan import scan


class DecayAttention(AverageAttention):
    """Average attention with a learned decay per channel. The FFN and the gate apply as before::

    l   = sigmoid(decay)
    a_j = sum_k l^(j-k) y_k / sum_k l^(j-k)
    """

    mixer = "decay"

    def __init__(self, dim: int, ffn_dim: int | None = None, gate: bool = True, ffn_dropout: float = 0.0) -> None:
        super().__init__(dim, ffn_dim, gate, ffn_dropout=ffn_dropout)
        self.decay = nn.Parameter(torch.linspace(-1, 4, dim))  # memories of 1.4 to 56 positions

    @classmethod
    def from_options(cls, options: MixerOptions) -> Mixer:
        return cls(options.dim, options.ffn_dim, options.gate, options.ffn_dropout)

    def accumulate(self, values: Tensor, real: Tensor, state: State | None) -> tuple[Tensor, Tensor]:
        assert self.decay is not None
        keep = torch.where(real, self.decay.to(values.dtype).sigmoid(), 1)
        total = scan(keep, values, None if state is None else state["sum"])
        count = scan(keep, real.to(values.dtype).expand_as(values), None if state is None else state["count"])
        return total, count


class SSRU(Mixer):
    """The simpler simple recurrent unit of Kim et al. (2019), which forgets by content::

    f_j      = sigmoid(W_f y_j + b)
    c_j      = f_j * c_(j-1) + (1 - f_j) * W y_j          c_0 = 0
    output_j = ReLU(c_j)
    """

    mixer = "ssru"

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.forget = linear(dim, dim)
        self.value = linear(dim, dim, bias=False)
        with torch.no_grad():  # this start learns faster than Xavier's with a zero bias
            self.forget.weight.mul_(0.5)
            self.value.weight.mul_(0.5)
            self.forget.bias.copy_(torch.linspace(-1, 2, dim))  # memories of 1.4 to 8 positions

    def imitate(self, value: nn.Linear, out: nn.Linear) -> None:
        self.value.weight.copy_(out.weight @ value.weight)

    def forward(self, y: Tensor, padding: Tensor | None = None, state: State | None = None) -> tuple[Tensor, State]:
        cell = forget_by_content(self.forget(y), self.value(y), padding, state)
        return cell.relu().to(y.dtype), {"cell": cell[-1]}


def forget_by_content(logits: Tensor, values: Tensor, padding: Tensor | None, state: State | None) -> Tensor:
    """Return each ``c_j = f_j * c_(j-1) + (1 - f_j) * values_j``, with ``f = sigmoid(logits)``, in at least fp32."""
    keep = widen(logits).sigmoid()
    new = (1 - keep) * widen(values)
    if padding is not None:
        real = real_positions(values, padding)
        keep, new = torch.where(real, keep, 1), torch.where(real, new, 0)
    return scan(keep, new, None if state is None else state["cell"])
