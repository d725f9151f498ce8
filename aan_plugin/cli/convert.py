"""Turn a trained Transformer into a starting point for fairseq-train --finetune-from-model.

Without --keep, every weight is kept but decoder self-attention. Prints the flags to pass on to fairseq-train.
"""

import argparse
import os
import shlex
from pathlib import Path
from typing import Any

from aan_plugin.cli import options
from aan_plugin.errors import InputError
from aan_plugin.files import refuse_overwriting
from aan_plugin.mixers import STOCK, mixer_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="MODEL", help="the Transformer: a fairseq checkpoint, or a model folder")
    add("-o", "--output", required=True, metavar="FILE", help="the checkpoint to write")
    options.add_overwrite(parser)
    add("--aan-mixer", choices=[*mixer_names(), STOCK], default="average", help="default: average, the paper's")
    add(
        "--keep",
        type=_share,
        default=1.0,
        metavar="SHARE",
        help="prune a model folder to this share of its layers' work",
    )
    add("--aan-ffn", action="store_true", default=None, help="give the mixer the paper's feed-forward network")
    add("--no-aan-gate", action="store_false", default=None, dest="aan_gate", help="leave the gates out")
    add("--decoder-layers", type=options.positive, metavar="N", help="keep only N decoder layers, evenly spaced")
    add("--fit", metavar="DATA", help="fit each mixer to the attention that it replaces, on fairseq-train's data")
    add("-s", "--source-lang", metavar="SRC", help="the direction of a multilingual model folder (default: its own)")
    add("-t", "--target-lang", metavar="TGT", help="likewise")
    options.add_trust(parser)


def _share(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most 1, not {text}")
    return float(text)


def run(args: argparse.Namespace) -> None:
    import torch

    from aan_plugin.conversion.students.replacing import JOB_KEY, check_same_job
    from aan_plugin.formats.checkpoints import save_checkpoint
    from aan_plugin.formats.replacing import job_digest, relative_place

    mixer = {name: getattr(args, name) for name in ("aan_mixer", "aan_ffn", "aan_gate")}
    is_folder = os.path.isdir(args.checkpoint)
    refuse_overwriting(args.output, list(Path(args.checkpoint).iterdir()) if is_folder else [args.checkpoint])
    teacher = relative_place(args.checkpoint, args.output)
    pruning = [args.keep] if args.keep < 1 else []
    job = job_digest("convert", teacher, mixer, args.decoder_layers, args.source_lang, args.target_lang, *pruning)
    if not args.overwrite:
        check_same_job(args.output, job)
    convert = _convert_folder if is_folder else _convert_checkpoint
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        converted, flags = convert(args, mixer)
    save_checkpoint({**converted, JOB_KEY: job}, args.output)
    print(shlex.join(flags))


def _convert_checkpoint(args: argparse.Namespace, mixer: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    from aan_plugin.formats.checkpoints import load_checkpoint, verify_checkpoint

    if args.source_lang or args.target_lang:
        raise InputError("-s and -t are for a model folder; a checkpoint keeps its own languages")
    if args.keep < 1 or args.aan_mixer == STOCK:
        raise InputError(f"--keep and --aan-mixer {STOCK} take a model folder; `aan export` makes one of a checkpoint")
    verify_checkpoint(args.checkpoint)
    state = load_checkpoint(args.checkpoint, args.trust_pickle)

    from aan_plugin.conversion.students.checkpoints import convert

    return convert(state, args.checkpoint, mixer, args.decoder_layers, args.fit)


def _convert_folder(args: argparse.Namespace, mixer: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    from aan_plugin.conversion.students.folders import convert

    return convert(
        args.checkpoint, (args.source_lang, args.target_lang), mixer, args.decoder_layers, args.fit, args.keep
    )
