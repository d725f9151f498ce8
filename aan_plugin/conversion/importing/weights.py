"""Makes the engine's weights one at a time, with the vocabularies' rows in the order of our ids."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from aan_plugin.conversion.importing.pieces import MISSING
from aan_plugin.conversion.importing.plan import (
    OUTPUT_BIAS,
    OUTPUT_TABLE,
    SOURCE_TABLE,
    TABLES,
    TARGET_TABLE,
    ImportPlan,
)
from aan_plugin.conversion.importing.shards import Shards
from aan_plugin.engine.spec import PAD
from aan_plugin.formats.folder import NEVER


class ConvertedWeights:
    """Each side's rows are the model's row for each of our ids, or MISSING.

    Attributes:
        tied: each table that equals an earlier one, and that one's name.
    """

    def __init__(
        self, plan: ImportPlan, shards: Shards, source_rows: Sequence[int], target_rows: Sequence[int]
    ) -> None:
        self._plan, self._shards = plan, shards
        source, target = torch.tensor(source_rows), torch.tensor(target_rows)
        self._rows = {SOURCE_TABLE: source, TARGET_TABLE: target, OUTPUT_TABLE: target}
        self.tied: dict[str, str] = {}
        for index, name in enumerate(TABLES):
            earlier = (other for other in TABLES[:index] if other not in self.tied)
            if twin := next((other for other in earlier if self._are_equal(name, other)), None):
                self.tied[name] = twin
        spec = plan.spec
        bias = self._make(OUTPUT_BIAS) if spec.output_bias else torch.zeros(spec.decoder.vocabulary)
        self._bias = _renumbered(bias, target, NEVER)
        if not plan.has_padding:
            self._bias[PAD] = NEVER
        self.spec = replace(
            spec,
            encoder=replace(spec.encoder, vocabulary=len(source)),
            decoder=replace(spec.decoder, vocabulary=len(target)),
            output_bias=bool(self._bias.any()),
        )

    def __iter__(self) -> Iterator[tuple[str, Tensor]]:
        """The tables come first, so that their passing copies are gone before the layers take any memory."""
        for name in TABLES:
            if name not in self.tied:
                yield name, _renumbered(self._make(name), self._rows[name], 0)
        for name in self.spec.shapes():
            if name not in TABLES:
                yield name, self._bias if name == OUTPUT_BIAS else self._make(name)

    def _make(self, name: str) -> Tensor:
        recipe = self._plan.recipes[name]
        return recipe.make(*map(self._shards.read, recipe.inputs))

    def _are_equal(self, first: str, second: str) -> bool:
        """Many files hold a tied table under several names."""
        if not self._rows[first].equal(self._rows[second]):
            return False
        recipes = self._plan.recipes
        return recipes[first].inputs == recipes[second].inputs or self._make(first).equal(self._make(second))


def _renumbered(table: Tensor, rows: Tensor, filling: float) -> Tensor:
    result = table[rows]
    result[rows == MISSING] = filling
    return result
