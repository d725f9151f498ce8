"""Translates a stream in windows of lines: as large as what has arrived allows, and bounded, so memory is flat."""

import json
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from aan_plugin.inference.model import Model
from aan_plugin.inference.output import OutputWriter
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.results import LanguageWarning, Result, Translation, Warnings
from aan_plugin.inference.settings import Settings
from aan_plugin.text.lines import LineReader
from aan_plugin.text.pipeline.verdicts import TOO_LONG
from aan_plugin.workers import WAIT, ordered_map, starting_up

_BATCHES_PER_WINDOW = 16  # enough that the batch is seldom part empty
_LARGEST_WINDOW = 100_000  # lines, whatever --batch-size says
_CHARACTERS_PER_LINE = 1000  # on average, at most
_PATIENCE = 0.002  # seconds to wait for a pipe's next line before answering those at hand


@dataclass(frozen=True)
class StreamJob:
    """One process runs on each entry of ``devices``. ``style`` is "text", "scores" or "jsonl"."""

    model: str
    devices: Sequence[str]
    precision: str
    threads: int | None
    batch_size: int | None
    settings: Settings
    style: str
    checksum: str


def translate_stream(job: StreamJob, reader: LineReader, output: OutputWriter) -> None:
    warnings = Warnings("--jsonl")
    language_warning = LanguageWarning(job.settings.source or "", is_file=bool(reader.size))
    sent: deque[list[str]] = deque()
    usual_batch = 64  # until a worker reports its device's

    def windows() -> Iterator[Any]:
        size, first = 1, output.lines + 1  # the size grows, so that the first lines come at once
        while window := _gather(reader, size):
            sent.append(window)
            yield first, window
            first += len(window)
            if not reader.ready():
                yield WAIT
            size = min(8 * size, _BATCHES_PER_WINDOW * max(job.batch_size or usual_batch, 16), _LARGEST_WINDOW)

    results = ordered_map([partial(_worker, job, device) for device in job.devices], windows())
    with closing(results), _ProgressBar(reader) as progress:  # type: ignore[type-var]
        for found, batch in results:
            usual_batch = batch
            numbered = list(enumerate(found, output.lines + 1))
            sources = sent.popleft()
            output.write(sources, "".join(_render(number, result, job.style) for number, result in numbered))
            for source, (number, result) in zip(sources, numbered, strict=True):
                warnings.check(number, source, result)
            language_warning.check(sources)
            progress.show(output.lines)
    language_warning.finish()
    warnings.finish()


def _worker(job: StreamJob, device: str) -> Callable[[tuple[int, list[str]]], tuple[list[Result], int]]:
    """What it returns takes a window: the number of its first line, and its lines."""
    with_shortlist, with_selector = job.settings.shortlist is not None, job.settings.fast
    with starting_up():
        model = Model(job.model, device, job.precision, job.threads, job.checksum, with_shortlist, with_selector)
    if job.settings.shortlist:
        _ = model.shortlist  # refuse a model without one before reading any input
    batch = model.engine.kernels.batch_rows // max(job.settings.search.beam, job.settings.search.nbest)
    documents = Pipelines(model)
    return lambda window: (documents.translate_lines(window[1], job.settings, job.batch_size, window[0]), batch)


def _gather(reader: LineReader, size: int) -> list[str]:
    window, room = [], size * _CHARACTERS_PER_LINE
    for line in reader:
        window.append(line)
        room -= len(line)
        if len(window) == size or room <= 0 or not reader.ready(_PATIENCE):
            break
    return window


def _render(number: int, result: Result, style: str) -> str:
    translations = result.translations
    best = translations[0]
    if style == "text":
        return best.text + "\n"
    if style == "scores":
        return "".join(f"{number}\t{found.score:.4f}\t{found.text}\n" for found in translations)
    nbest = [{"text": found.text, "score": round(found.score, 4), **_details(found)} for found in translations]
    record = {"line": number, **nbest[0], "truncated": best.truncated, "parts": best.parts, "nbest": nbest}
    record |= {"too_long": TOO_LONG in best.warnings, "carried": result.carried, "warnings": best.warnings}
    return json.dumps(record, ensure_ascii=False) + "\n"


def _details(translation: Translation) -> dict[str, Any]:
    """Those that were asked for."""
    tokens = translation.tokens and [(piece, round(score, 4)) for piece, score in translation.tokens]
    details = {"tokens": tokens, "alignment": translation.alignment}
    return {name: value for name, value in details.items() if value is not None}


class _ProgressBar:
    """A bar over a file's bytes, on a terminal."""

    def __init__(self, reader: LineReader) -> None:
        self.reader, self.bar = reader, None
        if reader.size and sys.stderr.isatty():
            from tqdm import tqdm

            self.bar = tqdm(desc="translating", total=reader.size, unit="B", unit_scale=True, leave=False, delay=1)

    def show(self, lines: int) -> None:
        if self.bar is not None:
            self.bar.set_postfix_str(f"{lines} lines", refresh=False)
            self.bar.update(
                self.reader.position * lines // max(1, self.reader.number + self.reader.buffered) - self.bar.n
            )

    def __enter__(self) -> "_ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()
