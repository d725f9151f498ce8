"""The runs in a work folder: what each is, how it was trained, and which differ only in their seed."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import WEIGHTS
from aan_plugin.workflow.recipes import logs
from aan_plugin.workflow.recipes.resume import read_as_fairseq_would
from aan_plugin.workflow.recipes.settings import parse
from aan_plugin.workflow.recipes.stamps import checksum, read_lines, recorded_inputs, stamp_file

Settings = dict[str, str]  # a flag that takes no value has ""

_FIRST_SYSTEMS = ("transformer", "teacher", "aan", "aan-no-ffn", "aan-no-gate")
# Without one of these, only its log tells a short run from a long one.
_DECIDE_THE_LENGTH = ("--total-num-update", "--patience", "--max-epoch", "--stop-time-hours")


@dataclass
class TrainedRun:
    folder: Path
    system: str
    name: str
    seed: int
    settings: Settings | None  # None if they were not recorded

    @cached_property
    def records(self) -> dict[str, list[logs.Record]]:
        return logs.read_records(self.folder / "train.log")

    @cached_property
    def updates(self) -> float | None:
        """Those of average.pt, which is scored and shipped. The log goes further after patience, or in a continuation.

        If that file has been deleted, the last validation tells, unless the best checkpoint was taken.
        """
        from aan_plugin.formats.checkpoints import num_updates

        if (average := self.folder / "average.pt").exists():
            return num_updates(read_as_fairseq_would(average))
        if "--patience" in (self.settings or {}):
            return None
        records = self.records[logs.VALIDATION] or self.records[logs.TRAINING]
        return records[-1]["num_updates"] if records else None

    @property
    def awaits_export(self) -> bool:
        """Has average.pt changed since the model folder was made from it?"""
        average, stamp = self.folder / "average.pt", stamp_file("export", self.folder / "model")
        if not (average.exists() and stamp.exists()):
            return False
        return (average.name, checksum(average)) not in recorded_inputs(stamp)

    @property
    def megabytes(self) -> float | None:
        weights = self.folder / "model" / WEIGHTS
        return weights.stat().st_size / 1e6 if weights.exists() else None


class Group(NamedTuple):
    """Runs that differ only in their seed."""

    label: str
    runs: list[TrainedRun]


def read_runs(folders: Iterable[Path]) -> list[TrainedRun]:
    """In the order of a report: the baseline, the paper's systems, and then the rest."""

    def place(run: TrainedRun) -> tuple[int, str, str, int]:
        return (*_FIRST_SYSTEMS, run.system).index(run.system), run.system, run.name, run.seed

    runs = [_read_run(folder) for folder in sorted(folders)]
    for run in runs:
        if run.settings and run.settings.keys().isdisjoint(_DECIDE_THE_LENGTH) and run.updates:
            run.settings["--updates"] = f"{run.updates:.0f}"
    return sorted(runs, key=place)


def group_runs(runs: Sequence[TrainedRun]) -> list[Group]:
    """Seeds of one name that were trained with other settings are kept apart, since their mean would mislead."""
    found: dict[tuple[str, frozenset[tuple[str, str]]], list[TrainedRun]] = {}
    for run in runs:
        label = f"{run.system}.{run.name}" if run.name else run.system
        found.setdefault((label, frozenset((run.settings or {}).items())), []).append(run)
    uses = Counter(label for label, _ in found)
    return [
        Group(label if uses[label] == 1 else f"{label} (seed {seeds_of(members)})", members)
        for (label, _), members in found.items()
    ]


def seeds_of(runs: Iterable[TrainedRun]) -> str:
    return ", ".join(str(run.seed) for run in runs)


def _read_run(folder: Path) -> TrainedRun:
    record = folder / "run.txt"
    if not record.exists():  # a teacher, or a run whose commands were typed by hand
        return TrainedRun(folder, folder.name, "", 1, None)
    lines = read_lines(record)
    if len(lines) < 3 or not lines[0] or not lines[2].isdecimal():
        raise InputError(f"{record} should start with three lines: the system, the run's name and the seed")
    return TrainedRun(folder, lines[0], lines[1], int(lines[2]), _parse_settings(lines[3:], folder))


def _parse_settings(words: Iterable[str], folder: Path) -> Settings:
    """As for fairseq, the last use of a flag counts. A path into the run's own folder is the same for every run."""
    own_folder = re.compile(rf"(.*/)?{re.escape(folder.resolve().parent.name)}/{re.escape(folder.name)}(?=/|$)")
    return {
        name: " ".join(own_folder.sub("RUN", value) for value in values) for name, values, _ in parse(words) if name
    }
