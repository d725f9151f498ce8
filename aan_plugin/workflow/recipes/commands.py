"""Printing, logging and running a recipe's commands."""

import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from aan_plugin.files import atomic_file
from aan_plugin.workflow.recipes.options import RecipeOptions

STEP = (sys.executable, "-m", "aan_plugin.workflow.recipes")

_WARNING = re.compile(r"^[-0-9: ]* \| WARNING \| .*", re.M)
_LAST_LINES, _LONGEST_LINE = 20, 500


class CommandError(Exception):
    """A command failed, and has said why. The recipe ends with its status."""

    def __init__(self, status: int, message: str = "") -> None:
        super().__init__(message)
        self.status = status if status > 0 else 128 - status  # a signal, as a shell reports it


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Ctrl-C reaches the running command too, which is left to end in its own way. Yields those that have come."""
    interrupts: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, handler)


def announce(options: RecipeOptions, command: Sequence[str], into: Path | None = None) -> None:
    line = shlex.join(command) + (f" > {shlex.quote(str(into))}" if into else "")
    if options.dry_run:
        print(line)
        return
    say(f"+ {line}")
    if options.node_rank == 0:
        Path(options.work).mkdir(parents=True, exist_ok=True)
        with open(Path(options.work, "commands.log"), "a", encoding="utf-8", errors="surrogateescape") as log:
            log.write(f"{line}\n")


def run(options: RecipeOptions, command: Sequence[str], into: Path | None = None) -> None:
    """The file `into` takes the command's output, whole or not at all. FILE.err keeps its messages."""
    announce(options, command, into)
    if options.dry_run:
        return
    with deferred_interrupts() as interrupts:
        if into is None:
            if status := subprocess.call(command):
                raise CommandError(status)
        elif command[0].startswith("fairseq-"):
            _run_quietly_into(command, into)
        else:
            _run_into(command, into)
    if interrupts:
        raise KeyboardInterrupt


def _run_into(command: Sequence[str], into: Path) -> None:
    messages = Path(f"{into}.err")
    with atomic_file(into) as output, open(messages, "wb") as log:
        with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE) as process:
            for line in process.stderr or ():
                log.write(line)
                say(line.decode(errors="replace").rstrip())
        if process.returncode:
            raise CommandError(process.returncode)
    if not messages.stat().st_size:
        messages.unlink()


def _run_quietly_into(command: Sequence[str], into: Path) -> None:
    """Of fairseq's many messages, this shows the warnings, or the last ones on a failure."""
    messages = Path(f"{into}.err")
    with atomic_file(into) as output, open(messages, "wb") as log:
        if status := subprocess.call(command, stdout=output, stderr=log):
            for line in messages.read_text("utf-8", "replace").splitlines()[-_LAST_LINES:]:
                say(line[:_LONGEST_LINE])
            raise CommandError(status, f"{command[0]} failed with status {status}; all its messages are in {messages}")
    for file in (messages, into):
        for warning in _WARNING.findall(file.read_text("utf-8", "replace")):
            say(warning)
