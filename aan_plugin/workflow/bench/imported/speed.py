"""Speed and BLEU. The text is sorted by length and cut into chunks, and all systems take turns on each chunk."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from aan_plugin.text.cleaning import clean
from aan_plugin.workflow.bench import turns
from aan_plugin.workflow.bench.catalogue import CONTENDERS, Case
from aan_plugin.workflow.bench.contract import Batch
from aan_plugin.workflow.bench.ctranslate2_setup import layouts
from aan_plugin.workflow.bench.imported.subject import PieceCounter, Subject
from aan_plugin.workflow.bench.turns import Entrant, Launch, Variants

# A chunk ends with idle slots or workers, so it must be long; and short enough that the machine drifts little.
_BATCHES_FOR_EACH_WORKER = 4
_SMALLEST_CHUNK = 32  # lines
_TRIAL_LINES = 8  # or a batch for each worker, if that is more


@dataclass(frozen=True)
class Plan:
    """``lengths`` are the lines', in pieces. ``slow_lines`` is about how many of the lines transformers gets.

    ``beams`` has each system's. It sits out a case with another.
    """

    subject: Subject
    lines: list[str]
    lengths: list[int]
    references: list[str] | None
    bleu: Any  # sacreBLEU's metric, if there are references
    cases: Sequence[Case]
    repeats: int
    slow_lines: int
    beams: Mapping[str, Sequence[int]]


class _Share(NamedTuple):
    """A batch, with its chunk's number and the numbers of its lines."""

    chunk: int
    numbers: list[int]
    batch: Batch


def measure(plan: Plan, launches: Sequence[Launch], counter: PieceCounter) -> list[dict[str, Any]]:
    """One row for each case and system."""
    device, threads = launches[0].setup.device, launches[0].setup.threads
    largest = max(case.batch for case in plan.cases)
    workers = threads if device == "cpu" and largest > 1 else 1
    chunks = _chunks(plan.lengths, max(_SMALLEST_CHUNK, _BATCHES_FOR_EACH_WORKER * workers * largest))
    variants = [
        launch._replace(setup=setup)
        for launch in launches
        for setup in (layouts(launch.setup, workers) if _system(launch.name) == "ctranslate2" else [launch.setup])
    ]
    with ExitStack() as stack:
        processes = turns.start(variants, device, stack)
        entrants, numbers = [], {}
        for case in plan.cases:
            shares = _cut(plan, chunks, case.batch)
            for name in (name for name in processes if case.beam in plan.beams[name]):
                own = turns.spaced(shares, -(-plan.slow_lines // case.batch)) if _is_slow(name, plan) else shares
                entrants.append(_entrant(name, case, processes[name], own, len(chunks), plan.repeats))
                numbers[name, case] = [number for share in own for number in share.numbers]
        finished = turns.take_turns(entrants, device)
    translations = {(e.name, e.case): _translations(e, numbers[e.name, e.case]) for e in finished}
    rows = []
    for entrant in finished:
        found, expected = translations[entrant.name, entrant.case], translations.get(("transformers", entrant.case))
        rows.append({**_row(plan, counter, entrant, found), "same_as_transformers": _agreement(found, expected)})
    return rows


def _system(name: str) -> str:
    return CONTENDERS[name].system


def _is_slow(name: str, plan: Plan) -> bool:
    return _system(name) == "transformers" and plan.slow_lines < len(plan.lines)


def _chunks(lengths: list[int], size: int) -> list[list[int]]:
    """The lines' numbers, longest first."""
    order = sorted(range(len(lengths)), key=lambda number: -lengths[number])
    return [order[start : start + size] for start in range(0, len(order), size)]


def _cut(plan: Plan, chunks: list[list[int]], size: int) -> list[_Share]:
    """A chunk has one length limit, that of its longest line, since the peers take no limit for each line."""
    shares = []
    for index, chunk in enumerate(chunks):
        limit = plan.subject.length_limit(plan.lengths[chunk[0]])
        for start in range(0, len(chunk), size):
            numbers = chunk[start : start + size]
            shares.append(_Share(index, numbers, Batch([plan.lines[number] for number in numbers], limit)))
    return shares


def _entrant(name: str, case: Case, variants: Variants, shares: list[_Share], chunks: int, repeats: int) -> Entrant:
    one_pass: list[list[Batch]] = [[] for _ in range(chunks)]
    for share in shares:
        one_pass[share.chunk].append(share.batch)
    workers = max(setup.workers for setup in variants) if case.batch > 1 else 1
    count = max(workers, _TRIAL_LINES // case.batch)
    first = max(0, (len(shares) - count) // 2)  # lines of middling length, and alike, as in a chunk
    trial = [share.batch for share in shares[first : first + count]]
    return Entrant(name, case, variants, one_pass * repeats, trial)


def _translations(entrant: Entrant, numbers: list[int]) -> dict[int, str]:
    """Those of the first pass, by line. The peers' tokenisers drop the unknown piece, so ours is dropped too."""
    outputs = [clean(text.replace("<unk>", "")) for run in entrant.runs for text in run.outputs]
    return dict(zip(numbers, outputs[: len(numbers)], strict=True))


def _row(plan: Plan, counter: PieceCounter, entrant: Entrant, translations: dict[int, str]) -> dict[str, Any]:
    turn_seconds, each_pass = [run.seconds for run in entrant.runs], len(entrant.runs) // plan.repeats
    seconds = [sum(turn_seconds[start : start + each_pass]) for start in range(0, len(turn_seconds), each_pass)]
    tokens = sum(map(counter.target, translations.values()))
    row = entrant.summary(seconds, len(translations), tokens)
    row |= {"label": CONTENDERS[entrant.name].label, "turn_seconds": turn_seconds, "text_lines": len(plan.lines)}
    row["sentences_per_second"] = row["tokens_per_second"] * len(translations) / tokens
    if plan.references and len(translations) == len(plan.lines):  # the BLEU of a sample would compare with nothing
        in_order = [translations[number] for number in range(len(plan.lines))]
        row["bleu"] = plan.bleu.corpus_score(in_order, [plan.references]).score
    return row


def _agreement(found: dict[int, str], expected: dict[int, str] | None) -> float | None:
    """The share of transformers' lines that were translated alike."""
    return sum(found[number] == text for number, text in expected.items()) / len(expected) if expected else None
