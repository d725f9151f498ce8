"""What `source=auto` does with a text: which of its parts are translated, and from which language."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from typing import NamedTuple

from aan_plugin.engine.cancelling import Cancelled
from aan_plugin.errors import InputError
from aan_plugin.formats.documents.html import HtmlDocument
from aan_plugin.inference.results import Translation
from aan_plugin.inference.serving.directions import ServedDirections
from aan_plugin.inference.serving.offers import AUTO
from aan_plugin.inference.serving.schemas import DetectedLanguage
from aan_plugin.text.directions import listed
from aan_plugin.text.identification import Prose, Verdict, identified_as, other_language
from aan_plugin.text.languages import is_written_alike, language_name, matching, standard_code
from aan_plugin.text.pipeline.masks import WORD, Masked, Span

LANGUAGE = "language"  # the warning for text that is not in the language that it is taken for
_CHECKED_CHARACTERS = 10_000  # of a text whose source is named


class LanguagePart(NamedTuple):
    """With no ``source``, it comes back unchanged."""

    text: str
    source: str | None
    warnings: Sequence[str] = ()


class DetectionPlan(NamedTuple):
    """``join`` makes the whole text of one for each part."""

    detected: DetectedLanguage
    parts: list[LanguagePart]
    join: Callable[[list[str]], str] = "".join

    def joined(self, translations: list[list[Translation]]) -> list[Translation]:
        """Alternative N has each part's Nth translation, or its last."""
        wholes = []
        for rank in range(max(map(len, translations))):
            row = [choices[min(rank, len(choices) - 1)] for choices in translations]
            warnings = list(dict.fromkeys(name for choice in row for name in choice.warnings))
            wholes.append(Translation(self.join([choice.text for choice in row]), 0.0, False, len(row), warnings))
        return wholes


def language_warnings(text: str, is_html: bool, source: str) -> list[str]:
    """For a text whose source the client has named."""
    start = text[:_CHECKED_CHARACTERS]
    segments = HtmlDocument(start).segments if is_html else [Masked.of([start])]
    return [LANGUAGE] if source != AUTO and other_language(segments, source) else []


class Detector:
    """Unclear text is taken for a language that is translated to ``target``, or with None for any that is served."""

    def __init__(self, directions: ServedDirections, target: str | None, cancel: threading.Event) -> None:
        sources = list(directions.targets) if target is None else directions.sources_for(target)
        self._cancel, self._target = cancel, standard_code(target or "")
        self._reads_any = AUTO in sources
        self._codes = [code for code in sources if code != AUTO]
        self._served = list(directions.targets)
        languages = set(map(identified_as, self._codes))
        self._target_language = identified_as(self._target)
        self._languages = languages - {self._target_language}
        if not self._languages:  # the model rewrites one language, so text in it is not done yet
            self._languages, self._target = languages, ""
        self._usual = "en" if "en" in self._languages else min(self._languages)

    def detect(self, text: str, is_html: bool) -> DetectedLanguage:
        prose = Prose(HtmlDocument(text).segments if is_html else _lines(text))
        return self._detected(prose, self._identify(prose))

    def plan(self, text: str, is_html: bool) -> DetectionPlan:
        """A text of several languages is taken by its lines, or by the blocks of its HTML."""
        page = HtmlDocument(text) if is_html else None
        segments = page.segments if page else _lines(text)
        prose = Prose(segments)
        verdict = self._identify(prose)
        detected, whole = self._detected(prose, verdict), prose.code_of(verdict.language)
        if prose.words and not verdict.confidence and len(self._languages) > 1 and not self._reads_any:
            raise InputError(f"none of {listed(self._codes)} can be identified; name the `source`")
        own = [self._own_code(segment, verdict.language) for segment in segments] if len(segments) > 1 else []
        if not any(self._is_target(code) or self._source(code) for code in {whole, *own} if code):
            raise InputError(
                f"the text is in {language_name(whole)} ({whole}), which this server does not translate to "
                f"{self._target or self._target_language}; `source` may be {listed(self._codes)}"
            )
        if not any(own):
            return DetectionPlan(detected, [self._part(text, whole)])
        texts = [one.restored(partial(escape, quote=False)) for one in segments] if page else text.splitlines(True)
        parts = [self._part(one, code or whole) for one, code in zip(texts, own, strict=True)]
        return DetectionPlan(detected, parts, partial(_write_html, page) if page else "".join)

    def _check_cancelled(self) -> None:
        if self._cancel.is_set():
            raise Cancelled

    def _identify(self, prose: Prose) -> Verdict:
        self._check_cancelled()
        return prose.identify(self._languages, self._target_language) or Verdict(self._usual, 0.0)

    def _own_code(self, segment: Masked, around: str) -> str | None:
        """The segment's language, if it is surely not that of the text ``around`` it.

        Amid text that is not translated, it is enough that a source is likelier, or the segment would be left unread.
        """
        self._check_cancelled()
        prose = Prose([segment])
        if not prose.words or prose.likeliest() == around:
            return None
        language = self._identify(prose).language
        is_sure = language != around and (language not in self._languages or prose.is_surely(language, [around]))
        if is_sure:
            return prose.code_of(language)
        if around not in self._languages and prose.is_probably(language, [around, self._target_language]):
            return prose.code_of(language)
        return None

    def _is_target(self, code: str) -> bool:
        return bool(self._target) and is_written_alike(code, self._target)

    def _source(self, code: str) -> str | None:
        alike = (other for other in self._codes if identified_as(other) == identified_as(code))
        meant = matching(code, {standard_code(other) for other in self._codes}) or set(alike)
        return min(meant, default=AUTO if self._reads_any else None)

    def _part(self, text: str, code: str) -> LanguagePart:
        if self._is_target(code):
            return LanguagePart(text, None)
        source = self._source(code)
        return LanguagePart(text, source, () if source else [LANGUAGE])

    def _detected(self, prose: Prose, verdict: Verdict) -> DetectedLanguage:
        """Under the code that `/languages` has for it, if any."""
        code = prose.code_of(verdict.language)
        name = min(matching(code, self._served), default=code)
        return DetectedLanguage(language=name, confidence=round(100 * verdict.confidence, 1))


def _lines(text: str) -> list[Masked]:
    return [Masked.of([line]) for line in text.splitlines()]


def _write_html(page: HtmlDocument, fragments: list[str]) -> str:
    return page.write([Masked(WORD, (Span(fragment, WORD, markup=True),)) for fragment in fragments])
