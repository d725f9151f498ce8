"""A line's translation, and the warnings that it calls for."""

import logging
from typing import NamedTuple

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 20
_MUCH_UNKNOWN = 0.2  # of the characters
_ENOUGH_CHARACTERS = 10_000  # to judge a long job by, without waiting for its end


class Translation(NamedTuple):
    """One translation of a line.

    Attributes:
        text: the detokenised text.
        score: the natural log-probability, divided by the length penalty. For a split line, the mean over its parts.
        truncated: whether the length limit cut it, or any of its parts.
        parts: how many sentences, or parts of sentences too long for the model, the line had. 0 for a blank line.
    """

    text: str
    score: float
    truncated: bool
    parts: int


class Result(NamedTuple):
    """What became of a line.

    Attributes:
        translations: best first.
        carried: the spans that were copied from the source, in its order.
        too_long: whether the line has more pieces than the model has positions, or a sentence that had to be cut.
        unknown_letters: how many of its letters the model cannot read.
    """

    translations: list[Translation]
    carried: list[str]
    too_long: bool
    unknown_letters: int


class Warnings:
    """Names the first few lines that were too long or cut, and then gives the totals.

    Args:
        marked_by: what tells this user of every such line.
    """

    def __init__(self, marked_by: str = "Translator.nbest") -> None:
        self._marked_by = marked_by
        self.counts = {"split": 0, "cut": 0}
        self._spans = self._lines_with_spans = self._characters = self._unknown = 0
        self._warned_of_unknown = False

    def check(self, number: int, line: str, result: Result) -> None:
        best = result.translations[0]
        if result.too_long:
            self._warn("split", "line %d is too long for the model, and was translated in %d parts", number, best.parts)
        if best.truncated:
            message = "line %d: the translation was cut by the length limit (see `max_len_a` and `max_len_b`)"
            self._warn("cut", message, number)
        self._spans += len(result.carried)
        self._lines_with_spans += bool(result.carried)
        self._characters += len(line) - line.count(" ")
        self._unknown += result.unknown_letters
        if self._characters >= _ENOUGH_CHARACTERS:
            self._warn_of_unknown()

    def finish(self) -> None:
        for kind, count in self.counts.items():
            if count > _MOST_WARNINGS:
                logger.warning("%d lines were %s in all; %s marks each", count, kind, self._marked_by)
        self._warn_of_unknown()
        if self._spans:
            logger.info("spans carried over untranslated: %d, in %d of the lines", self._spans, self._lines_with_spans)

    def _warn(self, kind: str, message: str, *values: int) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _MOST_WARNINGS:
            logger.warning(message, *values)

    def _warn_of_unknown(self) -> None:
        if self._unknown > _MUCH_UNKNOWN * self._characters and not self._warned_of_unknown:
            self._warned_of_unknown = True
            logger.warning(
                "%.0f%% of the input is letters that are unknown to the model; is it in the model's source language?",
                100 * self._unknown / self._characters,
            )
