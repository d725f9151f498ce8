"""Runs the benchmarks, a short recipe and the GPU tests, and writes one report. Exits with 1 if any step failed."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from tools.gpu_check import report, steps
from tools.gpu_check.running import Outcome, run_steps


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--output", type=Path, default=Path("work/gpu-check"), metavar="DIR", help="for report.md and the logs")
    add("--rehearse", action="store_true", help="run on the CPU, at small sizes")
    add("--patience", type=int, default=1, metavar="N", help="give each step N times as long")
    args = parser.parse_args(argv)
    if args.patience < 1:
        parser.error("--patience must be at least 1")
    path = args.output / "report.md"

    with TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        plan = [
            step._replace(seconds=step.seconds * args.patience) for step in steps.plan(Path(scratch), args.rehearse)
        ]
        outcomes = [Outcome(step) for step in plan]

        def write() -> None:
            with atomic_file(path, "w") as file:
                file.write(report.render(outcomes, args.rehearse))

        try:
            write()  # first, and after each step, so that a run that is cut short leaves a true report
        except (InputError, OSError) as error:
            parser.error(f"cannot write {path}: {error}")
        _say(f"Running {', '.join(step.name for step in plan)}; at most {sum(step.seconds for step in plan):.0f} s")
        with suppress(KeyboardInterrupt):
            for number, outcome in enumerate(run_steps(plan, args.output, _environment(scratch, args.rehearse))):
                outcomes[number] = outcome
                write()
                _say(f"{outcome.step.name}: {outcome.verdict}, {outcome.seconds:.0f} s", *outcome.findings.faults)
    print(f"{report.headline(outcomes, args.rehearse)}. The report is {path}")
    return 0 if all(outcome.is_good for outcome in outcomes) else 1


def _environment(scratch: str, is_rehearsal: bool) -> dict[str, str]:
    """On a GPU, kernels that fail their self-test must fail the step, and not give way to torch's."""
    devices = {"CUDA_VISIBLE_DEVICES": "", "AAN_KERNELS": "auto"} if is_rehearsal else {"AAN_KERNELS": "triton"}
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    return {**os.environ, **devices, "PATH": path, "TMPDIR": scratch, "PYTHONUNBUFFERED": "1"}


def _say(*lines: str) -> None:
    print(*lines, sep="\n  ", file=sys.stderr, flush=True)


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):  # the steps have sessions of their own, and would outlive us
        signal.signal(ending, signal.default_int_handler)
    sys.exit(main())
