"""Appends fairseq-train's output to a log file, and shows only how the training is going."""

import io
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, TextIO

from tqdm import tqdm

from aan_plugin.workflow.recipes import logs
from aan_plugin.workflow.recipes.commands import deferred_interrupts
from aan_plugin.workflow.recipes.failures import Failures

_PLAIN_LINES, _PLAIN_SECONDS = 20, 900  # away from a terminal: so many lines a run, but no longer silence than this
_MOST_WARNINGS = 10
# Python's own warnings. Those about deprecation, and those of other packages, are nothing that a user can act on.
_OUR_WARNING = re.compile(r"aan_plugin/\S+\.py:\d+: (?:User|Runtime)Warning: (.*)")
_EARLY_STOP = re.compile(r"early stop since|Stopping training due to cumulative|stopping training because")


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


class StatusDisplay:
    """Lines that stay, and below them on a terminal one that is rewritten. Training outlives a closed screen."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._status: tqdm | None = None
        self.is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"

    def say(self, line: str) -> None:
        with suppress(OSError):
            tqdm.write(line, self._stream)
            self._stream.flush()

    def set_status(self, line: str) -> None:
        with suppress(OSError):
            if self._status is None:
                self._status = tqdm(file=self._stream, bar_format="{desc}", dynamic_ncols=True)
            self._status.set_description_str(line)

    def keep_status(self) -> None:
        with suppress(OSError):
            if self._status is not None:
                self._status.close()


class Progress:
    def __init__(
        self, updates: int, log: Path, display: StatusDisplay, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._updates, self._log, self._display, self._clock = updates, log, display, clock
        self._first: tuple[int, float] | None = None  # the update and time of this process's first record
        self._printed: tuple[int, float] | None = None  # those of the last plain line
        self._warnings: set[str] = set()
        self._failures = Failures()
        self._is_done = False
        display.say(f"training for {updates:,} updates; fairseq's output goes to {log}")

    def add(self, line: str) -> None:
        self._failures.add(line)
        entry = logs.entry_of(line)
        if entry is None:
            if warning := _OUR_WARNING.search(line):
                self._warn(warning[1])
        elif record := logs.record_of(entry):
            if entry.logger == logs.TRAINING:
                self._show_training(record)
            else:
                self._show_validation(record)
        elif entry.level in ("WARNING", "ERROR") and not entry.message.startswith("|"):  # not a table of GPU memory
            self._warn(entry.message)
        elif _EARLY_STOP.match(entry.message):
            self._display.say(entry.message)
        elif entry.message.startswith("done training"):
            self._is_done = True

    def finish(self, interrupted: bool) -> None:
        self._display.keep_status()
        errors = self._failures.summary()
        if not errors and not self._is_done:
            errors = list(self._failures.last_words)
        if interrupted:
            self._display.say("training was interrupted; the same command resumes it from the last checkpoint")
        elif errors:
            self._display.say("\n".join([*errors, f"the whole output is in {self._log}"]))
        elif self._first and not self._is_done:  # a node other than the first logs neither records nor the end
            self._display.say(f"training ended with no message, as when it is killed or out of memory; see {self._log}")

    def _show_training(self, record: logs.Record) -> None:
        self._failures = Failures()  # training has outlived any errors so far
        update, now = int(record["num_updates"]), self._clock()
        parts = [f"update {update:,}/{self._updates:,} ({100 * update // self._updates}%)"]
        if "loss" in record:
            parts.append(f"loss {record['loss']:.3f}")
        if record.get("wps"):
            parts.append(f"{record['wps']:,.0f} tokens/s")
        if update < self._updates and (pace := self._seconds_per_update(record, now)):
            parts.append(f"{duration(pace * (self._updates - update))} left")
        if self._display.is_terminal:
            self._display.set_status(", ".join(parts))
        elif self._is_line_due(update, now):
            self._printed = update, now
            self._display.say(", ".join(parts))

    def _seconds_per_update(self, record: logs.Record, now: float) -> float | None:
        """By the clock since the first record: validation and saving count, but not start-up or an earlier run."""
        update = int(record["num_updates"])
        if self._first is None or update <= self._first[0]:
            self._first = update, now
            return 1 / record["ups"] if record.get("ups") else None
        first_update, first_time = self._first
        return (now - first_time) / (update - first_update)

    def _is_line_due(self, update: int, now: float) -> bool:
        if self._printed is None:
            return True
        last_update, last_time = self._printed
        is_next_part = _PLAIN_LINES * update // self._updates > _PLAIN_LINES * last_update // self._updates
        return is_next_part or now - last_time >= _PLAIN_SECONDS

    def _show_validation(self, record: logs.Record) -> None:
        labels = {"loss": "loss {:.3f}", "ppl": "perplexity {:.2f}", "bleu": "BLEU {:.2f}"}
        results = ", ".join(label.format(record[name]) for name, label in labels.items() if name in record)
        self._display.say(f"validation at update {record['num_updates']:,.0f}: {results}")

    def _warn(self, message: str) -> None:
        kind = re.sub(r"\d+", "", message)
        if kind in self._warnings or len(self._warnings) > _MOST_WARNINGS:
            return
        self._warnings.add(kind)
        is_last = len(self._warnings) > _MOST_WARNINGS
        self._display.say(f"further warnings are only in {self._log}" if is_last else f"warning: {message}")


def copied_lines(source: io.BufferedIOBase, log: IO[bytes]) -> Iterator[str]:
    """The lines of `source`. Its bytes go to `log` unchanged, and as soon as they arrive."""
    unfinished = b""
    while block := source.read1():
        log.write(block)
        log.flush()
        *lines, unfinished = (unfinished + block).split(b"\n")
        yield from (line.decode(errors="replace").rstrip() for line in lines)
    if unfinished:
        yield unfinished.decode(errors="replace").rstrip()


def follow(output: io.BufferedIOBase, log: Path, updates: int, display: StatusDisplay) -> bool:
    """Reads a training's output to its end, and returns whether it was interrupted."""
    with deferred_interrupts() as interrupts, open(log, "ab") as file:  # reading on keeps the trainer's last words
        progress = Progress(updates, log, display)
        for line in copied_lines(output, file):
            progress.add(line)
    progress.finish(interrupted=bool(interrupts))
    return bool(interrupts)
