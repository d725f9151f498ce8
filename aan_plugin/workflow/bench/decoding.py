"""The decoding benchmark: the same batches of ids through every system, taking turns, after a warm-up."""

import importlib.util
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from aan_plugin.workflow.bench import turns
from aan_plugin.workflow.bench.catalogue import SYSTEMS, Case
from aan_plugin.workflow.bench.contract import Batch, Setup
from aan_plugin.workflow.bench.ctranslate2_setup import layouts
from aan_plugin.workflow.bench.subjects import Subject, Text
from aan_plugin.workflow.bench.systems import load_system
from aan_plugin.workflow.bench.turns import Entrant, Launch, Variants

logger = logging.getLogger(__name__)

_LONGEST_UNCACHED = 128  # beyond this its quadratic cost would swamp the run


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
        processes = turns.start(list(_launches(plan)), plan.setup.device, stack)
        entrants = [entrant for case in plan.cases for entrant in _entrants(plan, case, processes)]
        return [_row(plan, entrant) for entrant in turns.take_turns(entrants, plan.setup.device)]


def _launches(plan: Plan) -> Iterator[Launch]:
    for name in plan.systems:
        side = SYSTEMS[name].is_transformer
        load = partial(load_system, name, plan.subjects[side], plan.texts[side] if "shortlist" in name else None)
        yield from (Launch(name, load, setup) for setup in _variants(name, plan))


def _variants(name: str, plan: Plan) -> list[Setup]:
    if name != "ctranslate2":
        return [plan.setup]
    if importlib.util.find_spec(name) is None:
        logger.warning("leaving out CTranslate2, which is not installed; the extra [bench] brings it")
        return []
    return layouts(plan.setup, plan.batches if any(case.batch > 1 for case in plan.cases) else 1)


def _choose_sentences(plan: Plan, case: Case) -> list[list[int]]:
    """Sort the whole text by length, cut it into batches, and take evenly spaced ones, the fullest first."""
    sources = next(iter(plan.texts.values())).sources
    order = sorted(range(len(sources)), key=lambda i: -len(sources[i]))
    batches = [order[start : start + case.batch] for start in range(0, len(order), case.batch)]
    return turns.spaced(batches, 1 if case.length else plan.batches * (2 if case.batch == 1 else 1))


def _batches(text: Text, chosen: list[list[int]], case: Case) -> list[Batch]:
    batches = []
    for numbers in chosen:
        sources = [text.sources[i] for i in numbers]
        width = max(map(len, sources))
        max_len = case.length - 1 if case.length else width if text.is_random else 2 * width + 10
        batches.append(Batch(sources, max_len, text.is_random or bool(case.length)))
    return batches


def _entrants(plan: Plan, case: Case, processes: dict[str, Variants]) -> Iterator[Entrant]:
    chosen = _choose_sentences(plan, case)
    for name, variants in processes.items():
        if name != "fairseq-uncached" or (case.length or 0) <= _LONGEST_UNCACHED:
            batches = _batches(plan.texts[SYSTEMS[name].is_transformer], chosen, case)
            yield Entrant(name, case, variants, [batches] * plan.repeats, turns.shortened(batches))


def _row(plan: Plan, entrant: Entrant) -> dict[str, Any]:
    entry, outputs = SYSTEMS[entrant.name], entrant.runs[-1].outputs
    row = entrant.summary([run.seconds for run in entrant.runs], len(outputs), sum(map(len, outputs)))
    row |= {"label": entry.label, "ms_per_token": 1000 / row["tokens_per_second"]}
    if plan.references and not entrant.case.length:
        references = [plan.references[i] for numbers in _choose_sentences(plan, entrant.case) for i in numbers]
        translations = list(map(plan.texts[entry.is_transformer].decode, outputs))
        row["bleu"] = plan.bleu.corpus_score(translations, [references]).score
    return row
