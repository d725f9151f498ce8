"""Starts the systems and has them take turns, so that a machine whose speed drifts is fair to every system and case."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from tqdm import trange

from aan_plugin.errors import InputError
from aan_plugin.workers import available_cores
from aan_plugin.workflow.bench.catalogue import BenchCase
from aan_plugin.workflow.bench.contract import BenchBatch, Launch, Setup
from aan_plugin.workflow.bench.process import SystemFailure, SystemProcess, Timing

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 6  # on the CPU
_CLOSE = 1.25  # times the best trial; variants within that are tried again

Variants = dict[Setup, SystemProcess]


@dataclass
class Entrant:
    """One system in one case.

    Attributes:
        turns: its batches in each round. It sits out a round that has none.
        trial: the batches on which its fastest variant is chosen, as ``process``.
        timings: one for each turn that it has taken.
    """

    name: str
    case: BenchCase
    variants: Variants
    turns: list[list[BenchBatch]]
    trial: list[BenchBatch]
    process: SystemProcess = field(init=False)
    timings: list[Timing] = field(default_factory=list)

    def outputs(self) -> dict[int, Any]:
        """By the number of each line that it was given, from its first pass."""
        numbers = [number for turn in self.turns for batch in turn for number in batch.numbers]
        outputs = [output for timing in self.timings for output in timing.outputs]
        one_pass = len(set(numbers))
        return dict(zip(numbers[:one_pass], outputs[:one_pass], strict=True))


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
    last_turn: dict[SystemProcess, tuple[BenchCase, list[BenchBatch]]] = {}
    for number in trange(rounds, unit="round", leave=False, disable=None):
        for entrant in going[:: -1 if number % 2 else 1]:
            if not (batches := entrant.turns[number]):
                continue
            try:
                if not entrant.timings:
                    entrant.process = _fastest_variant(entrant)
                if last_turn.get(entrant.process) != (entrant.case, batches):
                    # On a GPU every shape must have been seen: graphs are captured and kernels compiled on first use.
                    entrant.process.run(shortened(batches[-1:]) if device == "cpu" else batches, entrant.case.beam)
                last_turn[entrant.process] = entrant.case, batches
                entrant.timings.append(entrant.process.run(batches, entrant.case.beam))
            except SystemFailure as error:
                case = entrant.case
                logger.warning("leaving out %s at batch %d, beam %d: %s", entrant.name, case.batch, case.beam, error)
                going.remove(entrant)
    if not going:
        raise InputError("none of the systems could run")
    return going


def shortened(batches: list[BenchBatch]) -> list[BenchBatch]:
    return [batch._replace(max_len=min(batch.max_len, _WARM_UP_STEPS)) for batch in batches]


def _fastest_variant(entrant: Entrant) -> SystemProcess:
    """At batch 1, one sentence is in flight, so none may have several workers."""
    side_by_side = entrant.case.batch > 1 and len(entrant.trial) > 1
    allowed = [process for setup, process in entrant.variants.items() if setup.workers == 1 or side_by_side]
    if not allowed:
        raise SystemFailure("it could not be loaded with one worker")
    if len(allowed) == 1:
        return allowed[0]

    def trial(process: SystemProcess) -> float:
        process.run(shortened(entrant.trial), entrant.case.beam)
        return process.run(entrant.trial, entrant.case.beam).seconds

    first = {process: trial(process) for process in allowed}
    close = [process for process in allowed if first[process] <= _CLOSE * min(first.values())]
    return close[0] if len(close) == 1 else min(close, key=lambda process: min(first[process], trial(process)))
