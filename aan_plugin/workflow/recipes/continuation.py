"""Decides whether a run is finished, can go on, or was trained with other settings.

Several nodes decide alike without talking. Each reads the same files, and nothing that node 0 writes by itself changes
the verdict: only training does, which cannot start until every node has decided.
"""

import re
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes import resume
from aan_plugin.workflow.recipes.commands import say
from aan_plugin.workflow.recipes.options import RecipeOptions
from aan_plugin.workflow.recipes.settings import differences, significant
from aan_plugin.workflow.recipes.stamps import read_lines, write_lines

_LENGTH = "--total-num-update"
_TRAINING_EVENT = re.compile(r"\| (?:begin training epoch|early stop since.* (\d+) runs)")


class RunFolder:
    def __init__(self, options: RecipeOptions, path: Path) -> None:
        self.path, self.checkpoints = path, path / "checkpoints"
        self._options = options
        self._settings = self.checkpoints / "settings.txt"  # what defines the run, a word to a line
        # Each line is an update from which a linear schedule took another length, and the length before it.
        self._rescheduled = self.checkpoints / "rescheduled.txt"

    def has_checkpoints(self) -> bool:
        return any(self.checkpoints.glob("checkpoint*.pt"))

    def has_last_checkpoint(self) -> bool:
        return (self.checkpoints / "checkpoint_last.pt").exists()

    def prepare_to_resume(self, settings: list[str]) -> str:
        """Returns why the run needs no training, or "". Only node 0 changes the folder."""
        is_first_node = self._options.node_rank == 0
        reached = 0
        if self.has_checkpoints():
            self._refuse_other_settings(settings)
            reached = resume.restore(self.checkpoints) if is_first_node else resume.newest_update(self.checkpoints)
        elif results := self._results():
            raise InputError(
                f"{self.path} has no checkpoints, so training would start again and replace its {results[0]}. "
                "Add a new --name, leave train and average out of --stages, or delete that folder."
            )
        if reached and self._stopped_early():
            return f"it stopped early, at update {reached}; a larger --patience goes on"
        changes = self._reschedule(settings, reached)
        if is_first_node:
            if changes:
                write_lines(self._rescheduled, (f"{update} {length}" for update, length in changes.items()))
            write_lines(self._settings, settings)
            if not changes:
                self._rescheduled.unlink(missing_ok=True)
        return f"it has had {reached} updates" if reached >= self._options.updates else ""

    def describe(self, seed: str) -> None:
        """RUN/run.txt tells the report what sets this run apart."""
        settings = list(significant(read_lines(self._settings)))
        if changes := self._schedule_changes():
            settings += ["--rescheduled-at", ",".join(map(str, changes))]
        write_lines(self.path / "run.txt", [self.path.name.partition(".")[0], self._options.name, seed, *settings])

    def _results(self) -> list[str]:
        """What an earlier training in this folder has led to."""
        was_trained = (self.path / "run.txt").exists()
        return [name for name in ("average.pt", "model") if was_trained and (self.path / name).exists()]

    def _refuse_other_settings(self, settings: list[str]) -> None:
        """Other hardware, or another --updates, goes on with the same run."""
        recorded = read_lines(self._settings)
        if not recorded:
            raise InputError(
                f"training would replace the checkpoints in {self.checkpoints}, and has no record of writing them; "
                "move them, or add a new --name"
            )
        if planned := _linear_length(recorded):
            settings = _with_linear_length(settings, planned)
        if changes := "".join(f"  - {change}\n" for change in differences(recorded, settings)):
            raise InputError(
                f"{self.path} was trained with other data or settings:\n{changes}To train beside it, add a new --name "
                "(for other data, another --work). To start it again, delete that folder."
            )

    def _stopped_early(self) -> bool:
        """Did the last training end for lack of gain, with at least the patience that is asked for now?"""
        events = _TRAINING_EVENT.findall("\n".join(read_lines(self.path / "train.log")))
        patience = self._options.patience
        return bool(patience and events and int(events[-1] or 0) >= patience)

    def _schedule_changes(self) -> dict[int, int]:
        return {int(update): int(length) for update, length in map(str.split, read_lines(self._rescheduled))}

    def _reschedule(self, settings: list[str], reached: int) -> dict[int, int]:
        """A linear schedule follows --updates. Until a later checkpoint, such a change can be taken back."""
        if not reached:
            return {}
        changes, updates = self._schedule_changes(), self._options.updates
        planned = changes.pop(reached, None) or _linear_length(read_lines(self._settings))
        if not planned or planned == updates or _linear_length(settings) != updates:
            return changes
        if reached >= updates:
            raise InputError(
                f"{self.path} has had {reached} updates of a schedule of {planned}, so it cannot end at {updates}. "
                f"Give --updates {planned} or more, or train beside it with a new --name."
            )
        say(
            f"The learning rate of {self.path} was to fall to zero at update {planned}. From update {reached} it "
            f"follows the schedule for {updates} updates. For a run that has that schedule from its start, add a new "
            "--name."
        )
        return changes | {reached: planned}


def _linear_length(settings: list[str]) -> int | None:
    """That of the script's own linear schedule, which is --total-num-update N --warmup-updates N/10."""
    if _LENGTH not in settings:
        return None
    words = settings[settings.index(_LENGTH) :][:4]
    return int(words[1]) if words[1].isdecimal() and words == _linear_schedule(int(words[1])) else None


def _with_linear_length(settings: list[str], length: int) -> list[str]:
    if not _linear_length(settings):
        return settings
    place = settings.index(_LENGTH)
    return [*settings[:place], *_linear_schedule(length), *settings[place + 4 :]]


def _linear_schedule(length: int) -> list[str]:
    return [_LENGTH, str(length), "--warmup-updates", str(length // 10)]
