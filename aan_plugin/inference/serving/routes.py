"""What each route answers. These methods block, so the server runs them in worker threads."""

import threading
from collections.abc import Callable
from typing import Any

from aan_plugin.inference.results import Translation
from aan_plugin.inference.serving import schemas
from aan_plugin.inference.serving.detecting import Detector, LanguagePart, language_warnings
from aan_plugin.inference.serving.directions import ServedDirections
from aan_plugin.inference.serving.languages import listed_languages
from aan_plugin.inference.serving.offers import AUTO
from aan_plugin.inference.serving.uploads import SUFFIXES
from aan_plugin.text.identification import identifiable


class Routes:
    """Each answer is plain data, ready for JSON. ``cancel`` is set when nobody waits for it any more."""

    def __init__(self, directions: ServedDirections, has_key: bool, count: Callable[[str, str, int], None]) -> None:
        """``count`` is told the source, the target and the number of characters of what was translated."""
        self._directions, self._has_key, self._count = directions, has_key, count
        self._languages = listed_languages(directions.targets)
        identifiable()  # so that no request waits for the identifier to load

    def translate(self, asked: schemas.TranslateRequest, cancel: threading.Event) -> dict[str, Any]:
        """Translate a text or a list of texts. Line breaks, and the white space around each line, are kept."""
        texts, is_html = _texts(asked), asked.format == "html"
        answer: dict[str, list[Any]] = {}
        if asked.source.lower() == AUTO:
            detector = Detector(self._directions, asked.target, cancel)
            plans = [detector.plan(text, is_html) for text in texts]
            translated = iter(self._translate_parts([part for plan in plans for part in plan.parts], asked, cancel))
            found = [plan.joined([next(translated) for _ in plan.parts]) for plan in plans]
            answer["detectedLanguage"] = [plan.detected.model_dump() for plan in plans]
            warnings = [best.warnings for best, *_ in found]
        else:
            served, direction = self._directions.find(asked.source, asked.target)
            found = served.translate(texts, direction.own, is_html, asked.alternatives, cancel, asked.options())
            self._count(direction.source, direction.target, sum(map(len, texts)))
            warnings = [
                [*best.warnings, *language_warnings(text, is_html, direction.source)]
                for text, (best, *_) in zip(texts, found, strict=True)
            ]
        answer |= {"translatedText": [best.text for best, *_ in found], "warnings": warnings}
        if asked.alternatives:
            answer["alternatives"] = [[other.text for other in others] for _, *others in found]
        return answer if isinstance(asked.q, list) else {name: one for name, (one,) in answer.items()}

    def _translate_parts(
        self, parts: list[LanguagePart], asked: schemas.TranslateRequest, cancel: threading.Event
    ) -> list[list[Translation]]:
        """The parts in one language share batches."""
        found = [[Translation(part.text, 0.0, False, 0, part.warnings)] for part in parts]
        by_source: dict[str, list[int]] = {}
        for index, part in enumerate(parts):
            if part.source is not None:
                by_source.setdefault(part.source, []).append(index)
        for source, indices in by_source.items():
            served, direction = self._directions.find(source, asked.target)
            texts = [parts[index].text for index in indices]
            results = served.translate(
                texts, direction.own, asked.format == "html", asked.alternatives, cancel, asked.options()
            )
            self._count(direction.source, direction.target, sum(map(len, texts)))
            for index, translations in zip(indices, results, strict=True):
                found[index] = translations
        return found

    def detect(self, asked: schemas.TextRequest, cancel: threading.Event) -> list[dict[str, Any]]:
        """Name each text's language."""
        detector = Detector(self._directions, None, cancel)
        return [detector.detect(text, asked.format == "html").model_dump() for text in _texts(asked)]

    def languages(self) -> list[dict[str, Any]]:
        """Each language, with those that it can be translated to."""
        return [language.model_dump() for language in self._languages.values()]

    def settings(self) -> dict[str, Any]:
        """The limits and features that clients ask about."""
        first = self._directions.offers[0].usual
        any_language = schemas.Language(code=AUTO, name="Any language", targets=[first.target])
        source = any_language if first.source == AUTO else self._languages[first.source]
        return schemas.FrontendSettings(
            apiKeys=self._has_key,
            keyRequired=self._has_key,
            supportedFilesFormat=list(SUFFIXES),
            language={"source": source, "target": self._languages[first.target]},
        ).model_dump()


def _texts(asked: schemas.TextRequest) -> list[str]:
    return asked.q if isinstance(asked.q, list) else [asked.q]
