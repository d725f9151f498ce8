"""Our engine: by itself on ids, and on text through `Translator`, as a user has it."""

import logging
from collections.abc import Callable
from typing import Any

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.kernels.native import NativeKernels, loader
from aan_plugin.engine.kernels.native.peak import ProductMeter
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.inference.model import Model
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.selection import uses_selector
from aan_plugin.inference.settings import Settings
from aan_plugin.inference.translator import Translator
from aan_plugin.workflow.bench.contract import BenchBatch, LoadedSystem, Setup
from aan_plugin.workflow.bench.subject import Subject


def load(subject: Subject, setup: Setup, **keywords: Any) -> LoadedSystem:
    return _on_text(subject, setup, **keywords) if subject.on_text else _on_ids(subject, setup, **keywords)


def _on_ids(subject: Subject, setup: Setup, shortlist: bool = False) -> LoadedSystem:
    spec, weights = subject.weights()
    engine = Engine(spec, weights, setup.device, setup.precision, setup.threads)
    frame, lexicon = subject.frame(), subject.lexicon() if shortlist else None
    size = min(setup.shortlist_size, spec.decoder.vocabulary)

    def decode(batches: list[BenchBatch], beam: int) -> list[list[int]]:
        requests = [
            Request(source, batch.max_len, lexicon.choose(source, size) if lexicon else None, frame.forced, frame.start)
            for batch in batches
            for source in batch.sources
        ]
        # One minimum serves the whole call. That is enough: a random model never ends a sentence by itself.
        min_len = min(batch.max_len if batch.forced else 1 for batch in batches)
        found = engine.search(requests, SearchOptions(beam, min_len=min_len), len(batches[0].sources))
        return [best.tokens.tolist() for (best,) in found]

    return LoadedSystem(engine.description, decode, engine.state_bytes, products=_meter(engine.kernels))


def _on_text(subject: Subject, setup: Setup, **keywords: Any) -> LoadedSystem:
    """``keywords`` are those of `Translator.translate`."""
    assert subject.folder is not None
    logging.getLogger("aan_plugin.inference.results").disabled = True  # a warm-up cuts every line, on purpose
    is_fast, search, (source, target) = keywords.get("fast", False), subject.search, subject.langs
    model = Model(subject.folder.path, setup.device, setup.precision, setup.threads, with_selector=is_fast)
    translator = Translator(model)
    options: dict[str, Any] = {"source": source, "target": target}
    options |= {"lenpen": search.lenpen, "no_repeat_ngram_size": search.no_repeat_ngram_size, **keywords}

    def decode(batches: list[BenchBatch], beam: int) -> list[str]:
        lines = [line for batch in batches for line in batch.sources]
        size, limit = max(len(batch.sources) for batch in batches), max(batch.max_len for batch in batches)
        return translator.translate(lines, beam, size, max_len_a=0, max_len_b=limit, **options)

    def score(sources: list[str], targets: list[str]) -> list[list[float]]:
        found = Pipelines(model).score(sources, targets, Settings(source=source, target=target))
        return [scores.tolist() for scores in found]

    description = model.engine.description
    if is_fast:
        selects = uses_selector(model.folder, Settings(search, source=source, target=target, fast=True))
        description += ", selects" if selects else ", no selector"
    return LoadedSystem(description, decode, score=score, products=_meter(model.engine.kernels))


def _meter(kernels: Kernels) -> Callable[[], tuple[float, float]] | None:
    if isinstance(kernels, NativeKernels) and kernels.precision == "int8" and (core := loader.installed()):
        return ProductMeter(core, kernels.instruction_set, kernels.threads).read
    return None
