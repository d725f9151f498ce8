"""What a family says of a model: its spec, and how each of the engine's weights is made from the stored ones."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from aan_plugin.engine.spec import ModelSpec, Shapes

SOURCE_TABLE, TARGET_TABLE = "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
OUTPUT_TABLE, OUTPUT_BIAS = "decoder.output_projection.weight", "decoder.output_projection.bias"
TABLES = (SOURCE_TABLE, TARGET_TABLE, OUTPUT_TABLE)
_SHOWN = 3


class Recipe(NamedTuple):
    """``make`` takes the stored weights that ``inputs`` names, in that order and in fp32."""

    inputs: Shapes
    make: Callable[..., Tensor] = lambda weight: weight


def zeros(shape: tuple[int, ...]) -> Recipe:
    return Recipe({}, partial(torch.zeros, shape))


def first_stored(names: list[str], stored: Collection[str], shape: tuple[int, ...]) -> Recipe:
    """A tied weight may be stored under any of its names."""
    return Recipe({next((name for name in names if name in stored), names[0]): shape})


@dataclass(frozen=True)
class ImportPlan:
    """Ids are still the model's own.

    Attributes:
        recipes: one for each of ``spec.shapes()``.
        spare: stored weights that transformers does not use either, or that repeat others.
        has_padding: False if the padding piece came with the conversion to transformers, and was in no softmax.
    """

    spec: ModelSpec
    recipes: dict[str, Recipe]
    spare: Collection[str]
    has_padding: bool = True

    def mismatches(self, stored: Shapes) -> Iterator[str]:
        needed = {name: shape for recipe in self.recipes.values() for name, shape in recipe.inputs.items()}
        faults = {
            "missing weights": [name for name in needed if name not in stored],
            "weights that the engine has no place for": [
                name for name in stored if name not in needed and name not in self.spare
            ],
            "weights of other shapes than config.json gives": [
                f"{name} is {stored[name]} and not {shape}"
                for name, shape in needed.items()
                if stored.get(name, shape) != shape
            ],
        }
        for fault, names in faults.items():
            if names:
                more = f", and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
                yield f"{fault}: {', '.join(names[:_SHOWN])}{more}"
