"""Scores trial translations for a glossary's terms, within the model's limits."""

from collections.abc import Sequence

import numpy as np

from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.parts import Draft, Searcher
from aan_plugin.text.pipeline.terms import with_targets_shown
from aan_plugin.text.vocabulary import EOS

_MOST_TAGS = 2  # that a model is made to write before its text


class Prober:
    def __init__(self, sides: Sides, searcher: Searcher) -> None:
        self._source, self._target, self._longest = sides.source, sides.target, sides.longest_output
        self._positions, self._searcher = sides.positions, searcher

    def with_targets(self, draft: Draft) -> list[int]:
        return self.read(with_targets_shown(draft.part).shown)

    def read(self, text: str) -> list[int]:
        return [*self._source.encode(text)[:-1][: self._positions - 1], EOS]

    def pieces(self, text: str) -> int:
        return len(self._target.encode(text.rstrip())) - 1

    def scores(self, trials: Sequence[Sequence[tuple[list[int], list[int]]]]) -> list[list[np.ndarray]]:
        """In the trials' own groups. What the decoder has no room for counts as certain."""
        pairs, room = [pair for own in trials for pair in own], self._longest - _MOST_TAGS
        targets = [[*target[:-1][: room - 1], EOS] for _, target in pairs]
        found = self._searcher.score([source for source, _ in pairs], targets) if pairs else []
        padded = (np.pad(each, (0, len(target) - len(each))) for each, (_, target) in zip(found, pairs, strict=True))
        return [[next(padded) for _ in own] for own in trials]
