"""Runs the recipes: with the real commands, or in a moment with those of the folder stand_ins."""

import contextlib
import io
import os
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

from aan_plugin.workflow.demo.corpus import generate
from aan_plugin.workflow.recipes import devices, resume
from tests.helpers import PLUGIN, ROOT, aan, fairseq, write_pairs
from tests.workflow.recipes.made_up import step

ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
STAND_INS = Path(__file__).parent / "stand_ins"
LANGUAGES = "--source", "en", "--target", "de"


def command(name, *flags):
    return [str(word) for word in (ROOT / "recipes" / f"{name}.sh", *flags)]


def recipe(name, *flags, status=0, cwd=None, **variables):
    """Runs it as a user would, and returns all that it printed."""
    environment = {**ENVIRONMENT, "no_proxy": "127.0.0.1", **{key: str(value) for key, value in variables.items()}}
    result = subprocess.run(command(name, *flags), env=environment, capture_output=True, text=True, cwd=cwd)
    assert result.returncode == status, result.stderr[-4000:]
    return result.stdout + result.stderr


def simulate(name, *flags, status=0, cwd=".", **variables):
    """Like `recipe`, but the commands are stand-ins, and the Python side runs in this process."""
    path = os.pathsep.join((str(STAND_INS), os.path.abspath(cwd), os.environ["PATH"]))
    variables = {"PATH": path, "REAL_PYTHON": sys.executable, "PLUGIN": PLUGIN, "no_proxy": "127.0.0.1", **variables}

    def calls_of(*script):
        printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
        return [call.split("\0") for call in printed.split("\0\n\0")[:-1]]

    def start_again(_, script, environment):
        os.environ.update(environment)
        calls.extend(calls_of("bash", "-c", 'AAN_RECIPE_PID=$$ exec "$@"', "-", *script))

    printed, found, before = io.StringIO(), 0, os.getcwd()
    with (
        mock.patch.dict(os.environ, {key: str(value) for key, value in variables.items()}),
        mock.patch.object(sys, "executable", str(STAND_INS / "python")),
        mock.patch("os.execve", start_again),
        mock.patch("signal.signal"),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
        contextlib.ExitStack() as cleanup,
    ):
        cleanup.callback(os.chdir, before)
        os.chdir(cwd)
        calls = calls_of(*command(name, *flags))
        while calls and not found:
            found = step(*calls.pop(0))
    assert found == status, printed.getvalue()[-4000:]
    return printed.getvalue()


def commands_in(printed, program):
    """The arguments of each command of a dry run that starts with `program`."""
    lines = [line.removeprefix(program) for line in printed.splitlines() if line.startswith(f"{program} ")]
    return list(map(shlex.split, lines))


def run_here(line):
    """Runs one command of a dry run in this process."""
    line, _, target = line.partition(" > ")
    program, *arguments = shlex.split(line)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if program.startswith("fairseq-"):
            print(fairseq(program.removeprefix("fairseq-"), *arguments), end="")
        elif program == "aan":
            assert aan(*arguments) == 0
        else:
            assert arguments[:2] == ["-m", "aan_plugin.workflow.recipes"]
            assert step(*arguments[2:]) == 0
    if target:
        Path(*shlex.split(target)).write_text(printed.getvalue(), "utf-8")


def value(arguments, flag):
    """As for fairseq, the last one counts."""
    return arguments[len(arguments) - arguments[::-1].index(flag)]


class Rehearsal:
    """own_corpus.sh with stand-ins, in a folder of its own. Keywords set the variables that the stand-ins read."""

    def __init__(self, folder):
        self.folder, self.work = folder, folder / "my work"
        self.trainings = []  # the arguments of each fairseq-train that the last call started
        pairs = generate(60)
        write_pairs(folder / "train", pairs[:50])
        write_pairs(folder / "valid", pairs[50:])

    def __call__(self, *flags, gpus=(0, "fp32"), **options):
        """`gpus` is what torch would find; None asks the real one."""

        def update_in(checkpoints):
            return int((checkpoints / "checkpoint_last.pt").read_text())

        calls = self.folder / "calls"
        calls.write_text("")
        flags = *LANGUAGES, "--train", "train", "--valid", "valid", "--work", self.work.name, *flags
        with (
            mock.patch.multiple(resume, restore=update_in, newest_update=update_in),
            mock.patch.object(devices, "usable_gpus", (lambda _: gpus) if gpus else devices.usable_gpus),
        ):
            printed = simulate("own_corpus", *flags, cwd=self.folder, CALLS=calls, **options)
        self.trainings = [line.split("\0")[:-1] for line in calls.read_text().splitlines()]
        return printed

    @property
    def trained(self):
        """The runs that the last call trained, in order."""
        return [Path(value(arguments, "--save-dir")).parent.name for arguments in self.trainings]
