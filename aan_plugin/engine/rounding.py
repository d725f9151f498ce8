"""The decoder in fewer bits, as calibration learnt it: weights in int4, and stored keys and values in int8.

Each part has a name, and one that is left out stays as it is. Only the native int8 kernels use any of it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from aan_plugin.engine.kernels import int8
from aan_plugin.errors import InputError

LOWEST_LEVEL, HIGHEST_LEVEL = -8, 7
PREVIEW = "selector.up"  # the name of the selector's larger matrix


class Int4Layer(NamedTuple):
    """A linear layer in the basis of int8.py: ``(levels * steps[:, None]) @ rotated(x * factors) + bias``.

    ``codes`` is outputs x half the padded inputs. A byte has two levels plus 8, the first in its low 4 bits.
    """

    codes: np.ndarray
    steps: np.ndarray
    bias: np.ndarray
    factors: np.ndarray

    @classmethod
    def from_levels(cls, levels: np.ndarray, steps: np.ndarray, bias: np.ndarray, factors: np.ndarray) -> "Int4Layer":
        codes = (levels - LOWEST_LEVEL).astype(np.uint8)
        return cls(codes[:, ::2] | codes[:, 1::2] << 4, *(each.astype(np.float32) for each in (steps, bias, factors)))

    def levels(self) -> np.ndarray:
        codes = np.stack([self.codes & 15, self.codes >> 4], axis=2).reshape(len(self.codes), -1)
        return codes.view(np.int8) + np.int8(LOWEST_LEVEL)

    def fits(self, outputs: int, inputs: int) -> bool:
        padded = int8.padded_width(inputs)
        shapes = [(outputs, padded // 2), (outputs,), (outputs,), (padded,)]
        return [array.shape for array in self] == shapes and self.codes.dtype == np.uint8


class Grid(NamedTuple):
    """For each channel of a key and then of a value. In int8, it is stored as whole steps from its centre."""

    centres: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True)
class Rounding:
    """``layers`` are named as `WeightReader` packs them, and ``grids`` by their attention sublayers."""

    layers: Mapping[str, Int4Layer] = field(default_factory=dict)
    grids: Mapping[str, Grid] = field(default_factory=dict)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Rounding":
        def parts(kind: type[Int4Layer | Grid]) -> dict[str, list[np.ndarray]]:
            names = [key.rpartition(":")[0] for key in arrays if key.endswith(f":{kind._fields[0]}")]
            return {name: [arrays[f"{name}:{each}"] for each in kind._fields] for name in names}

        layers = {name: Int4Layer(*found) for name, found in parts(Int4Layer).items()}
        return cls(layers, {name: Grid(*found) for name, found in parts(Grid).items()})

    def to_arrays(self) -> dict[str, np.ndarray]:
        parts: dict[str, Int4Layer | Grid] = {**self.layers, **self.grids}
        return {f"{name}:{each}": array for name, part in parts.items() for each, array in part._asdict().items()}

    def layer(self, name: str, outputs: int, inputs: int) -> Int4Layer | None:
        if (layer := self.layers.get(name)) and not layer.fits(outputs, inputs):
            raise _misfit(name)
        return layer

    def grid(self, name: str, width: int) -> Grid | None:
        if (grid := self.grids.get(name)) and not (grid.centres.shape == grid.steps.shape == (width,)):
            raise _misfit(name)
        return grid


def _misfit(name: str) -> InputError:
    return InputError(f"the calibration of {name} was made for another model")
