"""A line's translation, and the warnings that it calls for."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from textwrap import shorten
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
_EXCERPT = 50  # characters
# Each follows the name of its place.
_MESSAGES = {
    "empty": ": the model wrote nothing for a sentence, so it is copied",
    "loop": ": the translation repeats itself",
    "untranslated": ": some of it was left in the source's language",
    "incomplete": ": the translation seems to leave something out",
    "number": ": a number of the translation does not agree with the source",
    "unknown": ": the model wanted a word that it cannot spell",
    "markup": ": an element may not enclose its own words",
    "glossary": ": a term of the glossary could not be placed, or seems to be a verb here",
    "truncated": ": the translation was cut by the length limit (see `max_len_a` and `max_len_b`)",
    "too_long": " is too long for the model, and was translated in {parts} parts",
    "unwritable": ": the translation would break the file's markup or variables, so the source is kept",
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
        tokens: if asked for, each sentence's pieces and its end, with their natural log-probabilities.
        alignment: if asked for, pairs of a source word's number and a target word's, from 0. Spaces part the words.
    """

    warnings: Sequence[str] = ()
    tokens: list[tuple[str, float]] | None = None
    alignment: list[tuple[int, int]] | None = None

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
        segment_warnings: the best translation's, by the number of each segment that has any.
    """

    translations: list[Translation]
    carried: list[str]
    unknown_letters: int
    segment_warnings: Mapping[int, Sequence[str]] = {}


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
            self._warn(name, f"line {number}", str(best.parts))
        self._count(line, result)

    def check_file(self, file: str, segments: Sequence[Masked], result: Result) -> None:
        """A segment is named by its first words."""
        self._marked_by = ""
        for number, names in result.segment_warnings.items():
            for name in names:
                self._warn(name, f"{file}, at {shorten(segments[number].restored(), _EXCERPT)!r}", "several")
        self._count("".join(segment.text for segment in segments), result._replace(carried=[]))

    def _warn(self, name: str, place: str, parts: str) -> None:
        self._counts[name] += 1
        if self._counts[name] <= _MOST_WARNINGS:
            logger.warning(f"%s{_MESSAGES[name].format(parts=parts)} [{name}]", place)

    def _count(self, line: str, result: Result) -> None:
        self._spans += len(result.carried)
        self._lines_with_spans += bool(result.carried)
        self._characters += len(line) - line.count(" ")
        self._unknown += result.unknown_letters
        if self._characters >= _ENOUGH_CHARACTERS:
            self._warn_of_unknown()

    def finish(self) -> None:
        for name, count in self._counts.items():
            if count > _MOST_WARNINGS and not self._marked_by:
                logger.warning("%d segments have the warning [%s] in all", count, name)
            elif count > _MOST_WARNINGS:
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
