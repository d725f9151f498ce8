"""The decoding benchmark: which sentences each system gets in each turn, and the rows that come of it."""

import math
import statistics
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from aan_plugin.workflow.bench import systems, turns
from aan_plugin.workflow.bench.catalogue import BenchCase, Contender
from aan_plugin.workflow.bench.contract import BenchBatch, Setup
from aan_plugin.workflow.bench.corpus import BenchText
from aan_plugin.workflow.bench.turns import Entrant, Variants

# A chunk ends with idle slots or workers, so it must be long; and short enough that the machine drifts little.
_BATCHES_FOR_EACH_WORKER = 16
_SMALLEST_CHUNK = 128  # lines
_TRIAL_LINES = 8  # or a batch for each worker, if that is more
_LONGEST_SLOW_OUTPUT = 128  # beyond this, the quadratic cost of a decoder with no cache would swamp the run

Turn = list[BenchBatch]


@dataclass(frozen=True)
class BenchPlan:
    """What is to be measured. ``contenders``, ``texts`` and ``beams`` have an entry for each row's name.

    Attributes:
        beams: a row sits out a case with another beam.
        bleu: sacreBLEU's metric, if there are references.
        batches: how many are timed, on ids.
        slow_lines: about how many lines a slow system gets, on text.
    """

    contenders: Mapping[str, Contender]
    texts: Mapping[str, BenchText]
    beams: Mapping[str, Sequence[int]]
    cases: Sequence[BenchCase]
    setup: Setup
    references: list[str] | None
    bleu: Any
    batches: int
    slow_lines: int
    repeats: int

    @property
    def leading_text(self) -> BenchText:
        """Its lengths order the lines for all systems, even if their vocabularies differ."""
        return next(iter(self.texts.values()))

    @property
    def most_workers(self) -> int:
        """How many batches a system may work on at once."""
        if self.setup.device != "cpu" or all(case.batch == 1 for case in self.cases):
            return 1
        return self.setup.threads if self.leading_text.subject.on_text else min(self.setup.threads, self.batches)

    def takes_part(self, name: str, case: BenchCase) -> bool:
        is_too_long = self.contenders[name].is_slow and (case.length or 0) > _LONGEST_SLOW_OUTPUT
        return case.beam in self.beams[name] and not is_too_long


def measure(plan: BenchPlan) -> list[dict[str, Any]]:
    """One row for each case and system."""
    launches = [
        launch
        for name, contender in plan.contenders.items()
        for launch in systems.launches(name, contender, plan.texts[name].subject, plan.setup, plan.most_workers)
    ]
    with ExitStack() as stack:
        processes = turns.start(launches, plan.setup.device, stack)
        entrants = [
            _entrant(plan, name, case, variants)
            for case in plan.cases
            for name, variants in processes.items()
            if plan.takes_part(name, case)
        ]
        finished = turns.take_turns(entrants, plan.setup.device)
    standards = {entrant.case: entrant.outputs() for entrant in finished if entrant.name == "transformers"}
    return [_row(plan, entrant, standards.get(entrant.case)) for entrant in finished]


def _entrant(plan: BenchPlan, name: str, case: BenchCase, variants: Variants) -> Entrant:
    if not plan.texts[name].subject.on_text:
        turn = _sample_of_batches(plan, name, case)
        return Entrant(name, case, variants, [turn] * plan.repeats, turns.shortened(turn))
    one_pass = _all_chunks(plan, name, case)
    batches = [batch for turn in one_pass for batch in turn]
    workers = max(setup.workers for setup in variants) if case.batch > 1 else 1
    count = max(workers, _TRIAL_LINES // case.batch)
    first = max(0, (len(batches) - count) // 2)  # lines of middling length, and alike, as in a chunk
    return Entrant(name, case, variants, one_pass * plan.repeats, batches[first : first + count])


def _sample_of_batches(plan: BenchPlan, name: str, case: BenchCase) -> Turn:
    """On ids, a pass is one turn: batches that are evenly spaced over the sorted text."""
    text = plan.texts[name]
    count = 1 if case.length else plan.batches * (2 if case.batch == 1 else 1)
    is_forced = text.subject.folder is None or bool(case.length)
    batches = []
    for numbers in _spaced(_cut(_longest_first(plan), case.batch), count):
        limit = case.length - 1 if case.length else text.length_limit(numbers)
        batches.append(BenchBatch([text.sources[number] for number in numbers], limit, is_forced, numbers))
    return batches


def _all_chunks(plan: BenchPlan, name: str, case: BenchCase) -> list[Turn]:
    """On text, a pass has a turn for each chunk of the sorted text. The chunks are the same in all cases."""
    text, largest = plan.texts[name], max(other.batch for other in plan.cases)
    chunks = _cut(_longest_first(plan), max(_SMALLEST_CHUNK, _BATCHES_FOR_EACH_WORKER * plan.most_workers * largest))
    shares = [(index, numbers) for index, chunk in enumerate(chunks) for numbers in _cut(chunk, case.batch)]
    if plan.contenders[name].is_slow and plan.slow_lines < len(text.sources):
        shares = _spaced(shares, math.ceil(plan.slow_lines / case.batch))
    limits = list(map(text.length_limit, chunks))
    one_pass: list[Turn] = [[] for _ in chunks]
    for index, numbers in shares:
        one_pass[index].append(BenchBatch([text.sources[number] for number in numbers], limits[index], False, numbers))
    return one_pass


def _longest_first(plan: BenchPlan) -> list[int]:
    lengths = plan.leading_text.lengths
    return sorted(range(len(lengths)), key=lambda number: -lengths[number])


def _cut(numbers: list[int], size: int) -> list[list[int]]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def _spaced(items: Sequence[Any], count: int) -> list[Any]:
    """At most ``count`` of them, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def _row(plan: BenchPlan, entrant: Entrant, standard: dict[int, Any] | None) -> dict[str, Any]:
    """Memory is the first turn's: later, a system still holds what the larger cases needed."""
    text, outputs, first = plan.texts[entrant.name], entrant.outputs(), entrant.timings[0]
    turn_seconds, each_pass = [timing.seconds for timing in entrant.timings], len(entrant.timings) // plan.repeats
    seconds = [sum(turn_seconds[start : start + each_pass]) for start in range(0, len(turn_seconds), each_pass)]
    median, tokens = statistics.median(seconds), sum(map(text.tokens, outputs.values()))
    row = {
        **entrant.case._asdict(),
        "system": entrant.name,
        "label": plan.contenders[entrant.name].label,
        "settings": entrant.process.description,
        "sentences": len(outputs),
        "output_tokens": tokens,
        "seconds": seconds,
        "tokens_per_second": tokens / median,
        "spread": (max(seconds) - min(seconds)) / median if len(seconds) > 1 else None,
        "peak_mb": None if first.peak_bytes is None else first.peak_bytes / 1e6,
        "state_kb": None if first.state_bytes is None else first.state_bytes / 1e3,
    }
    if products := [timing.products for timing in entrant.timings if timing.products]:
        done, peaks = zip(*products, strict=True)
        row |= {"int8_peak": max(peaks), "share_of_peak": sum(done) / sum(turn_seconds) / max(peaks)}
    if text.subject.on_text:
        row |= {"text_lines": len(text.sources), "sentences_per_second": len(outputs) / median}
        row |= {"turn_seconds": turn_seconds, "same_as_transformers": _agreement(text, outputs, standard)}
    else:
        row["ms_per_token"] = 1000 * median / tokens
    has_fewer_lines = text.subject.on_text and len(outputs) < len(text.sources)  # its BLEU would compare with nothing
    if plan.references and not (entrant.case.length or has_fewer_lines):
        translations = list(map(text.translation, outputs.values()))
        row["translations"] = dict(zip(outputs, translations, strict=True))
        row["bleu"] = plan.bleu.corpus_score(translations, [[plan.references[number] for number in outputs]]).score
    return row


def _agreement(text: BenchText, outputs: dict[int, Any], standard: dict[int, Any] | None) -> float | None:
    """The share of transformers' lines that were translated alike."""
    if not standard:
        return None
    shared = outputs.keys() & standard.keys()
    alike = [text.translation(outputs[number]) == text.translation(standard[number]) for number in shared]
    return statistics.fmean(alike) if alike else None
