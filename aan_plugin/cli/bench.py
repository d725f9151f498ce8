"""Measure decoding speed and memory side by side with fairseq and CTranslate2, or with --training, training speed.

Without MODEL it uses seeded random base-size models, whose output is as long as the padded source.
With --serving MODEL -i FILE, it measures aan serve against aan translate.
"""

import argparse
import json
import shlex
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from aan_plugin.bench import catalogue, report
from aan_plugin.cli import options
from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.storage.folder import SHORTLIST, ModelFolder
from aan_plugin.text.bleu import make_bleu
from aan_plugin.text.lines import read_lines
from aan_plugin.translating.settings import SHORTLIST_SIZE
from aan_plugin.workers import available_cores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, options.positive
    add("models", nargs="*", metavar="MODEL", help="model folders: an AAN model, a Transformer, or one of each")
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--threads", type=count, default=available_cores(), metavar="N", help="CPU threads (default: all cores)")
    options.add_precision(parser)
    add("--size", choices=("base", "tiny"), default="base", help="of the random models (default: base)")
    add("--json", metavar="FILE", help="also write every measurement here")
    add = parser.add_argument_group("decoding").add_argument
    add("-i", "--input", metavar="FILE", help="source text; random models take only its sentence lengths")
    add("--reference", metavar="FILE", help="its translation, for BLEU on the sentences that are used")
    add("--tokenize", metavar="NAME", help="sacreBLEU's tokeniser for that BLEU (default: by the target language)")
    add("--spm", metavar="FILE", help="with random models, count lengths in these pieces and not in words")
    add("--systems", nargs="+", choices=catalogue.SYSTEMS, metavar="NAME", help=f"of {', '.join(catalogue.SYSTEMS)}")
    add("--batch-size", nargs="+", type=count, metavar="N", help="default: 1 and 32, or 1 and 128 on a GPU")
    add("--beam", type=count, default=4, metavar="N", help="default: 4")
    add("--sweep", nargs="+", choices=("batch", "beam", "length"), default=[], help="at the first --batch-size")
    add("--batches", type=count, default=4, metavar="N", help="in each run, twice as many at batch 1 (default: 4)")
    add("--repeats", type=count, default=3, metavar="N", help="timed runs of each system (default: 3)")
    add("--shortlist-size", type=count, default=SHORTLIST_SIZE, metavar="N", help=f"default: {SHORTLIST_SIZE}")
    add("--plot", metavar="FILE", help="draw the sweeps in this .png or .svg")
    add = parser.add_argument_group("training").add_argument
    add("--training", action="store_true", help="compare stock fairseq-train with our flags instead")
    add("--max-tokens", type=count, metavar="N", help="in a batch (default: 2048, or 16384 on a GPU)")
    add("--updates", type=count, metavar="N", help="default: 12, or 200 on a GPU")
    add = parser.add_argument_group("serving").add_argument
    add("--serving", action="store_true", help="compare aan serve with aan translate instead, on one MODEL")
    add("--clients", type=count, default=32, metavar="N", help="each sends one sentence at a time (default: 32)")
    add("--sentences", type=count, default=2000, metavar="N", help="of the input, repeated if short (default: 2000)")
    add("--requests", type=count, metavar="N", help="then send N more, and report the server's memory")
    add("--flags", type=shlex.split, default=[], help="more flags for both commands, as in --flags='--no-carry'")


def run(args: argparse.Namespace) -> None:
    folders = _check(args)
    from aan_plugin.bench.machine import describe_machine
    from aan_plugin.engine.kernels import parse_device

    device, machine = parse_device(args.device), describe_machine()
    if args.serving:
        rows = _serve(args, *folders.values())
    elif args.training:
        from aan_plugin.bench import training

        tokens, updates = (2048, 12) if device.type == "cpu" else (16384, 200)
        sizes = args.size, args.max_tokens or tokens, args.updates or updates
        rows = training.measure(device, args.precision, args.threads, *sizes)
        print(report.table(rows))
    else:
        rows = _decode(args, folders, device)
        report.add_ratios(rows)
        print(report.decoding_tables(rows))
    print("; ".join(f"{name}: {value}" for name, value in machine.items()))
    if args.json:
        with atomic_file(args.json, "w") as file:
            json.dump({"machine": machine, "options": vars(args), "rows": rows}, file, indent=1)
    if args.plot:
        report.plot_sweeps(rows, Path(args.plot))


def _check(args: argparse.Namespace) -> dict[bool, ModelFolder]:
    """Returns the model folders, by whether each is the Transformer."""
    folders = {folder.spec.mixer == "attention": folder for folder in map(ModelFolder.open, args.models)}
    faults = {
        "give at most one AAN model and one Transformer": len(folders) < len(args.models),
        "a MODEL needs its source text: pass -i FILE": folders and not args.input and not args.training,
        "--reference needs a MODEL: random models have no BLEU": args.reference and not folders,
        "--tokenize needs --reference": args.tokenize and not args.reference,
        "--plot needs --sweep": args.plot and not args.sweep,
        "--plot must end in .png or .svg": args.plot and not args.plot.endswith((".png", ".svg")),
        "--training takes no MODEL or --sweep": args.training and (folders or args.sweep),
        "--serving needs one MODEL": args.serving and len(args.models) != 1,
        "--serving takes no --training, --sweep, --systems or --reference": args.serving
        and (args.training or args.sweep or args.systems or args.reference),
        "--serving takes one --batch-size": args.serving and len(args.batch_size or []) > 1,
        "--requests and --flags need --serving": not args.serving and (args.requests or args.flags),
        "--updates must be at least 4": args.updates and args.updates < 4,
        "--max-tokens must be at least 128": args.max_tokens and args.max_tokens < 128,
    }
    for name in args.systems or []:
        faults[f"--systems {name} needs another MODEL, or one with a shortlist"] = not _possible(name, folders)
    if found := [message for message, wrong in faults.items() if wrong]:
        raise InputError("; ".join(found))
    return folders


def _possible(name: str, folders: dict[bool, ModelFolder]) -> bool:
    folder = folders.get(catalogue.SYSTEMS[name].is_transformer)
    return not folders or (folder is not None and ("shortlist" not in name or SHORTLIST in folder.files))


def _serve(args: argparse.Namespace, folder: ModelFolder) -> list[dict[str, Any]]:
    from aan_plugin.bench import serving

    lines = list(islice(cycle(filter(None, read_lines(args.input))), args.sentences))
    if not lines:
        raise InputError(f"{args.input} has no text")
    flags = [f"--{name}={getattr(args, name)}" for name in ("device", "threads", "precision", "beam")]
    flags += [f"--batch-size={size}" for size in args.batch_size or []]
    figures = serving.measure(folder, lines, [*flags, *args.flags], args.clients, args.requests or 0)
    print(serving.table(figures))
    return [figures]


def _decode(args: argparse.Namespace, folders: dict[bool, ModelFolder], device: Any) -> list[dict[str, Any]]:
    from aan_plugin.bench.decoding import Case, Plan, measure
    from aan_plugin.bench.subjects import Subject, Text, read_text
    from aan_plugin.bench.systems import Setup

    subjects = {side: Subject(side, str(folder.path)) for side, folder in folders.items()}
    subjects = subjects or {side: Subject(side, None, args.size) for side in (True, False)}
    lines, references = read_text(args.input, args.reference) if args.input else (None, None)
    sizes = args.batch_size or [1, 32 if device.type == "cpu" else 128]
    sweeps = {
        "batch": [Case("batch", size, args.beam) for size in catalogue.BATCHES[device.type]],
        "beam": [Case("beam", sizes[0], beam) for beam in catalogue.BEAMS],
        "length": [Case("length", sizes[0], args.beam, length) for length in catalogue.LENGTHS],
    }
    plan = Plan(
        subjects=subjects,
        texts={side: Text(subject, lines, args.spm) for side, subject in subjects.items()},
        references=references,
        bleu=make_bleu(next(iter(folders.values())).langs[1], references, args.tokenize) if references else None,
        systems=[name for name in catalogue.SYSTEMS if name in (args.systems or [name]) and _possible(name, folders)],
        cases=[case for sweep in args.sweep for case in sweeps[sweep]] or [Case("main", n, args.beam) for n in sizes],
        setup=Setup(str(device), args.precision, args.threads, args.shortlist_size),
        batches=args.batches,
        repeats=args.repeats,
    )
    return measure(plan)
