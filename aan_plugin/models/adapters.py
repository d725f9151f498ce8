"""``--aan-rank``: a frozen matrix learns through a low-rank addition (LoRA; Hu et al., 2021), which export merges.

A trained model's activations and gradients have a few huge directions and many faint ones, and its matrices differ in
size by thousands. So the two factors are kept in whitened coordinates, in which a step of one size changes the
predictions about as much in any direction and in any layer. One rate then suits them all.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

DIRECTIONS = 64
"""How many of a side's largest directions are damped."""

_DOWN_SIZE = 0.2  # of the first factor's random start, beside Adam's rate of about 0.001
_INFIX = ".adapter."


class Whitener(nn.Module):
    """Shrinks some orthonormal ``directions`` by their ``shrinkage``, and then scales each channel."""

    scale: Tensor
    directions: Tensor
    shrinkage: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        count = min(DIRECTIONS, width // 2)
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("directions", torch.zeros(count, width))
        self.register_buffer("shrinkage", torch.zeros(count))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - (rows @ self.directions.T * self.shrinkage) @ self.directions) * self.scale


class Adapter(nn.Module):
    def __init__(self, outputs: int, inputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, inputs) * _DOWN_SIZE)
        self.up = nn.Parameter(torch.zeros(rank, outputs))
        self.inputs, self.outputs = Whitener(inputs), Whitener(outputs)

    def factors(self) -> tuple[Tensor, Tensor]:
        """rank x inputs and rank x outputs. A step of r in each weight of ``up`` has the whitened length r / 2."""
        unit = 2 * _DOWN_SIZE * (self.up.numel() * self.down.shape[1]) ** 0.5
        return self.inputs(self.down), self.outputs(self.up / unit)


def add_adapters(layers: Iterable[nn.Linear], rank: int) -> None:
    for layer in layers:
        layer.adapter = Adapter(layer.out_features, layer.in_features, rank)
        layer.register_forward_hook(_add_change)


def _add_change(layer: nn.Module, given: tuple[Tensor], output: Tensor) -> Tensor:
    assert isinstance(layer.adapter, Adapter)
    down, up = layer.adapter.factors()
    return torch.addmm(output.flatten(0, -2), given[0].flatten(0, -2) @ down.T, up).view_as(output)


@torch.no_grad()
def merged(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A model's weights, with each adapter's change added to its matrix, and no adapters."""
    plain = {name: value for name, value in weights.items() if _INFIX not in name}
    for layer in {name.partition(_INFIX)[0] for name in weights.keys() - plain.keys()}:
        prefix, matrix = layer + _INFIX, plain[f"{layer}.weight"].float()
        own = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
        with torch.device("meta"):
            adapter = Adapter(matrix.shape[0], matrix.shape[1], rank=len(own["up"]))
        adapter.load_state_dict({name: value.float() for name, value in own.items()}, assign=True)
        down, up = adapter.factors()
        plain[f"{layer}.weight"] = torch.addmm(matrix, up.T, down)
    return plain
