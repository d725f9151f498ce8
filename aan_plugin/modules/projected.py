"""A gated running average between an attention's value and output matrices."""

import torch
from torch import Tensor, nn

from aan_plugin.modules.mixer import Mixer, MixerOptions, State, linear
from aan_plugin.modules.recurrent import forget_by_content


class ProjectedAverage(Mixer):
    """It has as many weights as attention, and can start from a trained attention's W_v and W_o::

        f_j      = sigmoid(W_f y_j + b)
        c_j      = f_j * c_(j-1) + (1 - f_j) * W_v y_j          c_0 = 0
        r_j      = c_j + l * (c_(j-1) - c_j)
        output_j = W_o (r_j * 2 sigmoid(W_g y_j))

    Each matrix has a bias, as in fairseq's attention. l is 0, or with ``lag`` is learnt for each channel. At 1, a
    channel that forgets at once gives the previous position, as many trained heads do.

    Args:
        dim: the width of y.
        heads: each head's share of c starts with the whole range of memories.
        inner: the width of c.
    """

    mixer = "projected"

    def __init__(self, dim: int, heads: int, inner: int, lag: bool = False) -> None:
        super().__init__()
        self.forget = linear(dim, inner)
        self.v_proj = linear(dim, inner)
        self.output_gate = linear(dim, inner)
        self.out_proj = linear(inner, dim)
        self.lag = nn.Parameter((torch.arange(inner) % 2 == 0).float()) if lag else None
        with torch.no_grad():
            for layer in (self.forget, self.v_proj, self.output_gate):
                layer.weight.mul_(0.5)
            self.forget.bias.copy_(torch.linspace(-1, 3, inner // heads).repeat(heads))  # 1.4 to 21 positions

    @classmethod
    def from_options(cls, options: MixerOptions) -> Mixer:
        return cls(options.dim, options.heads, options.attention_dim or options.dim, options.lag)

    def imitate(self, value: nn.Linear, out: nn.Linear) -> None:
        self.v_proj.load_state_dict(value.state_dict())
        self.out_proj.load_state_dict(out.state_dict())
        self.forget.weight.zero_()
        self.output_gate.weight.zero_()

    def forward(self, y: Tensor, padding: Tensor | None = None, state: State | None = None) -> tuple[Tensor, State]:
        cell = forget_by_content(self.forget(y), self.v_proj(y), padding, state)
        read, lag = cell, self.lag
        if lag is not None:
            first = torch.zeros_like(cell[0]) if state is None else state["cell"]
            read = cell.lerp(torch.cat([first[None], cell[:-1]]), lag.to(cell.dtype))
        return self.out_proj(read.to(y.dtype) * (2 * self.output_gate(y).sigmoid())), {"cell": cell[-1]}
