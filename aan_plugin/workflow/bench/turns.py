"""Starts the systems and has them take turns, so that a machine whose speed drifts is fair to every system and case."""

import logging
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.workers import available_cores
from aan_plugin.workflow.bench.catalogue import Case
from aan_plugin.workflow.bench.contract import Batch, Setup, System
from aan_plugin.workflow.bench.process import Run, SystemFailure, SystemProcess

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 6  # on the CPU
_TRIALS = 2

Variants = dict[Setup, SystemProcess]


class Launch(NamedTuple):
    """One variant of a system. Its process calls ``load(setup)``."""

    name: str
    load: Callable[[Setup], System]
    setup: Setup


@dataclass
class Entrant:
    """One system in one case.

    Attributes:
        turns: its batches in each round. It sits out a round that has none.
        trial: the batches on which its fastest variant is chosen, as ``process``.
        runs: one for each turn that it has taken.
    """

    name: str
    case: Case
    variants: Variants
    turns: list[list[Batch]]
    trial: list[Batch]
    process: SystemProcess = field(init=False)
    runs: list[Run] = field(default_factory=list)

    def summary(self, seconds: list[float], sentences: int, tokens: int) -> dict[str, Any]:
        """Its row, given the seconds of each pass over its text.

        Memory is the first turn's: later, a system still holds what the larger cases needed.
        """
        median, first = statistics.median(seconds), self.runs[0]
        return {
            **self.case._asdict(),
            "system": self.name,
            "settings": self.process.description,
            "sentences": sentences,
            "output_tokens": tokens,
            "seconds": seconds,
            "tokens_per_second": tokens / median,
            "spread": (max(seconds) - min(seconds)) / median if len(seconds) > 1 else None,
            "peak_mb": None if first.peak_bytes is None else first.peak_bytes / 1e6,
            "state_kb": None if first.state_bytes is None else first.state_bytes / 1e3,
        }


def start(launches: Sequence[Launch], device: str, stack: ExitStack) -> dict[str, Variants]:
    """The processes of the systems that load. They end with ``stack``."""
    processes: dict[str, Variants] = {}
    together = min(4, available_cores()) if device == "cpu" else 1
    for first in range(0, len(launches), together):
        started = []
        for name, load, setup in launches[first : first + together]:
            process = SystemProcess(load, setup)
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


def take_turns(entrants: Sequence[Entrant], device: str) -> list[Entrant]:
    """Return those that did not fail. A round goes through all cases and systems, and the next goes backwards.

    An untimed warm-up comes before each turn, unless it repeats the last one of its process.
    """
    going, rounds = list(entrants), max((len(entrant.turns) for entrant in entrants), default=0)
    last_turn: dict[SystemProcess, tuple[Case, list[Batch]]] = {}
    for number in range(rounds):
        logger.info("round %d of %d", number + 1, rounds)
        for entrant in going[:: -1 if number % 2 else 1]:
            if not (batches := entrant.turns[number]):
                continue
            try:
                if not entrant.runs:
                    entrant.process = _fastest_variant(entrant)
                if last_turn.get(entrant.process) != (entrant.case, batches):
                    # On a GPU every shape must have been seen: graphs are captured and kernels compiled on first use.
                    entrant.process.run(shortened(batches[-1:]) if device == "cpu" else batches, entrant.case.beam)
                last_turn[entrant.process] = entrant.case, batches
                entrant.runs.append(entrant.process.run(batches, entrant.case.beam))
            except SystemFailure as error:
                case = entrant.case
                logger.warning("leaving out %s at batch %d, beam %d: %s", entrant.name, case.batch, case.beam, error)
                going.remove(entrant)
    if not going:
        raise InputError("none of the systems could run")
    return going


def shortened(batches: list[Batch]) -> list[Batch]:
    return [batch._replace(max_len=min(batch.max_len, _WARM_UP_STEPS)) for batch in batches]


def spaced(batches: Sequence[Any], count: int) -> list[Any]:
    """At most ``count`` of them, evenly spaced."""
    count = min(count, len(batches))
    return [batches[(2 * i + 1) * len(batches) // (2 * count)] for i in range(count)]


def _fastest_variant(entrant: Entrant) -> SystemProcess:
    """At batch 1, one sentence is in flight, so none may have several workers."""
    side_by_side = entrant.case.batch > 1 and len(entrant.trial) > 1
    allowed = [process for setup, process in entrant.variants.items() if setup.workers == 1 or side_by_side]
    if not allowed:
        raise SystemFailure("it could not be loaded with one worker")
    if len(allowed) == 1:
        return allowed[0]
    trials = [(process.run(entrant.trial, entrant.case.beam).seconds, process) for process in allowed * _TRIALS]
    return min(trials, key=lambda trial: trial[0])[1]
