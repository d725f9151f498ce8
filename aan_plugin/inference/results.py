"""A line's translation, and the warnings that it calls for."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from aan_plugin.text.identification import other_language
from aan_plugin.text.languages import language_name, standard_code
from aan_plugin.text.pipeline.masks import Masked

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 20  # of each name
_MUCH_UNKNOWN = 0.2  # of the characters
_ENOUGH_CHARACTERS = 10_000  # to judge a long job by, without waiting for its end
_LANGUAGE_SAMPLE = 2000  # characters
_LEAST_PIPED_SAMPLE = 200  # a shorter input is answered without the wait for the identifier to load
_MESSAGES = {
    "empty": "line %d: the model wrote nothing for a sentence, so it is copied",
    "loop": "line %d: the translation repeats itself",
    "untranslated": "line %d: some of it was left in the source's language",
    "incomplete": "line %d: the translation seems to leave something out",
    "number": "line %d: a number of the translation does not agree with the source",
    "unknown": "line %d: the model wanted a word that it cannot spell",
    "markup": "line %d: an element may not enclose its own words",
    "truncated": "line %d: the translation was cut by the length limit (see `max_len_a` and `max_len_b`)",
    "too_long": "line %d is too long for the model, and was translated in {parts} parts",
}


class _Fields(NamedTuple):
    text: str
    score: float
    truncated: bool
    parts: int


class Translation(_Fields):
    """One translation of a line. As a tuple, it is the first four of these.

    Attributes:
        text: the detokenised text.
        score: the natural log-probability, divided by the length penalty. For a split line, the mean over its parts.
        truncated: whether the length limit cut it, or any of its parts.
        parts: how many sentences, or parts of sentences, the line had. 0 for a blank line.
        warnings: the names of what may be wrong with it, such as "number".
    """

    warnings: Sequence[str] = ()

    def __new__(
        cls, text: str, score: float, truncated: bool, parts: int, warnings: Sequence[str] = ()
    ) -> "Translation":
        translation = super().__new__(cls, text, score, truncated, parts)
        translation.warnings = list(warnings)
        return translation

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, warnings={self.warnings})"


class Result(NamedTuple):
    """What became of a line.

    Attributes:
        translations: best first.
        carried: the spans that were copied from the source, in its order.
        unknown_letters: how many of its letters the model cannot read.
    """

    translations: list[Translation]
    carried: list[str]
    unknown_letters: int


class Warnings:
    """Names the first few lines that have each warning, and then gives the totals.

    Args:
        marked_by: what tells this user of every such line.
    """

    def __init__(self, marked_by: str = "Translator.nbest") -> None:
        self._marked_by = marked_by
        self._counts: Counter[str] = Counter()
        self._spans = self._lines_with_spans = self._characters = self._unknown = 0
        self._warned_of_unknown = False

    def check(self, number: int, line: str, result: Result) -> None:
        best = result.translations[0]
        for name in best.warnings:
            self._counts[name] += 1
            if self._counts[name] <= _MOST_WARNINGS:
                logger.warning(f"{_MESSAGES[name].format(parts=best.parts)} [{name}]", number)
        self._spans += len(result.carried)
        self._lines_with_spans += bool(result.carried)
        self._characters += len(line) - line.count(" ")
        self._unknown += result.unknown_letters
        if self._characters >= _ENOUGH_CHARACTERS:
            self._warn_of_unknown()

    def finish(self) -> None:
        for name, count in self._counts.items():
            if count > _MOST_WARNINGS:
                logger.warning("%d lines have the warning [%s] in all; %s marks each", count, name, self._marked_by)
        self._warn_of_unknown()
        if self._spans:
            logger.info("spans carried over untranslated: %d, in %d of the lines", self._spans, self._lines_with_spans)

    def _warn_of_unknown(self) -> None:
        if self._unknown > _MUCH_UNKNOWN * self._characters and not self._warned_of_unknown:
            self._warned_of_unknown = True
            logger.warning(
                "%.0f%% of the input is letters that are unknown to the model; is it in the model's source language?",
                100 * self._unknown / self._characters,
            )


class LanguageWarning:
    """Warns once if the input starts in a language that is not ``source``. It sees only lines that are answered."""

    def __init__(self, source: str, is_file: bool) -> None:
        self._source, self._least = source, 1 if is_file else _LEAST_PIPED_SAMPLE
        self._sample, self._is_done = "", not source

    def check(self, lines: Sequence[str]) -> None:
        if not self._is_done:
            self._sample = " ".join([self._sample, *lines])[:_LANGUAGE_SAMPLE]
            if len(self._sample) == _LANGUAGE_SAMPLE:
                self.finish()

    def finish(self) -> None:
        if self._is_done or len(self._sample) < self._least:
            return
        self._is_done = True
        if found := other_language([Masked.of([self._sample])], self._source):
            logger.warning(
                "the input seems to be in %s, but is translated as %s, so the output may be nonsense [language]",
                language_name(found),
                language_name(standard_code(self._source)),
            )
