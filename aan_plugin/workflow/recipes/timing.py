"""Times model folders in turns on the same lines, so that a change in the machine's load falls on all alike."""

import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aan_plugin.inference.model import Model
from aan_plugin.inference.translator import Translator
from aan_plugin.workers import default_threads, hold_libraries_to_quota
from aan_plugin.workflow.recipes.measure import BEAM

ROUNDS = 3
_LINES_ON_A_CPU, _LINES_ON_A_GPU = 256, 4096


class System(NamedTuple):
    folder: Path
    langs: tuple[str, str]
    fast: bool = False


class Speed(NamedTuple):
    sentences_per_second: float
    tokens_per_second: float


def time_in_turns(
    systems: Mapping[str, System], sources: Sequence[str], device: str, search: Mapping[str, Any] | None = None
) -> tuple[dict[str, Speed], str]:
    """The speed of each system whose folder exists, and a sentence that says how they were timed.

    `search` has decoding options of `Translator.translate`.
    """
    search = {"beam": BEAM, **(search or {})}
    systems = {label: system for label, system in systems.items() if system.folder.is_dir()}
    lines = _spread([line for line in sources if line.strip()], _LINES_ON_A_CPU if device == "cpu" else _LINES_ON_A_GPU)
    if not systems or not lines:
        return {}, ""
    hold_libraries_to_quota()
    threads = default_threads()
    folders = dict.fromkeys(system.folder for system in systems.values())
    models = {folder: Model(folder, device, "auto", threads) for folder in folders}
    translators = {folder: Translator(model) for folder, model in models.items()}

    def direction(system: System) -> tuple[str | None, str | None]:
        return (None, None) if system.langs == models[system.folder].folder.langs else system.langs

    def translate(system: System) -> list[str]:
        source, target = direction(system)
        translator = translators[system.folder]
        return translator.translate(lines, split="none", fast=system.fast, source=source, target=target, **search)

    tokens = {}
    for label, system in systems.items():  # this pass is also the warm-up
        target_side = models[system.folder].encoding(*direction(system)).target
        tokens[label] = sum(len(target_side.encode(line)) for line in translate(system))
    seconds: dict[str, list[float]] = {label: [] for label in systems}
    for _ in range(ROUNDS):
        for label, system in systems.items():
            start = time.perf_counter()
            translate(system)
            seconds[label].append(time.perf_counter() - start)

    medians = {label: statistics.median(times) for label, times in seconds.items()}
    speeds = {label: Speed(len(lines) / median, tokens[label] / median) for label, median in medians.items()}
    hardware = f"{threads} CPU thread{'s' * (threads > 1)}" if device == "cpu" else "a GPU"
    precisions = " or ".join(sorted({model.engine.kernels.precision for model in models.values()}))
    return speeds, (
        f"Decoding speeds are the engine's at beam {search['beam']} on {hardware}, {precisions}. After a warm-up, the "
        f"model folders took turns on {len(lines):,} lines, and each has the median of {ROUNDS} rounds."
    )


def _spread(lines: Sequence[str], most: int) -> list[str]:
    count = min(most, len(lines))
    return [lines[place * len(lines) // count] for place in range(count)]
