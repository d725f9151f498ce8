"""A line's translation, and the warnings that it calls for."""

import logging
from typing import NamedTuple

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 20


class Translation(NamedTuple):
    """One translation of a line.

    Attributes:
        text: the detokenised text.
        score: the natural log-probability, divided by the length penalty. For a split line, the mean over its parts.
        truncated: whether the length limit cut it, or any of its parts.
        parts: 1, or more for a line that was too long for the model, or 0 for a blank line.
    """

    text: str
    score: float
    truncated: bool
    parts: int


class Warnings:
    """Names the lines that were split or cut: the first few of each kind, and then their number."""

    def __init__(self) -> None:
        self.counts = {"split": 0, "cut": 0}

    def check(self, number: int, best: Translation) -> None:
        if best.parts > 1:
            self._warn("split", f"line {number} is too long for the model, and was translated in {best.parts} parts")
        if best.truncated:
            self._warn("cut", f"line {number}: the translation was cut by the length limit (see --max-len-a and -b)")

    def finish(self) -> None:
        for kind, count in self.counts.items():
            if count > _MOST_WARNINGS:
                logger.warning("%d lines were %s in all; --jsonl marks each", count, kind)

    def _warn(self, kind: str, message: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _MOST_WARNINGS:
            logger.warning(message)
