"""The train stage: completes the script's fairseq-train command, and runs it unless the run is finished."""

import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import cast

from aan_plugin.workflow.recipes import finetuning, hardware
from aan_plugin.workflow.recipes.commands import CommandError, announce, say
from aan_plugin.workflow.recipes.continuation import RunFolder
from aan_plugin.workflow.recipes.dependencies import inputs_of
from aan_plugin.workflow.recipes.flags import value_of, without
from aan_plugin.workflow.recipes.options import RecipeOptions
from aan_plugin.workflow.recipes.stamps import Stamp, describe_inputs

# The script's flags that may change from one start to the next. The others decide what is learnt.
_INCIDENTAL = (
    *("--user-dir", "--max-tokens", "--update-freq", "--max-update", "--aan-encoder-cache"),
    *("--save-dir", "--save-interval-updates", "--keep-interval-updates"),
)
_NEVER = "1000000"  # epochs


def train_stage(options: RecipeOptions, script_command: list[str]) -> None:
    _, data, *flags = script_command
    run = RunFolder(options, Path(value_of(flags, "--save-dir")).parent)
    command = _complete(options, script_command, run.path)
    if options.dry_run:
        announce(options, command)
        return
    is_first_node = options.node_rank == 0
    if not is_first_node and not run.has_checkpoints():  # node 0 may still be making the inputs
        run.checkpoints.mkdir(parents=True, exist_ok=True)
        _train(options, command, run.path)
        return

    inputs = inputs_of(script_command) + ([Path(options.finetune_from)] if options.finetune_from else [])
    settings = describe_inputs(inputs) + without(flags, *_INCIDENTAL)
    settings += [*options.extra, f"{options.tokens} tokens per update"]

    def train_unless_finished() -> None:
        if reason := run.prepare_to_resume(settings):
            say(f"{run.path} needs no more training: {reason}")
        else:
            _train(options, command, run.path)

    stamp = Stamp("train", [run.checkpoints], [*settings, f"{options.updates} updates"], inputs=[])
    if not is_first_node:  # node 0 alone keeps the stamps
        if stamp.is_done() and run.has_last_checkpoint():
            say(f"== train {run.checkpoints}: already done")
        else:
            train_unless_finished()
        return
    finetuning.check_fairseqs_flag(options, Path(data))
    if not run.has_last_checkpoint():
        stamp.clear()
    stamp.run_unless_done(train_unless_finished, guards_itself=True)
    run.describe(seed=value_of(command, "--seed"))


def _complete(options: RecipeOptions, command: list[str], run: Path) -> list[str]:
    saving = ["--no-epoch-checkpoints", "--save-interval", _NEVER]
    log_interval = min(100, (options.updates + 19) // 20)
    logging = ["--log-format", "json", "--log-interval", str(log_interval)]
    added = [*hardware.training_flags(options), *saving, *_validation(options), *logging, *options.extra]
    if board := value_of(options.extra, "--tensorboard-logdir"):  # runs that shared one would be drawn as one curve
        added += ["--tensorboard-logdir", f"{board}/{run.name}"]
    return [*hardware.launcher(options), *command, *added]


def _validation(options: RecipeOptions) -> list[str]:
    """Its BLEU is of a greedy search, which is cheap enough for a curve. A folder's student or a parser has none."""
    flags = ["--validate-interval-updates", str(options.save_every), "--validate-interval", _NEVER]
    flags += ["--max-tokens-valid", "4096"]
    if options.trains_a_folder or options.recipe == "parsing":
        return flags
    flags += ["--eval-bleu", "--eval-bleu-args", '{"beam":1,"max_len_a":2,"max_len_b":10}']
    if re.match(r"(zh|ja)([-_]|$)", options.target):
        return [*flags, "--eval-tokenized-bleu"]  # of pieces, since fairseq can only cut words at spaces
    if not options.tokenized:
        return [*flags, "--eval-bleu-remove-bpe", "sentencepiece"]
    language = json.dumps({"target_lang": options.target}, separators=(",", ":"))
    moses = ["--eval-bleu-detok", "moses", "--eval-bleu-detok-args", language]
    return [*flags, "--eval-bleu-remove-bpe", "subword_nmt", *moses]


def _train(options: RecipeOptions, command: list[str], run: Path) -> None:
    from aan_plugin.workflow.recipes.progress import StatusDisplay, follow  # a dry run needs no installed package

    announce(options, command)
    is_first_node = options.node_rank == 0
    log = run / ("train.log" if is_first_node else f"node{options.node_rank}.log")
    held_back = io.StringIO()  # fairseq logs no progress on the other nodes, so only a failure is worth showing
    display = StatusDisplay(sys.stderr if is_first_node else held_back)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        interrupted = follow(cast(io.BufferedIOBase, process.stdout), log, options.updates, display)
    if interrupted:
        raise CommandError(-signal.SIGINT)
    if process.returncode:
        sys.stderr.write(held_back.getvalue())
        message = f"training failed with status {process.returncode}; all its output is in {log}"
        raise CommandError(process.returncode, message)
