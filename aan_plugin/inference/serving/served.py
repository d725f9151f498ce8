"""A model as a server holds it: requests' texts in, their translations out."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from aan_plugin.engine.cancelling import cancelled_by
from aan_plugin.formats.documents.document import Document
from aan_plugin.formats.documents.html import HtmlDocument
from aan_plugin.formats.documents.lines import TextDocument
from aan_plugin.inference.model import Model
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.results import Translation
from aan_plugin.inference.selection import SelectorNotice
from aan_plugin.inference.serving.admission import current_ticket
from aan_plugin.inference.settings import Settings

_MOST_SAMPLES = 8  # of one passage, so that a request cannot multiply its work at will
_CACHE_BUDGET = 48_000_000  # bytes of keys and values for one request


class Served:
    """One model, with the settings that it is served with."""

    def __init__(self, model: Model, settings: Settings, batch_size: int | None = None) -> None:
        self.engine = model.engine
        self.engine.cache_budget = _CACHE_BUDGET
        self._pipelines, self._settings, self._batch_size = Pipelines(model), settings, batch_size
        self._notice = SelectorNotice()

    def try_out(self, langs: tuple[str, str]) -> None:
        """Settings that do not suit the model fail now, and not on every request."""
        self.translate(["A"], langs, False, 0, threading.Event())

    def translate(
        self,
        texts: Sequence[str],
        langs: tuple[str, str],
        html: bool,
        alternatives: int,
        cancel: threading.Event,
        options: Mapping[str, Any] | None = None,
    ) -> list[list[Translation]]:
        """For each text, its translation and up to ``alternatives`` others. Setting ``cancel`` raises `Cancelled`.

        ``options`` are the decoding options that the request sets.
        """
        settings = self._settings_for(langs, options or {})
        most = _MOST_SAMPLES if settings.search.sampling else settings.search.beam
        search = replace(settings.search, nbest=min(1 + alternatives, most))
        settings = replace(settings, search=search, carry=html or settings.carry)
        with_layout = self._pipelines.protects(settings)
        documents = [HtmlDocument(text) if html else TextDocument(text, langs[0], with_layout) for text in texts]
        return self._translate(documents, settings, cancel)

    def translate_document(
        self, document: Document, langs: tuple[str, str], cancel: threading.Event, options: Mapping[str, Any]
    ) -> Translation:
        return self._translate([document], replace(self._settings_for(langs, options), carry=True), cancel)[0][0]

    def _settings_for(self, langs: tuple[str, str], options: Mapping[str, Any]) -> Settings:
        settings = replace(self._settings.for_request(options), source=langs[0], target=langs[1], scored=False)
        self._notice.check(self._pipelines.model.folder, settings)
        return settings

    def _translate(
        self, documents: Sequence[Document], settings: Settings, cancel: threading.Event
    ) -> list[list[Translation]]:
        if ticket := current_ticket.get():
            ticket.admit_documents(documents, self._pipelines.encoding(settings).langs[0], settings.search.nbest)
        searching = ticket.searching if ticket else nullcontext
        with cancelled_by(cancel):
            results = self._pipelines.translate(documents, settings, self._batch_size, around_model=searching)
        return [_distinct(result.translations) for result in results]


def _distinct(translations: list[Translation]) -> list[Translation]:
    by_text: dict[str, Translation] = {}
    for translation in translations:
        by_text.setdefault(translation.text, translation)
    return list(by_text.values())
