"""The decoding benchmark: the same batches through every system, taking turns, after a warm-up."""

import importlib.util
import logging
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from aan_plugin.bench.catalogue import SYSTEMS
from aan_plugin.bench.process import Run, SystemFailure, SystemProcess
from aan_plugin.bench.subjects import Subject, Text
from aan_plugin.bench.systems import Batch, Setup
from aan_plugin.errors import InputError
from aan_plugin.workers import available_cores

logger = logging.getLogger(__name__)

_TRIAL_STEPS = 6  # of a warm-up on the CPU, and of the trial that picks CTranslate2's settings
_LONGEST_UNCACHED = 128  # beyond this its quadratic cost would swamp the run


class Case(NamedTuple):
    """``length`` fixes the output's length; otherwise it follows the source's."""

    sweep: str
    batch: int
    beam: int
    length: int | None = None


@dataclass(frozen=True)
class Plan:
    subjects: dict[bool, Subject]  # by whether it is the Transformer
    texts: dict[bool, Text]
    references: list[str] | None
    bleu: Any  # sacreBLEU's metric, if there are references
    systems: Sequence[str]
    cases: Sequence[Case]
    setup: Setup
    batches: int
    repeats: int


def measure(plan: Plan) -> list[dict[str, Any]]:
    """One row for each case and system."""
    with ExitStack() as stack:
        processes = _start(plan, stack)
        return [row for case in plan.cases for row in _measure_case(plan, case, processes)]


def _start(plan: Plan, stack: ExitStack) -> dict[str, dict[Setup, SystemProcess]]:
    wanted = [(name, setup) for name in plan.systems for setup in _variants(name, plan)]
    processes: dict[str, dict[Setup, SystemProcess]] = {}
    together = min(4, available_cores()) if plan.setup.device == "cpu" else 1
    for first in range(0, len(wanted), together):
        started = []
        for name, setup in wanted[first : first + together]:
            side = SYSTEMS[name].is_transformer
            process = SystemProcess(name, plan.subjects[side], plan.texts[side] if "shortlist" in name else None, setup)
            stack.callback(process.close)
            started.append((name, setup, process))
        for name, setup, process in started:
            try:
                process.wait()
                processes.setdefault(name, {})[setup] = process
                logger.info("loaded %s: %s", name, process.description)
            except SystemFailure as error:
                logger.warning("leaving out %s: %s", name, error)
    if not processes:
        raise InputError("none of the systems could be loaded")
    return processes


def _variants(name: str, plan: Plan) -> list[Setup]:
    if name == "ctranslate2" and importlib.util.find_spec(name) is None:
        logger.warning("leaving out CTranslate2, which is not installed; the extra [bench] brings it")
        return []
    if name != "ctranslate2" or plan.setup.device != "cpu":
        return [plan.setup]
    workers = {1, min(plan.batches, plan.setup.threads) if any(case.batch > 1 for case in plan.cases) else 1}
    return [replace(plan.setup, workers=count, mkl=mkl) for count in sorted(workers) for mkl in (False, True)]


def _choose_sentences(plan: Plan, case: Case) -> list[list[int]]:
    """Sort the whole text by length, cut it into batches, and take evenly spaced ones, the fullest first."""
    sources = next(iter(plan.texts.values())).sources
    order = sorted(range(len(sources)), key=lambda i: -len(sources[i]))
    batches = [order[start : start + case.batch] for start in range(0, len(order), case.batch)]
    count = 1 if case.length else min(len(batches), plan.batches * (2 if case.batch == 1 else 1))
    return [batches[(2 * i + 1) * len(batches) // (2 * count)] for i in range(count)]


def _batches(text: Text, chosen: list[list[int]], case: Case) -> list[Batch]:
    batches = []
    for numbers in chosen:
        sources = [text.sources[i] for i in numbers]
        width = max(map(len, sources))
        max_len = case.length - 1 if case.length else width if text.is_random else 2 * width + 10
        batches.append(Batch(sources, max_len, text.is_random or bool(case.length)))
    return batches


def _measure_case(plan: Plan, case: Case, processes: dict[str, dict[Setup, SystemProcess]]) -> Iterator[dict[str, Any]]:
    logger.info("batch %d, beam %d%s", case.batch, case.beam, f", length {case.length}" if case.length else "")
    chosen = _choose_sentences(plan, case)
    work = {side: _batches(text, chosen, case) for side, text in plan.texts.items()}
    names = [name for name in processes if name != "fairseq-uncached" or (case.length or 0) <= _LONGEST_UNCACHED]
    picked: dict[str, SystemProcess] = {}
    runs: dict[str, list[Run]] = {name: [] for name in names}
    for turn in range(-1, plan.repeats):
        for name in list(runs):
            batches = work[SYSTEMS[name].is_transformer]
            try:
                if turn < 0:
                    picked[name] = _warm_up(processes[name], batches, case)
                else:
                    runs[name].append(picked[name].run(batches, case.beam))
            except SystemFailure as error:
                logger.warning("leaving %s out of this case: %s", name, error)
                del runs[name]
    for name, found in runs.items():
        row = {**case._asdict(), "system": name, "settings": picked[name].description, **_summary(found)}
        if plan.references and not case.length:
            references = [plan.references[i] for numbers in chosen for i in numbers]
            translations = list(map(plan.texts[SYSTEMS[name].is_transformer].decode, found[-1].outputs))
            row["bleu"] = plan.bleu.corpus_score(translations, [references]).score
        yield row


def _warm_up(variants: dict[Setup, SystemProcess], batches: list[Batch], case: Case) -> SystemProcess:
    """Return the fastest variant. At batch 1, one sentence is in flight, so none may have several workers."""
    allowed = {setup: p for setup, p in variants.items() if setup.workers == 1 or (case.batch > 1 and len(batches) > 1)}
    short = [batch._replace(max_len=min(batch.max_len, _TRIAL_STEPS)) for batch in batches]
    for setup, process in allowed.items():
        # On a GPU every shape must have been seen: graphs are captured and kernels compiled on first use.
        process.run(short[-1:] if setup.device == "cpu" else batches, case.beam)
    if len(allowed) == 1:
        return next(iter(allowed.values()))
    return min(allowed.values(), key=lambda process: process.run(short, case.beam).seconds)


def _summary(runs: list[Run]) -> dict[str, Any]:
    seconds, last = [run.seconds for run in runs], runs[-1]
    median, tokens = statistics.median(seconds), sum(map(len, last.outputs))
    return {
        "sentences": len(last.outputs),
        "output_tokens": tokens,
        "seconds": seconds,
        "tokens_per_second": tokens / median,
        "ms_per_token": 1000 * median / tokens,
        "spread": (max(seconds) - min(seconds)) / median,
        "peak_mb": None if last.peak_bytes is None else max(run.peak_bytes or 0 for run in runs) / 1e6,
        "state_kb": None if last.state_bytes is None else last.state_bytes / 1e3,
    }
