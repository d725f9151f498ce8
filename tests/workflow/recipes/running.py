"""Runs the recipes: with the real commands, or in a moment with those of the folder stand_ins."""

import contextlib
import io
import os
import shlex
import subprocess
import sys
from pathlib import Path

from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import PLUGIN, ROOT, aan, fairseq, write_pairs
from tests.workflow.recipes.made_up import step

ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
LANGUAGES = "--source", "en", "--target", "de"


def command(name, *flags):
    return [str(word) for word in (ROOT / "recipes" / f"{name}.sh", *flags)]


def recipe(name, *flags, status=0, cwd=None, **variables):
    """Returns all that it printed."""
    environment = {**ENVIRONMENT, "no_proxy": "127.0.0.1", **{key: str(value) for key, value in variables.items()}}
    result = subprocess.run(command(name, *flags), env=environment, capture_output=True, text=True, cwd=cwd)
    assert result.returncode == status, result.stderr[-4000:]
    return result.stdout + result.stderr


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

    def __call__(self, *flags, **options):
        calls = self.folder / "calls"
        calls.write_text("")
        path = os.pathsep.join(map(str, (Path(__file__).parent / "stand_ins", self.folder, os.environ["PATH"])))
        options = {"PATH": path, "CALLS": calls, "REAL_PYTHON": sys.executable, "PLUGIN": PLUGIN, **options}
        options.setdefault("DEVICES", "0 fp32")
        corpus = "--train", "train", "--valid", "valid"
        printed = recipe(
            "own_corpus", *LANGUAGES, *corpus, "--work", self.work.name, *flags, cwd=self.folder, **options
        )
        self.trainings = [line.split("\0")[:-1] for line in calls.read_text().splitlines()]
        return printed

    @property
    def trained(self):
        """The runs that the last call trained, in order."""
        return [Path(value(arguments, "--save-dir")).parent.name for arguments in self.trainings]
