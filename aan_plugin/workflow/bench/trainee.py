"""fairseq-train in a process of its own, one update at a time, so that several runs can take turns."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple


class Update(NamedTuple):
    seconds: float
    """From the start of this update to the start of the next, so it includes loading a batch and logging."""
    tokens: int
    loss: float | None
    """None if the update overflowed."""


class Trainee:
    def __init__(self, arguments: Sequence[str], threads: int) -> None:
        """Returns once the run is ready. ``arguments`` must allow one update more than will be asked for."""
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process: Any = subprocess.Popen(
            [sys.executable, "-m", __name__, *arguments],
            env={**os.environ, "OMP_NUM_THREADS": str(threads)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
        )
        try:
            self._answer()
        except BaseException:
            self.close()
            raise

    def update(self) -> Update:
        with suppress(BrokenPipeError):  # the log says why
            self._process.stdin.write(b"\n")
        return Update(*self._answer())

    def close(self) -> None:
        with self._process, self._log:
            self._process.kill()

    def _answer(self) -> Any:
        if line := self._process.stdout.readline():
            return json.loads(line)
        status = self._process.wait()
        self._log.seek(0)
        raise OSError(f"fairseq-train ended with status {status}: {self._log.read()[-2000:]}")


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # fairseq logs to stdout
    from fairseq.trainer import Trainer
    from fairseq_cli.train import cli_main

    train_step = Trainer.train_step
    start, result = 0.0, (0, None)

    def in_turn(trainer: Any, samples: list[Any]) -> Any:
        nonlocal start, result
        print(json.dumps([time.perf_counter() - start, *result]), file=answers, flush=True)
        if not sys.stdin.readline():
            sys.exit()
        start = time.perf_counter()
        logged = train_step(trainer, samples)
        loss: Any = float(logged["loss"]) if logged else None
        result = sum(int(sample["ntokens"]) for sample in samples), loss
        return logged

    Trainer.train_step = in_turn
    cli_main()


if __name__ == "__main__":
    _serve()
