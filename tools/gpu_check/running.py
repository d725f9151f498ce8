"""Runs steps one after another, each within its time, whatever became of those before it."""

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PASSED, SKIPPED, FAILED, TIMED_OUT, NOT_RUN = "passed", "skipped", "FAILED", "TIMED OUT", "NOT RUN"


class Findings(NamedTuple):
    """What a step's files show.

    Attributes:
        figures: in Markdown.
        faults: any makes the step fail, even if its command exited with 0.
        is_fatal: whether there is no point in the later steps.
        is_skipped: whether it rightly checked nothing.
    """

    figures: str = ""
    faults: Sequence[str] = ()
    is_fatal: bool = False
    is_skipped: bool = False


class Step(NamedTuple):
    """It gets ``seconds``, and whatever the steps before it left of theirs. ``read`` is called when it has ended."""

    name: str
    seconds: float
    command: Sequence[str]
    read: Callable[[], Findings]


class Outcome(NamedTuple):
    step: Step
    verdict: str = NOT_RUN
    seconds: float = 0.0
    findings: Findings = Findings()
    log: Path | None = None

    @property
    def is_good(self) -> bool:
        return self.verdict in (PASSED, SKIPPED)


def run_steps(steps: Sequence[Step], logs: Path, environment: Mapping[str, str]) -> Iterator[Outcome]:
    deadline = time.monotonic()
    for step in steps:
        deadline += step.seconds
        outcome = _run(step, deadline, logs / f"{step.name}.log", environment)
        yield outcome
        if outcome.findings.is_fatal:
            return


def _run(step: Step, deadline: float, log: Path, environment: Mapping[str, str]) -> Outcome:
    start, verdict, faults = time.monotonic(), FAILED, []
    try:
        if status := _exit_status(step.command, deadline - start, log, environment):
            faults.append(f"it ended with status {status}")
    except subprocess.TimeoutExpired:
        verdict = TIMED_OUT
        faults.append(f"it was stopped after {deadline - start:.0f} s")
    except OSError as error:
        faults.append(f"it could not start: {error}")
    try:
        findings = step.read()
    except Exception as error:  # a step that failed may leave no files, or half of one
        findings = Findings(faults=[] if faults else [f"its results cannot be read: {error!r}"])
    findings = findings._replace(faults=[*faults, *findings.faults])
    if not findings.faults:
        verdict = SKIPPED if findings.is_skipped else PASSED
    return Outcome(step, verdict, time.monotonic() - start, findings, log)


def _exit_status(command: Sequence[str], seconds: float, log: Path, environment: Mapping[str, str]) -> int:
    """All the processes that it started end with it, so that none keeps the GPU from the next step."""
    with log.open("w", encoding="utf-8") as file:
        print(f"$ {shlex.join(command)}", file=file, flush=True)
        process = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    try:
        return process.wait(seconds)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # one that is stuck in the driver does not die
            process.wait(1)
