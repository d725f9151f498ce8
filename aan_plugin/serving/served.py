"""A model as a server holds it: requests' texts in, their translations out."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from aan_plugin.engine.cancelling import Cancelled, cancelled_by
from aan_plugin.serving.layout import HtmlLayout, Layout, text_layout
from aan_plugin.text.cleaning import clean
from aan_plugin.translating.documents import Documents
from aan_plugin.translating.model import Model
from aan_plugin.translating.screening import ScreenNotice
from aan_plugin.translating.settings import Settings

_WINDOW = 2048  # passages that are prepared at a time, which bounds the memory of a long request
_MOST_SAMPLES = 8  # of one passage, so that a request cannot multiply its work at will


class Served:
    """One model, with the settings that it is served with."""

    def __init__(self, model: Model, settings: Settings, batch_size: int | None = None) -> None:
        self.engine = model.engine
        self._documents, self._settings, self._batch_size = Documents(model), settings, batch_size
        self._notice = ScreenNotice()

    def try_out(self, langs: tuple[str, str]) -> None:
        """Settings that do not suit the model fail now, and not on every request."""
        self.translate(["A"], langs, False, 0, threading.Event())

    def translate(
        self, texts: Sequence[str], langs: tuple[str, str], html: bool, alternatives: int, cancel: threading.Event
    ) -> list[list[str]]:
        """For each text, its translation and up to ``alternatives`` others. Setting ``cancel`` raises `Cancelled`."""
        settings = replace(self._settings, source=langs[0], target=langs[1], scored=False)
        self._notice.check(self._documents.model.folder, settings)
        if html or alternatives:
            most = _MOST_SAMPLES if settings.search.sampling else settings.search.beam
            search = replace(settings.search, nbest=min(1 + alternatives, most))
            settings = replace(settings, search=search, carry=settings.carry or html)
        layouts = [HtmlLayout(text) if html else text_layout(text) for text in texts]
        passages = [passage for layout in layouts for passage in layout.passages]
        choices = iter(self._choices(passages, settings, cancel))
        return [_versions(layout, [next(choices) for _ in layout.passages]) for layout in layouts]

    def _choices(self, passages: list[str], settings: Settings, cancel: threading.Event) -> list[list[str]]:
        """Each passage's translations, best first."""
        choices = []
        for start in range(0, len(passages), _WINDOW):
            if cancel.is_set():
                raise Cancelled
            lines = [clean(passage) for passage in passages[start : start + _WINDOW]]
            with cancelled_by(cancel):
                results = self._documents.translate(lines, settings, self._batch_size, start + 1)
            choices += [[translation.text for translation in result.translations] for result in results]
        return choices


def _versions(layout: Layout, choices: list[list[str]]) -> list[str]:
    """The distinct texts made of each passage's best translation, of each one's second best, and so on."""
    ranks = range(max(map(len, choices), default=1))
    rows = ([texts[rank] if rank < len(texts) else texts[0] for texts in choices] for rank in ranks)
    return list(dict.fromkeys(map(layout.filled, rows)))
