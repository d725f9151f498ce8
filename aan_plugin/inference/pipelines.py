"""Documents in, translations out. ``Translator``, `aan translate` and the server all stand on it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.document import Document, StrictDocument
from aan_plugin.formats.documents.lines import LineDocument, WholeLine
from aan_plugin.formats.encoding import Encoding
from aan_plugin.inference.details import Detailer, SentencePair
from aan_plugin.inference.model import Model
from aan_plugin.inference.results import Result, Translation
from aan_plugin.inference.searching import EngineSearcher
from aan_plugin.inference.settings import Settings
from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.joining import Choice, rows_of, warnings_of
from aan_plugin.text.pipeline.parts import Found, Opening, Query, Searcher
from aan_plugin.text.pipeline.pipeline import Options, Pipeline, Translated
from aan_plugin.text.pipeline.unknown import unknown_letters
from aan_plugin.text.pipeline.verdicts import TRUNCATED, UNWRITABLE

_MOST_DIRECTIONS = 256  # that are kept ready
_WINDOW = 16_384  # segments that are translated together, which bounds the memory of a long call
_SHOWN_WINDOW = 512  # where progress is shown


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

    def continuations(self, openings: Sequence[Opening]) -> list[list[list[int]]]:
        with self.context() if openings else nullcontext():
            return self.searcher.continuations(openings)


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
        return self.translate(documents, settings, batch_size, first, lines=lines)

    def translate(
        self,
        documents: Sequence[Document],
        settings: Settings,
        batch_size: int | None,
        first: int = 1,
        around_model: Callable[[], AbstractContextManager[None]] = nullcontext,
        progress: Callable[[int], object] | None = None,
        lines: Sequence[str] = (),
    ) -> list[Result]:
        """The result for each document. All their segments share batches. The model runs within ``around_model()``.

        ``progress`` is told each number of segments that are done. ``lines`` are the documents' texts, for alignments.
        """
        encoding, pipeline = self._direction(settings.source, settings.target)
        keeps_whole = (settings.split or self.model.folder.split) == "none"
        search = settings.search
        options = Options(self.protects(settings), keeps_whole, search.nbest, search.sampling, settings.glossary)
        segments = [segment for document in documents for segment in document.segments]
        keys = [
            (number, place) if place else (number,)
            for number, document in enumerate(documents, first)
            for place in range(len(document.segments))
        ]
        searcher = _Surrounded(EngineSearcher(self.model, encoding.frame, settings, batch_size), around_model)

        def translate_all(size: int) -> Iterator[Translated]:
            for start in range(0, len(segments), size):
                found = pipeline.translate(
                    segments[start : start + size], keys[start : start + size], searcher, options
                )
                if progress:
                    progress(len(found))
                yield from found

        translated, results, detailed = translate_all(_SHOWN_WINDOW if progress else _WINDOW), [], []
        for document in documents:
            result, pairs = _result(
                document, list(islice(translated, len(document.segments))), pipeline.sides, settings
            )
            results.append(result)
            detailed += pairs
        if settings.token_scores or settings.alignment:
            exact = EngineSearcher(self.model, encoding.frame, replace(settings, fast=False), batch_size)
            longest = self.model.folder.spec.decoder.max_positions - len(encoding.frame.forced)
            detailer = Detailer(pipeline.sides, longest, exact)
            if settings.token_scores:
                detailer.add_tokens(detailed)
            if settings.alignment:
                sources = [line for line, result in zip(lines, results, strict=True) for _ in result.translations]
                detailer.add_alignments(sources, detailed)
        return results


def _open_direction(model: Model, source: str | None, target: str | None) -> _Direction:
    folder = model.folder
    encoding = model.encoding(source, target)
    longest_output = folder.spec.decoder.max_positions
    if folder.translates and folder.defaults.max_len:
        longest_output = min(longest_output, folder.defaults.max_len)
    sides = Sides(encoding.source, encoding.target, encoding.langs, encoding.positions, longest_output)
    return _Direction(encoding, Pipeline(sides))


def _result(
    document: Document, segments: list[Translated], sides: Sides, settings: Settings
) -> tuple[Result, list[tuple[Translation, list[SentencePair]]]]:
    """Also each translation with its sentences, if its details are wanted."""
    search = settings.search
    searched = sum(segment.searched for segment in segments)
    found = []
    for row in rows_of([segment.choices for segment in segments], search.nbest, search.sampling):
        if isinstance(document, StrictDocument):
            row = _with_format_warnings(document, row)
        text, warnings = document.write([choice.text for choice in row]), warnings_of(row)
        score = sum(choice.score for choice in row) / max(searched, 1)
        found.append((Translation(text, score, TRUNCATED in warnings, searched or int(bool(text)), warnings), row))
    if search.sampling and settings.scored:
        found.sort(key=lambda each: -each[0].score)
    unknown = sum(unknown_letters(segment.text, sides.source) for segment in document.segments)
    carried = [text for segment in segments for text in segment.carried]
    flagged = {number: warnings_of([choice]) for number, choice in enumerate(found[0][1]) if choice.warnings}
    detailed = [
        (translation, [(source.restored(), target.restored()) for choice in row for source, target in choice.pairs])
        for translation, row in found
        if settings.token_scores or settings.alignment
    ]
    return Result([translation for translation, _ in found], carried, unknown, flagged), detailed


def _with_format_warnings(document: StrictDocument, row: list[Choice]) -> list[Choice]:
    unwritable = set(document.unwritable([choice.text for choice in row]))
    return [
        choice._replace(warnings=choice.warnings | {UNWRITABLE}) if number in unwritable else choice
        for number, choice in enumerate(row)
    ]
