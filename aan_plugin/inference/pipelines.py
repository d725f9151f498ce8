"""Documents in, translations out. ``Translator``, `aan translate` and the server all stand on it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.document import Document
from aan_plugin.formats.documents.lines import LineDocument, WholeLine
from aan_plugin.formats.encoding import Encoding
from aan_plugin.inference.model import Model
from aan_plugin.inference.results import Result, Translation
from aan_plugin.inference.searching import EngineSearcher
from aan_plugin.inference.settings import Settings
from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.joining import rows_of, warnings_of
from aan_plugin.text.pipeline.parts import Found, Query, Searcher
from aan_plugin.text.pipeline.pipeline import Options, Pipeline, Translated
from aan_plugin.text.pipeline.unknown import unknown_letters
from aan_plugin.text.pipeline.verdicts import TRUNCATED

_MOST_DIRECTIONS = 256  # that are kept ready
_WINDOW = 16_384  # segments that are translated together, which bounds the memory of a long call


class _Direction(NamedTuple):
    encoding: Encoding
    pipeline: Pipeline


class _Surrounded(NamedTuple):
    """A `Searcher` that makes each call within a context."""

    searcher: Searcher
    context: Callable[[], AbstractContextManager[None]]

    def search(self, queries: Sequence[Query]) -> list[list[Found]]:
        with self.context() if queries else nullcontext():
            return self.searcher.search(queries)

    def score(self, sources: Sequence[list[int]], targets: Sequence[list[int]]) -> list[np.ndarray]:
        with self.context() if sources else nullcontext():
            return self.searcher.score(sources, targets)


class Pipelines:
    """Translates in any of a model's directions."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._direction = lru_cache(_MOST_DIRECTIONS)(partial(_open_direction, model))

    def encoding(self, settings: Settings) -> Encoding:
        return self._direction(settings.source, settings.target).encoding

    def score(
        self, sources: list[str], translations: list[str], settings: Settings, batch_size: int | None = None
    ) -> list[np.ndarray]:
        """The log-probabilities of each cleaned translation's own pieces and EOS."""
        encoding = self.encoding(settings)
        ids = list(map(encoding.source.encode, sources)), list(map(encoding.target.encode, translations))
        return EngineSearcher(self.model, encoding.frame, settings, batch_size).score(*ids)

    def protects(self, settings: Settings) -> bool:
        return self.model.folder.translates if settings.carry is None else settings.carry

    def translate_lines(
        self, lines: Sequence[str], settings: Settings, batch_size: int | None, first: int = 1
    ) -> list[Result]:
        """The result for each raw line. ``first`` is the first one's number in the whole input."""
        lang = self.encoding(settings).langs[0]
        documents: list[Document] = []
        for number, line in enumerate(lines, first):
            try:
                documents.append(LineDocument(line, lang) if self.protects(settings) else WholeLine(line))
            except InputError as error:
                raise InputError(f"line {number}: {error}") from None
        return self.translate(documents, settings, batch_size, first)

    def translate(
        self,
        documents: Sequence[Document],
        settings: Settings,
        batch_size: int | None,
        first: int = 1,
        around_model: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> list[Result]:
        """The result for each document. All their segments share batches. The model runs within ``around_model()``."""
        encoding, pipeline = self._direction(settings.source, settings.target)
        keeps_whole = (settings.split or self.model.folder.split) == "none"
        options = Options(self.protects(settings), keeps_whole, settings.search.nbest, settings.search.sampling)
        segments = [segment for document in documents for segment in document.segments]
        keys = [
            (number, place) if place else (number,)
            for number, document in enumerate(documents, first)
            for place in range(len(document.segments))
        ]
        searcher = _Surrounded(EngineSearcher(self.model, encoding.frame, settings, batch_size), around_model)
        windows = (slice(start, start + _WINDOW) for start in range(0, len(segments), _WINDOW))
        translated = (each for at in windows for each in pipeline.translate(segments[at], keys[at], searcher, options))
        return [
            _result(document, [next(translated) for _ in document.segments], pipeline.sides, settings)
            for document in documents
        ]


def _open_direction(model: Model, source: str | None, target: str | None) -> _Direction:
    folder = model.folder
    encoding = model.encoding(source, target)
    longest_output = folder.spec.decoder.max_positions
    if folder.translates and folder.defaults.max_len:
        longest_output = min(longest_output, folder.defaults.max_len)
    sides = Sides(encoding.source, encoding.target, encoding.langs, encoding.positions, longest_output)
    return _Direction(encoding, Pipeline(sides))


def _result(document: Document, segments: list[Translated], sides: Sides, settings: Settings) -> Result:
    search = settings.search
    searched = sum(segment.searched for segment in segments)
    translations = []
    for row in rows_of([segment.choices for segment in segments], search.nbest, search.sampling):
        text, warnings = document.write([choice.text for choice in row]), warnings_of(row)
        score = sum(choice.score for choice in row) / max(searched, 1)
        translations.append(Translation(text, score, TRUNCATED in warnings, searched or int(bool(text)), warnings))
    if search.sampling and settings.scored:
        translations.sort(key=lambda found: -found.score)
    unknown = sum(unknown_letters(segment.text, sides.source) for segment in document.segments)
    return Result(translations, [text for segment in segments for text in segment.carried], unknown)
