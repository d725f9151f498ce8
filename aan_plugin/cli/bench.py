"""Measure decoding speed and memory side by side with fairseq and CTranslate2, or with --training, training speed.

Without MODEL it uses seeded random base-size models, whose output is as long as the padded source.
With a Hugging Face name or folder, or a MODEL from aan import, it translates the lines of -i FILE with our engine,
CTranslate2, ONNX Runtime, OpenVINO and transformers; --scoring gives their scoring errors instead. Such a MODEL and
its student are compared in our engine alone.
With --serving MODEL -i FILE, it measures aan serve against aan translate.
"""

import argparse
import json
import shlex
from collections.abc import Iterable
from itertools import chain, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from aan_plugin.cli import options
from aan_plugin.engine.search import MAX_BEAM
from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.formats.folder import SHORTLIST, ModelFolder
from aan_plugin.inference.settings import SHORTLIST_SIZE
from aan_plugin.text.bleu import make_bleu
from aan_plugin.text.lines import read_lines
from aan_plugin.workers import available_cores
from aan_plugin.workflow.bench import catalogue
from aan_plugin.workflow.bench.catalogue import BenchCase, Contender
from aan_plugin.workflow.bench.contract import Setup
from aan_plugin.workflow.bench.original import is_original, original_of

if TYPE_CHECKING:
    from aan_plugin.workflow.bench.subject import Subject

_SERVED_SENTENCES = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, options.positive
    text = "model folders: an AAN model, a Transformer, or one of each; or one imported or Hugging Face model"
    add("models", nargs="*", metavar="MODEL", help=text)
    text = "more model folders to run in our engine, such as students; rows are then set against MODEL's"
    add("--beside", nargs="+", default=[], metavar="FOLDER", help=text)
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--threads", type=count, default=available_cores(), metavar="N", help="CPU threads (default: all cores)")
    options.add_precision(parser)
    add("--size", choices=("base", "tiny"), default="base", help="of the random models (default: base)")
    text = f"the input's first N (default: all; --serving takes {_SERVED_SENTENCES}, and repeats a short input)"
    add("--sentences", type=count, metavar="N", help=text)
    add("--json", metavar="FILE", help="also write every measurement here")
    add = parser.add_argument_group("decoding").add_argument
    add("-i", "--input", metavar="FILE", help="source text; random models take only its sentence lengths")
    add("--reference", metavar="FILE", help="its translation, for BLEU on the sentences that are used")
    add("--tokenize", metavar="NAME", help="sacreBLEU's tokeniser for that BLEU (default: by the target language)")
    add("--spm", metavar="FILE", help="with random models, count lengths in these pieces and not in words")
    text = f"of {', '.join(catalogue.ON_IDS)}; for an imported model, of {', '.join(catalogue.ON_TEXT)}"
    text += ", each of which may have beams of its own, as in engine:1,4"
    add("--systems", nargs="+", type=_system, metavar="NAME", help=text)
    add("--batch-size", nargs="+", type=count, metavar="N", help="default: 1 and 32, or 1 and 128 on a GPU")
    add("--beam", type=count, default=4, metavar="N", help="default: 4")
    add("--beams", nargs="+", type=count, metavar="N", help="several, in place of --beam")
    add("--sweep", nargs="+", choices=("batch", "beam", "length"), default=[], help="at the first --batch-size")
    add("--batches", type=count, default=4, metavar="N", help="in each run, twice as many at batch 1 (default: 4)")
    add("--repeats", type=count, metavar="N", help="timed runs of each system (default: 3, or 1 if imported)")
    add("--shortlist-size", type=count, default=SHORTLIST_SIZE, metavar="N", help=f"default: {SHORTLIST_SIZE}")
    add("--plot", metavar="FILE", help="a .png or .svg of the sweeps, or of an imported model's BLEU against speed")
    imported = parser.add_argument_group("an imported model")
    add = imported.add_argument
    add("-s", "--source", metavar="LANG", help="its source language (default: the model's)")
    add("-t", "--target", metavar="LANG", help="its target language (default: the model's)")
    add("--original", metavar="SOURCE", help="the Hugging Face name or folder behind MODEL (default: its origin)")
    options.add_calibrate(imported)
    text = "about how many lines transformers gets, as it is slow (default: 128)"
    add("--transformers-lines", type=count, default=128, metavar="N", help=text)
    add("--scoring", action="store_true", help="compare the log-probabilities of --reference with transformers' fp32")
    add = parser.add_argument_group("training").add_argument
    add("--training", action="store_true", help="compare stock fairseq-train with our flags instead")
    add("--max-tokens", type=count, metavar="N", help="in a batch (default: 2048, or 16384 on a GPU)")
    add("--updates", type=count, metavar="N", help="default: 12, or 200 on a GPU")
    add("--compile", action="store_true", help="add --aan-compile to our flags")
    add = parser.add_argument_group("serving").add_argument
    add("--serving", action="store_true", help="compare aan serve with aan translate instead, on one MODEL")
    add("--clients", type=count, default=32, metavar="N", help="each sends one sentence at a time (default: 32)")
    add("--requests", type=count, metavar="N", help="then send N more, and report the server's memory")
    add("--flags", type=shlex.split, default=[], help="more flags for both commands, as in --flags='--no-carry'")


def _system(text: str) -> tuple[str, list[int]]:
    name, colon, beams = text.partition(":")
    if name not in (known := catalogue.ON_IDS | catalogue.ON_TEXT):
        raise argparse.ArgumentTypeError(f"invalid choice: {name!r} (choose from {', '.join(known)})")
    if name in catalogue.ON_TEXT and catalogue.ON_TEXT[name].keywords.get("sampling"):
        if colon and beams != "1":
            raise argparse.ArgumentTypeError(f"{name} samples, so its beam is 1")
        return name, [1]
    return name, list(map(options.positive, beams.split(","))) if colon else []


def run(args: argparse.Namespace) -> None:
    named = args.systems or []
    args.systems = [name for name, _ in named] or None
    args.own_beams = {name: beams for name, beams in named if beams}
    opened = [ModelFolder.open(model) for model in args.models if args.serving or not is_original(model)]
    has_original = args.original or len(opened) < len(args.models) or any(folder.origin for folder in opened)
    folders = {_is_plain_transformer(folder): folder for folder in opened}
    is_pair = len(folders) == len(args.models) == 2  # such as an imported model and its student
    is_imported = bool(has_original and args.models) and not (args.serving or args.training or is_pair)
    _check(args, folders, is_imported)
    args.repeats = args.repeats or (1 if is_imported else 3)
    from aan_plugin.engine.choosing import parse_device
    from aan_plugin.workflow.bench import report
    from aan_plugin.workflow.bench.machine import describe_machine

    device, machine = parse_device(args.device), describe_machine()
    if args.serving:
        rows = _serve(args, *folders.values())
    elif args.training:
        from aan_plugin.workflow.bench import training

        tokens, updates = (2048, 12) if device.type == "cpu" else (16384, 200)
        sizes = args.size, args.max_tokens or tokens, args.updates or updates
        rows = training.measure(device, args.precision, args.threads, *sizes, args.compile)
        print(report.table(rows))
    else:
        with TemporaryDirectory() as scratch:
            setup = Setup(str(device), args.precision, args.threads, args.shortlist_size, Path(scratch))
            rows = _compare(args, folders, is_imported, setup)
        print(report.table(rows) if args.scoring else report.decoding_tables(rows))
    print("; ".join(f"{name}: {value}" for name, value in machine.items()))
    if args.json:
        with atomic_file(args.json, "w") as file:
            json.dump({"machine": machine, "options": vars(args), "rows": rows}, file, indent=1)
    if args.plot:
        plot = report.plot_sweeps if args.sweep else report.plot_quality
        plot(rows, Path(args.plot))


def _is_plain_transformer(folder: ModelFolder) -> bool:
    """Any other is a student."""
    return folder.spec.mixer == "attention" and not folder.spec.is_pruned


def _check(args: argparse.Namespace, folders: dict[bool, ModelFolder], is_imported: bool) -> None:
    faults = {
        "a MODEL needs its source text: pass -i FILE": args.models and not args.input and not args.training,
        "--reference needs a MODEL: random models have no BLEU": args.reference and not args.models,
        "--beside needs a MODEL, and takes no --scoring, --serving or --training": args.beside
        and (not args.models or args.scoring or args.serving or args.training),
        "--tokenize needs --reference": args.tokenize and not args.reference,
        "--plot needs --sweep, or an imported model and --reference": args.plot
        and not (args.sweep or (is_imported and args.reference)),
        "--beams takes no --sweep, --serving or --training": args.beams
        and (args.sweep or args.serving or args.training),
        f"a beam is at most {MAX_BEAM}": is_imported
        and max(chain(args.beams or [args.beam], *args.own_beams.values())) > MAX_BEAM,
        "a system with beams of its own needs an imported model, and takes no --sweep or --scoring": args.own_beams
        and (not is_imported or args.sweep or args.scoring),
        "name a system once, with all its beams": any(args.systems.count(name) > 1 for name in args.own_beams),
        "--calibrate goes with a Hugging Face model; a folder has its selector from aan import": args.calibrate
        and not (is_imported and is_original(args.models[0])),
        "--plot must end in .png or .svg": args.plot and not args.plot.endswith((".png", ".svg")),
        "--training takes no MODEL or --sweep": args.training and (args.models or args.sweep),
        "--serving needs one MODEL": args.serving and len(args.models) != 1,
        "--serving takes no --training, --sweep, --systems or --reference": args.serving
        and (args.training or args.sweep or args.systems or args.reference),
        "--serving takes one --batch-size": args.serving and len(args.batch_size or []) > 1,
        "--requests and --flags need --serving": not args.serving and (args.requests or args.flags),
        "--compile needs --training": args.compile and not args.training,
        "--updates must be at least 4": args.updates and args.updates < 4,
        "--max-tokens must be at least 128": args.max_tokens and args.max_tokens < 128,
    }
    faults |= _faults_with_imported(args) if is_imported else _faults_without_imported(args, folders)
    for path in filter(None, (args.json, args.plot)):  # not after an hour's run
        faults[f"the folder of {path} does not exist"] = not Path(path).parent.is_dir()
    if found := [message for message, wrong in faults.items() if wrong]:
        raise InputError("; ".join(found))


def _faults_with_imported(args: argparse.Namespace) -> dict[str, Any]:
    others = [name for name in args.systems or [] if name not in catalogue.ON_TEXT]
    return {
        "an imported model must be the only MODEL, or stand beside its student": len(args.models) > 1,
        f"for an imported model, --systems takes {', '.join(catalogue.ON_TEXT)}": others,
        "an imported model takes --sweep length only beside its student": "length" in args.sweep,
        "--original goes with a folder from aan import": args.original and is_original(args.models[0]),
        "--scoring takes no onnxruntime or openvino": args.scoring
        and {"onnxruntime", "openvino"} & {*(args.systems or [])},
        "--scoring needs --reference": args.scoring and not args.reference,
        "--scoring takes no --sweep, --beams or --plot": args.scoring and (args.sweep or args.beams or args.plot),
    }


def _faults_without_imported(args: argparse.Namespace, folders: dict[bool, ModelFolder]) -> dict[str, Any]:
    faults = {
        "give at most one AAN model and one Transformer": len(folders) < len(args.models) and not args.training,
        "--scoring, --original, -s and -t are for comparing an imported model with its original": args.scoring
        or (args.original or args.source or args.target),
    }
    for name in args.systems or []:
        if name in catalogue.ON_IDS:
            faults[
                f"--systems {name} needs another MODEL, one that was not imported, or one with a shortlist"
            ] = not _possible(name, folders)
        else:
            faults[f"--systems {name} needs an imported model"] = True
    return faults


def _possible(name: str, folders: dict[bool, ModelFolder]) -> bool:
    contender = catalogue.ON_IDS[name]
    folder = folders.get(contender.is_transformer)
    if folder is not None and folder.origin and contender.system != "engine":
        return False  # fairseq cannot build an imported model
    return not folders or (folder is not None and ("shortlist" not in contender.keywords or SHORTLIST in folder.files))


def _serve(args: argparse.Namespace, folder: ModelFolder) -> list[dict[str, Any]]:
    from aan_plugin.workflow.bench import serving

    lines = list(islice(cycle(filter(None, read_lines(args.input))), args.sentences or _SERVED_SENTENCES))
    if not lines:
        raise InputError(f"{args.input} has no text")
    flags = [f"--{name}={getattr(args, name)}" for name in ("device", "threads", "precision", "beam")]
    flags += [f"--batch-size={size}" for size in args.batch_size or []]
    figures = serving.measure(folder, lines, [*flags, *args.flags], args.clients, args.requests or 0)
    print(serving.table(figures))
    return [figures]


def _compare(
    args: argparse.Namespace, folders: dict[bool, ModelFolder], is_imported: bool, setup: Setup
) -> list[dict[str, Any]]:
    from aan_plugin.workflow.bench import beside, decoding, report, scoring
    from aan_plugin.workflow.bench.corpus import BenchText, read_text

    lines, references = read_text(args.input, args.reference, args.sentences) if args.input else ([], None)
    contenders = _contenders(args, folders, is_imported)
    if is_imported:
        subjects = {True: _imported_subject(args, folders, contenders.values(), setup.scratch)}
    else:
        subjects = _own_subjects(folders, args.size)
    texts = {is_transformer: BenchText(subject, lines, args.spm) for is_transformer, subject in subjects.items()}
    if args.scoring and references:
        return scoring.measure(contenders, subjects[True], setup, lines, references)
    row_texts = {name: texts[contender.is_transformer] for name, contender in contenders.items()}
    for name, (contender, subject) in beside.more_rows(args.beside, contenders, next(iter(subjects.values()))).items():
        contenders[name], row_texts[name] = contender, BenchText(subject, lines)
    usual_beams = [case.beam for case in _cases(args, setup)]
    beams = {name: args.own_beams.get(name.partition(" ")[0], usual_beams) for name in contenders}
    target_lang = next(iter(subjects.values())).langs[1]
    plan = decoding.BenchPlan(
        contenders=contenders,
        texts=row_texts,
        beams=beams,
        cases=_cases(args, setup, sorted(set(chain(*beams.values()))) if args.own_beams else None),
        setup=setup,
        references=references,
        bleu=make_bleu(target_lang, references, args.tokenize) if references else None,
        batches=args.batches,
        slow_lines=args.transformers_lines,
        repeats=args.repeats,
    )
    rows = decoding.measure(plan)
    report.add_ratios(rows)
    if args.beside:
        beside.compare(rows, references, target_lang)
    return rows


def _contenders(args: argparse.Namespace, folders: dict[bool, ModelFolder], is_imported: bool) -> dict[str, Contender]:
    from aan_plugin.workflow.bench import scoring, systems

    possible = {name: contender for name, contender in catalogue.ON_IDS.items() if _possible(name, folders)}
    chosen = systems.choose(catalogue.ON_TEXT if is_imported else possible, args.systems)
    if not args.scoring:
        return chosen
    scorers = [name for name in chosen if args.systems or name in catalogue.SCORERS]
    return systems.choose(catalogue.ON_TEXT, [*scorers, scoring.STANDARD])


def _own_subjects(folders: dict[bool, ModelFolder], size: str) -> dict[bool, "Subject"]:
    from aan_plugin.workflow.bench.subject import Subject

    if not folders:
        return {is_transformer: Subject(None, is_transformer, size) for is_transformer in (True, False)}
    langs = (folders.get(False) or folders[True]).langs  # a student has one of its teacher's directions
    return {is_transformer: Subject(folder, is_transformer, langs=langs) for is_transformer, folder in folders.items()}


def _imported_subject(
    args: argparse.Namespace, folders: dict[bool, ModelFolder], contenders: Iterable[Contender], scratch: Path
) -> "Subject":
    from aan_plugin.workflow.bench.subject import Subject

    if folders:
        (folder,), named = folders.values(), args.original
    else:
        from aan_plugin.conversion.importing.importer import import_model

        named = args.models[0]
        import_model(named, str(scratch / "model"), (args.source, args.target), calibrate=args.calibrate)
        folder = ModelFolder.open(scratch / "model")
    has_peers = any(contender.system != "engine" for contender in contenders)
    if has_peers and not _is_plain_transformer(folder):
        raise InputError(
            f"{folder.path} is a student, which the peers cannot run; name its teacher's folder beside it, "
            "or only the engine's --systems"
        )
    original = original_of(folder, named) if has_peers else None
    return Subject(folder, langs=folder.directions.choose(args.source, args.target), on_text=True, original=original)


def _cases(args: argparse.Namespace, setup: Setup, beams: list[int] | None = None) -> list[BenchCase]:
    device_type = setup.device.partition(":")[0]
    beams = beams or args.beams or [args.beam]
    sizes = args.batch_size or [1, 32 if device_type == "cpu" else 128]
    sweeps = {
        "batch": [BenchCase("batch", size, args.beam) for size in catalogue.BATCHES[device_type]],
        "beam": [BenchCase("beam", sizes[0], beam) for beam in catalogue.BEAMS],
        "length": [BenchCase("length", sizes[0], args.beam, length) for length in catalogue.LENGTHS],
    }
    swept = [case for sweep in args.sweep for case in sweeps[sweep]]
    return list(dict.fromkeys(swept or [BenchCase("main", n, beam) for n in sizes for beam in beams]))
