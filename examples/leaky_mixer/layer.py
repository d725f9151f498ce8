import torch
from torch import Tensor, nn

from aan_plugin.mixers import register_mixer
from aan_plugin.modules import Mixer, State
from aan_plugin.modules.scan import scan


@register_mixer("leaky")
class LeakyAverage(Mixer):
    """c_j = (1 - r) * c_(j-1) + r * y_j, with r = sigmoid(rate) for each channel. The output is W c_j + b."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.rate = nn.Parameter(torch.linspace(-3, 1, dim))
        self.out = nn.Linear(dim, dim)

    def forward(self, y: Tensor, padding: Tensor | None = None, state: State | None = None) -> tuple[Tensor, State]:
        rate = self.rate.float().sigmoid().expand_as(y)
        if padding is not None:
            rate = rate.masked_fill(padding.t().unsqueeze(-1), 0)
        cell = scan(1 - rate, rate * y, None if state is None else state["cell"])
        return self.out(cell.to(y.dtype)), {"cell": cell[-1]}
