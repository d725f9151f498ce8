"""What each route answers. These methods block, so the server runs them in worker threads."""

import threading
from collections.abc import Callable
from typing import Any

from aan_plugin.serving import schemas
from aan_plugin.serving.directions import Directions
from aan_plugin.serving.languages import language_name
from aan_plugin.serving.offers import AUTO


class Routes:
    """Each answer is plain data, ready for JSON. ``cancel`` is set when nobody waits for it any more."""

    def __init__(self, directions: Directions, has_key: bool, count: Callable[[str, str, int], None]) -> None:
        """``count`` is told the source, the target and the number of characters of what was translated."""
        self._directions, self._has_key, self._count = directions, has_key, count
        self._languages = {
            code: schemas.Language(code=code, name=language_name(code), targets=targets)
            for code, targets in directions.targets.items()
        }

    def translate(self, asked: schemas.TranslateRequest, cancel: threading.Event) -> dict[str, Any]:
        """Translate a text or a list of texts. Line breaks, and the white space around each line, are kept."""
        served, direction = self._directions.find(asked.source, asked.target)
        texts = asked.q if isinstance(asked.q, list) else [asked.q]
        found = served.translate(texts, direction.own, asked.format == "html", asked.alternatives, cancel)
        self._count(direction.source, direction.target, sum(map(len, texts)))
        answer: dict[str, list[Any]] = {"translatedText": [best.text for best, *_ in found]}
        answer["warnings"] = [best.warnings for best, *_ in found]
        if asked.alternatives:
            answer["alternatives"] = [[other.text for other in others] for _, *others in found]
        if asked.source.lower() == AUTO:
            answer["detectedLanguage"] = [{"language": direction.source, "confidence": 0.0}] * len(texts)
        return answer if isinstance(asked.q, list) else {name: one for name, (one,) in answer.items()}

    def detect(self, asked: schemas.TextRequest, cancel: threading.Event) -> list[dict[str, Any]]:
        """Name the server's source language, with confidence 0. If it has several, the answer is 400."""
        return [schemas.DetectedLanguage(language=self._directions.only_source(), confidence=0).model_dump()]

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
            language={"source": source, "target": self._languages[first.target]},
        ).model_dump()
