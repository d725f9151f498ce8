"""start BASH SCRIPT TABLES RECIPE DEFAULTS... -- ARGUMENTS... is a recipe's `read_options`.

It refuses a bad option before any stage has run, and then runs the script again with the settings in its environment.
"""

import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes import corpora, finetuning, hardware, parsing, students
from aan_plugin.workflow.recipes.field import read_field
from aan_plugin.workflow.recipes.options import RecipeOptions, parse_options, split_at_dashes


def main(argv: Sequence[str]) -> None:
    bash, script, *rest = argv
    environment = os.environ | plan(Path(script), rest)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the script would inherit that
    os.execve(bash, [bash, script], environment)


def plan(script: Path, argv: Sequence[str]) -> dict[str, str]:
    """The script's variables. A list has an item on each line, and what is false or unset is empty."""
    tables, recipe, *rest = argv
    options = parse_options(script, tables, recipe, *split_at_dashes(rest))
    if not options.dry_run and not shutil.which("aan"):
        raise InputError("the aan command is not on PATH; install the project first (see the README)")
    if options.node_rank > 0:  # node 0 does all the rest
        options.stages = ["train"] if "train" in options.stages else []
    own_variables = {"student": students.plan, "parsing": parsing.plan}.get(recipe, _plan_from_text)(options)
    if not options.dry_run:
        _check_work(options)

    is_small = recipe == "multi30k" or (not options.task and options.batches == 1)  # it gains nothing from a second GPU
    decoding_device = hardware.plan(options, one_gpu_by_default=is_small, fits_fp16=_fits_fp16(options))
    gpus = [f"cuda:{number}" for number in range(options.gpus or 0)]
    if (recipe == "student" or options.trains_a_folder) and not gpus:
        own_variables["CUDA_VISIBLE_DEVICES"] = ""  # aan convert would use any that it saw
    cleaning = {"--max-length": options.max_length, "--max-ratio": options.max_ratio}
    variables = {
        "PYTHON": sys.executable,
        "WORK": options.work,
        "RUNS": [run_folder(options, system, seed) for system in options.systems for seed in options.seed],
        "SOURCE": options.source,
        "TARGET": options.target,
        "SIZE": options.size,
        "MAX_LENGTH": options.max_length,
        "MAX_RATIO": options.max_ratio,
        "CLEANING": [str(word) for flag, value in cleaning.items() if value for word in (flag, value)],
        "TOKENIZED": options.tokenized,
        "UPDATES": options.updates,
        "SAVE_EVERY": options.save_every,
        "MAX_TOKENS": options.tokens // options.batches,
        "UPDATE_FREQ": options.batches // hardware.world_size(options),
        "DECODING_DEVICE": decoding_device,
        "DEVICE": gpus[0] if gpus else "cpu",
        "ALL_DEVICES": ",".join(gpus) or "cpu",
        **own_variables,
    }
    return {name: _as_text(value) for name, value in variables.items()} | options.as_variable()


def run_folder(options: RecipeOptions, system: str, seed: int) -> str:
    parts = [system, options.name, "" if seed == 1 else f"seed{seed}"]
    return f"{options.work}/{'.'.join(filter(None, parts))}"


def _plan_from_text(options: RecipeOptions) -> dict[str, object]:
    default_work = _choose_task(options)
    options.work = options.work or f"work/{default_work}"
    if options.finetune_from and Path(options.finetune_from).is_dir():
        from aan_plugin.workflow.recipes import folder_tuning  # a dry run of any other way needs no installed package

        variables, test = folder_tuning.plan(options), Path(options.work, "text", "test.target")
    else:
        if unused := {"general", "rank", "interpolate"}.intersection(options.given):
            raise InputError(f"--{min(unused)} goes with --finetune-from and a model folder")
        variables = {"ORIGINAL": "", "FINETUNED_MODEL": finetuning.plan(options) if options.finetune_from else ""}
        test = Path(options.work, "data", f"test.{options.target}")
    return variables | {
        "CORPORA": corpora.prepare_flags(options),
        "HAS_TEST": bool(options.test) or ("prepare" not in options.stages and test.is_file()),
        "ENCODING": options.encoding,
        "VOCAB_SIZE": options.vocab_size,
        "SETTING": options.setting,
    }


def _fits_fp16(options: RecipeOptions) -> bool:
    if not (options.teacher and Path(options.teacher, "config.json").is_file()):
        return True
    return read_field(Path(options.teacher), "model").get("fits_fp16") is not False  # format 1 does not say


def _choose_task(options: RecipeOptions) -> str:
    """Sets the task and its languages, and returns the default name of the work folder."""
    if options.recipe == "own_corpus":
        if not (options.source and options.target and options.train and options.valid):
            raise InputError("give --source, --target, --train and --valid; see --help")
        return f"{Path(options.train[0]).name}-{options.source}-{options.target}"
    options.task, pair, default_work = {
        "wmt14_en_de": ("wmt14", "en-de", f"wmt14-en-de-{options.setting}-{options.size}"),
        "wmt14_en_fr": ("wmt14", "en-fr", f"wmt14-en-fr-{options.size}"),
        "wmt17": ("wmt17", options.pair, f"wmt17-{options.pair}-{options.size}"),
        "multi30k": ("multi30k", "en-de", "multi30k"),
    }[options.recipe]
    options.source, options.target = pair.split("-")
    if options.recipe == "wmt14_en_de" and options.setting == "paper":
        options.task, options.tokenized = "wmt14-paper", True
    if not Path(options.archives).is_file():
        raise InputError(f"--archives: there is no file {options.archives}")
    return default_work


def _check_work(options: RecipeOptions) -> None:
    work, cure = Path(options.work), "choose another --work"
    if (work / ".prepare.done").exists() or (work / ".distil.done").exists():
        raise InputError(
            f"{work} was written by release 0.1, and is left as it is; {cure}. "
            "A run goes on there if you first copy its RUN/checkpoints"
        )
    if options.recipe != "student" and any(work.glob("text/.distil.*.stamp")):
        raise InputError(f"{work} holds students, whose data this recipe would replace; {cure}")
    holds_parsers = (work / "text/.prepare.train.words.stamp").exists()
    if holds_parsers and options.recipe != "parsing":
        raise InputError(f"{work} holds parsers, whose data this recipe would replace; {cure}")
    if options.recipe == "parsing" and not holds_parsers and any(work.glob(".*.stamp")):
        raise InputError(f"{work} holds another recipe's data, which a parser's would replace; {cure}")
    other_kind = ".prepare.data.stamp" if options.trains_a_folder else "text/.prepare.train.source.stamp"
    if options.recipe != "student" and (work / other_kind).exists():
        raise InputError(f"{work} holds another kind of run, whose report this one would replace; {cure}")
    if options.recipe == "student" and any(work.glob("original/*.speed.json")):
        raise InputError(f"{work} holds a fine-tuned model, whose text a student's would replace; {cure}")
    if options.recipe == "student" and any(work.glob(".*.stamp")) and not (work / "teacher").is_dir():
        raise InputError(f"{work} holds another recipe's data, which a student's would replace; {cure}")


def _as_text(value: object) -> str:
    return "\n".join(value) if isinstance(value, list) else str(value or "")
