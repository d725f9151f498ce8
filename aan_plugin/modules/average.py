"""Average attention: Zhang, Xiong and Su (2018), https://arxiv.org/abs/1805.00631."""

import torch
from torch import Tensor, nn

from aan_plugin.modules.mixer import Mixer, MixerOptions, State, linear, real_positions, wide_product, widen
from aan_plugin.modules.scan import running_sum


class AverageAttention(Mixer):
    """The paper's layer. For inputs y_1 .. y_m of width d::

        a_j      = (y_1 + ... + y_j) / j
        g_j      = FFN(a_j)                              or a_j, without the FFN
        i_j, f_j = split(sigmoid(W [y_j ; g_j] + b))
        output_j = i_j * y_j + f_j * g_j                 or g_j, without the gate

    Args:
        dim: the width d.
        ffn_dim: the FFN's inner width, or None for no FFN.
        gate: whether to gate.
        mask: sum by a lower-triangular matrix (the paper's "masking trick") instead of a cumulative sum.
        ffn_dropout: dropout after the FFN's ReLU.
    """

    mixer = "average"
    decay: nn.Parameter | None

    def __init__(
        self, dim: int, ffn_dim: int | None = None, gate: bool = True, mask: bool = False, ffn_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.mask = mask
        self.fc1 = linear(dim, ffn_dim) if ffn_dim else None
        self.fc2 = linear(ffn_dim, dim) if ffn_dim else None
        self.ffn_dropout = nn.Dropout(ffn_dropout)
        self.gate = linear(2 * dim, 2 * dim) if gate else None
        self.register_parameter("decay", None)

    @classmethod
    def from_options(cls, options: MixerOptions) -> Mixer:
        return cls(options.dim, options.ffn_dim, options.gate, options.mask, options.ffn_dropout)

    def imitate(self, value: nn.Linear, out: nn.Linear) -> None:
        """An FFN of twice the width can be linear, since x = ReLU(x) - ReLU(-x)."""
        width = 2 * value.out_features
        if self.fc1 is not None and self.fc2 is not None and self.fc1.out_features >= width:
            self.fc1.weight[:width] = torch.cat([value.weight, -value.weight])
            self.fc2.weight.zero_()[:, :width] = torch.cat([out.weight, -out.weight], 1)
            self.fc2.bias.copy_(out(value.bias))

    def forward(self, y: Tensor, padding: Tensor | None = None, state: State | None = None) -> tuple[Tensor, State]:
        real = real_positions(y, padding)
        values = widen(y) if padding is None else torch.where(real, widen(y), 0)
        total, count = self.accumulate(values, real, state)
        g = (total / count.clamp(min=1)).to(y.dtype)  # the count is 0 only in leading padding
        if self.fc1 is not None and self.fc2 is not None:
            g = self.fc2(self.ffn_dropout(self.fc1(g).relu()))
        if self.gate is not None:
            i, f = self.gate(torch.cat([y, g], dim=-1)).sigmoid().chunk(2, dim=-1)
            g = torch.addcmul(i * y, f, g)
        return g, {"sum": total[-1], "count": count[-1]}

    def accumulate(self, values: Tensor, real: Tensor, state: State | None) -> tuple[Tensor, Tensor]:
        """Return the mean's numerator and denominator at each position. ``values`` is zero at padding."""
        if self.mask:
            lower = values.new_ones(values.shape[0], values.shape[0]).tril()
            total = wide_product(lower, values.flatten(1)).view(values.shape)
        else:
            total = running_sum(values)
        count = running_sum(real.to(values.dtype))
        if state is None:
            return total, count
        return total + state["sum"], count + state["count"]
