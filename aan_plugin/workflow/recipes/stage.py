"""stage NAME [--into FILE] COMMAND... is a recipe's `stage`: it prints, skips or runs one command."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.workflow.recipes import finetuning, students
from aan_plugin.workflow.recipes.commands import run, say
from aan_plugin.workflow.recipes.dependencies import inputs_of, outputs_of, program_of
from aan_plugin.workflow.recipes.downloads import download_stage
from aan_plugin.workflow.recipes.flags import value_of, without
from aan_plugin.workflow.recipes.keep import keep_model, sign_model
from aan_plugin.workflow.recipes.options import RecipeOptions
from aan_plugin.workflow.recipes.stamps import Stamp, describe_inputs, read_lines
from aan_plugin.workflow.recipes.training import train_stage

# Text of this size surely has the 200 different lines and 5,000 characters that --calibrate needs.
_CALIBRATION_LINES, _CALIBRATION_BYTES = 200, 20_000


def main(argv: Sequence[str]) -> None:
    options = RecipeOptions.from_environment()
    name, *command = argv
    if name not in options.stages:
        return
    into = None
    if command[:1] == ["--into"]:
        into, command = Path(command[1]), command[2:]
    if name == "download":
        download_stage(options)
    elif command[0] == "fairseq-train":
        train_stage(options, finetuning.fit_training(options, command))
    elif name == "report":
        run(options, command)
    elif command[0] == "ln":
        _link(options, command)
    elif name == "prepare" and finetuning.trains_on_its_own_data(options):
        finetuning.check_same_data(options, command)
    else:
        _run_unless_done(options, name, _fit_to_options(options, command), into)


def _fit_to_options(options: RecipeOptions, command: list[str]) -> list[str]:
    program, arguments = program_of(command)
    if program == "aan prepare":
        return finetuning.fit_preparing(options, command)
    if program == "aan average" and options.patience and "--last" in arguments:
        return ["aan", "average", f"{arguments[0]}/checkpoint_best.pt", *without(arguments[1:], "--last")]
    text = Path(value_of(arguments, "--calibrate"))
    if not options.dry_run and text.is_file() and not _is_enough_to_calibrate(text):
        say(f"{text} is too short to calibrate on, so --fast will have no selector")
        return without(command, "--calibrate")
    return command


def _run_unless_done(options: RecipeOptions, name: str, command: list[str], into: Path | None) -> None:
    if options.dry_run:
        run(options, command, into)
        return
    program, arguments = program_of(command)
    outputs = outputs_of(command) + ([into] if into else [])
    description = shlex.join([program, *without(arguments, "--device")])  # other GPUs need not translate it again
    stamp = Stamp(name, outputs, [description], inputs_of(command))
    stamp.run_unless_done(lambda: _replace_outputs(options, command, into), guards_itself=program == "aan export")


def _replace_outputs(options: RecipeOptions, command: list[str], into: Path | None) -> None:
    program, arguments = program_of(command)
    output = Path(value_of(arguments, "-o"))
    if program == "aan prepare":
        _keep_vocabulary(output)
    elif program == "sample":
        students.begin_sample(options)
    elif program == "aan export":
        keep_model(output)
        if os.environ.get("AAN_KERNELS") == "triton":  # calibration runs on the CPU
            os.environ["AAN_KERNELS"] = "auto"
    if program in ("aan export", "aan convert"):  # what is still there is the recipe's own
        command = [*command, "--overwrite"]
    run(options, command, into)
    if program == "aan export":
        sign_model(output)


def _link(options: RecipeOptions, command: list[str]) -> None:
    target, link = map(Path, command[-2:])
    if not options.dry_run:
        link.parent.mkdir(parents=True, exist_ok=True)
    if link.resolve() != target.resolve():
        run(options, command)


def _keep_vocabulary(data: Path) -> None:
    """A checkpoint is useless without its subwords and dictionaries, so each run of the data gets a copy of them."""
    dictionaries = sorted(data.glob("dict.*"))
    if not dictionaries:
        return
    described = set(describe_inputs(dictionaries))
    for record in data.parent.glob("*/checkpoints/settings.txt"):
        if described <= set(read_lines(record)):
            copy = record.parent.with_name("data")
            copy.mkdir(exist_ok=True)
            for file in filter(Path.is_file, [*dictionaries, data / "spm.model", data / "bpe.codes"]):
                shutil.copy(file, copy)


def _is_enough_to_calibrate(text: Path) -> bool:
    seen: set[bytes] = set()
    size = 0
    with open(text, "rb") as file:
        for line in map(bytes.strip, file):
            if line and line not in seen:
                seen.add(line)
                size += len(line)
            if len(seen) >= _CALIBRATION_LINES and size >= _CALIBRATION_BYTES:
                return True
    return False
