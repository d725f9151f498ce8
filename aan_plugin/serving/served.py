"""The models of a server, each found by the languages that it translates between."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from aan_plugin.engine.cancelling import Cancelled, cancelled_by
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.serving.layout import HtmlLayout, Layout, text_layout
from aan_plugin.storage.folder import ModelFolder
from aan_plugin.text.cleaning import clean
from aan_plugin.text.languages import matching, standard_code
from aan_plugin.translating.documents import Documents
from aan_plugin.translating.model import Model
from aan_plugin.translating.settings import Settings

AUTO = "auto"
_WINDOW = 2048  # passages that are prepared at a time, which bounds the memory of a long request


class Direction:
    """One model, with the settings that it is served with."""

    def __init__(self, model: Model, settings: Settings, batch_size: int | None = None) -> None:
        self.source, self.target = map(standard_code, model.folder.langs)
        self.engine = model.engine
        self._documents, self._settings, self._batch_size = Documents(model), settings, batch_size
        # Settings that do not suit the model fail now, and not on every request.
        self._documents.translate(["A"], settings, batch_size)

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"

    def translate(
        self, texts: Sequence[str], html: bool, alternatives: int, cancel: threading.Event
    ) -> list[list[str]]:
        """For each text, its translation and up to ``alternatives`` others. Setting ``cancel`` raises `Cancelled`."""
        settings = self._settings
        if html or alternatives:
            search = replace(settings.search, nbest=min(1 + alternatives, settings.search.beam))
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
                results = self._documents.translate(lines, settings, self._batch_size)
            choices += [[translation.text for translation in result.translations] for result in results]
        return choices


def _versions(layout: Layout, choices: list[list[str]]) -> list[str]:
    """The distinct texts made of each passage's best translation, of each one's second best, and so on."""
    ranks = range(max(map(len, choices), default=1))
    rows = ([texts[rank] if rank < len(texts) else texts[0] for texts in choices] for rank in ranks)
    return list(dict.fromkeys(map(layout.filled, rows)))


class Directions:
    def __init__(self, paths: Sequence[StrPath], load: Callable[[StrPath], Direction]) -> None:
        """Every folder is checked before any is loaded."""
        by_languages: dict[tuple[str, ...], StrPath] = {}
        for path in paths:
            languages = tuple(map(standard_code, ModelFolder.open(path).langs))
            if languages in by_languages:
                direction = " to ".join(languages)
                raise InputError(f"{by_languages[languages]} and {path} both translate {direction}; give only one")
            by_languages[languages] = path
        self.all = [load(path) for path in paths]

    def find(self, source: str, target: str) -> Direction:
        """``source`` may be "auto" if one model alone gives the target. The language is not detected."""
        targets = matching(target, {direction.target for direction in self.all})
        found = [direction for direction in self.all if direction.target in targets]
        if source.lower() != AUTO:
            sources = matching(source, {direction.source for direction in found})
            found = [direction for direction in found if direction.source in sources]
        if not found:
            raise InputError(f"{source!r} to {target!r} is not supported; this server translates {_listed(self.all)}")
        if len(found) > 1:
            raise InputError(f"{source!r} to {target!r} is ambiguous; name one of {_listed(found)}")
        return found[0]

    def only_source(self) -> str:
        sources = sorted({direction.source for direction in self.all})
        if len(sources) > 1:
            raise InputError(f"this server does not detect languages, and reads several: {', '.join(sources)}")
        return sources[0]

    def targets_by_language(self) -> dict[str, list[str]]:
        """A language that is only a target has none."""
        codes = sorted({code for direction in self.all for code in (direction.source, direction.target)})
        return {code: sorted(each.target for each in self.all if each.source == code) for code in codes}


def _listed(directions: list[Direction]) -> str:
    return ", ".join(map(str, directions))
