"""Turn a trained Transformer into a starting point for fairseq-train --finetune-from-model.

Without --keep, every weight is kept but decoder self-attention. Prints the flags to pass on to fairseq-train.
For --keep, --aan-rank or --aan-mixer attention, a checkpoint is first exported as the model folder FILE.teacher.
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
    add("checkpoint", metavar="MODEL", help="a fairseq checkpoint, or a model folder")
    add("-o", "--output", required=True, metavar="FILE", help="the checkpoint to write")
    options.add_overwrite(parser)
    add("--aan-mixer", choices=[*mixer_names(), STOCK], help="default: average, the paper's; or an AAN model's own")
    add("--keep", type=options.share, default=1.0, metavar="SHARE", help="prune the layers to this share of their work")
    add("--rounds", type=options.positive, default=1, metavar="N", help="prune in N steps (default: 1)")
    add("--aan-rank", type=options.positive, metavar="N", help="give the layers' matrices adapters of this rank")
    add("--aan-ffn", action="store_true", default=None, help="give the mixer the paper's feed-forward network")
    add("--no-aan-gate", action="store_false", default=None, dest="aan_gate", help="leave the gates out")
    add("--decoder-layers", type=options.positive, metavar="N", help="keep only N decoder layers, evenly spaced")
    add("--fit", metavar="DATA", help="fit each mixer to the attention that it replaces, on fairseq-train's data")
    add("-s", "--source-lang", metavar="SRC", help="the direction of a multilingual model folder (default: its own)")
    add("-t", "--target-lang", metavar="TGT", help="likewise")
    options.add_trust(parser)


def run(args: argparse.Namespace) -> None:
    import torch

    from aan_plugin.conversion.students.replacing import JOB_KEY, check_same_job
    from aan_plugin.formats.checkpoints import save_checkpoint
    from aan_plugin.formats.replacing import job_digest, relative_place

    mixer = {name: getattr(args, name) for name in ("aan_mixer", "aan_ffn", "aan_gate")}
    is_folder = os.path.isdir(args.checkpoint)
    refuse_overwriting(args.output, list(Path(args.checkpoint).iterdir()) if is_folder else [args.checkpoint])
    teacher = relative_place(args.checkpoint, args.output)
    if args.keep < 1 and args.decoder_layers:
        raise InputError("--keep chooses the sublayers to remove by itself, so does not go with --decoder-layers")
    if args.rounds > 1 and args.keep == 1:
        raise InputError("--rounds needs --keep")
    named_mixer = mixer | {"aan_mixer": args.aan_mixer or "average"}
    facts = [named_mixer, args.decoder_layers, args.source_lang, args.target_lang]
    if args.keep < 1 or args.aan_rank:
        facts += [args.keep, args.rounds, args.aan_rank]
    job = job_digest("convert", teacher, *facts)
    if not args.overwrite:
        check_same_job(args.output, job)
    needs_folder = args.keep < 1 or args.aan_rank or args.aan_mixer == STOCK
    if needs_folder and not is_folder:
        args.checkpoint = _export(args)
    convert = _convert_folder if is_folder or needs_folder else _convert_checkpoint
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        converted, flags = convert(args, mixer)
    save_checkpoint({**converted, JOB_KEY: job}, args.output)
    print(shlex.join(flags))


def _export(args: argparse.Namespace) -> str:
    """fairseq's Transformer has neither adapters nor layers of several widths, so these take a model folder."""
    from aan_plugin.conversion.exporting.export import export

    if args.fit is None:
        raise InputError(f"name the data folder of {args.checkpoint} with --fit")
    folder, langs = f"{args.output}.teacher", (args.source_lang, args.target_lang)
    export(args.checkpoint, args.fit, folder, langs=langs, trust_pickle=args.trust_pickle, overwrite=args.overwrite)
    return folder


def _convert_checkpoint(args: argparse.Namespace, mixer: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    from aan_plugin.formats.checkpoints import load_checkpoint, verify_checkpoint

    if args.source_lang or args.target_lang:
        raise InputError("-s and -t are for a model folder; a checkpoint keeps its own languages")
    verify_checkpoint(args.checkpoint)
    state = load_checkpoint(args.checkpoint, args.trust_pickle)

    from aan_plugin.conversion.students.checkpoints import convert

    return convert(state, args.checkpoint, mixer, args.decoder_layers, args.fit)


def _convert_folder(args: argparse.Namespace, mixer: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    from aan_plugin.conversion.students.folders import Changes, convert

    changes = Changes(args.decoder_layers, args.keep, args.rounds, args.aan_rank)
    return convert(args.checkpoint, (args.source_lang, args.target_lang), mixer, changes, args.fit)
