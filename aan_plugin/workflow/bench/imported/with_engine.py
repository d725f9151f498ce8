"""Our engine, through `Translator` as a user has it."""

import logging
from collections.abc import Mapping
from typing import Any

from aan_plugin.engine.search import SearchOptions
from aan_plugin.inference.model import Model
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.selection import uses_selector
from aan_plugin.inference.settings import Settings
from aan_plugin.inference.translator import Translator
from aan_plugin.workflow.bench.contract import Batch, Setup, System
from aan_plugin.workflow.bench.imported.subject import Subject


def load(subject: Subject, keywords: Mapping[str, Any], setup: Setup) -> System:
    logging.getLogger("aan_plugin.inference.results").disabled = True  # a warm-up cuts every line, on purpose
    is_fast = keywords.get("fast", False)
    model = Model(subject.folder.path, setup.device, setup.precision, setup.threads, with_selector=is_fast)
    translator = Translator(model)
    options = {
        "source": subject.langs[0],
        "target": subject.langs[1],
        "lenpen": subject.lenpen,
        "no_repeat_ngram_size": subject.no_repeat_ngram_size,
        "split": "none",
        "carry": False,
        **keywords,
    }

    def decode(batches: list[Batch], beam: int) -> list[str]:
        lines = [line for batch in batches for line in batch.sources]
        size, limit = max(len(batch.sources) for batch in batches), max(batch.max_len for batch in batches)
        return translator.translate(lines, beam, size, max_len_a=0, max_len_b=limit, **options)

    def score(sources: list[str], targets: list[str]) -> list[list[float]]:
        direction = Settings(source=subject.langs[0], target=subject.langs[1])
        return [scores.tolist() for scores in Pipelines(model).score(sources, targets, direction)]

    description = model.engine.description
    if is_fast:
        search = SearchOptions(no_repeat_ngram_size=subject.no_repeat_ngram_size)
        settings = Settings(search, source=subject.langs[0], target=subject.langs[1], fast=True)
        description += ", selects" if uses_selector(model.folder, settings) else ", no selector"
    return System(description, decode, score=score)
