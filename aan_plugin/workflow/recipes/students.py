"""Plans student.sh: checks the teacher and the work folder, and settles the defaults that depend on them."""

import shlex
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.commands import say
from aan_plugin.workflow.recipes.dependencies import sample_files
from aan_plugin.workflow.recipes.field import read_field
from aan_plugin.workflow.recipes.options import RecipeOptions
from aan_plugin.workflow.recipes.stamps import checksum, read_lines, recorded_inputs, stamp_file, write_lines

_FOLDER_DEFAULTS = {"updates": 2000, "tokens": 1024, "save_every": 100}
_RANK = 16
_PIECES_IN_A_SENTENCE = 50  # about, since the draw favours long ones
_ORIGIN_WORDS = "sentences of the text with checksum"
_CURE = "choose another --work"


def plan(options: RecipeOptions) -> dict[str, object]:
    """Returns the variables that only this script has."""
    if not options.teacher or not (options.text or options.data):
        raise InputError("give --teacher MODEL --text FILE, or --teacher CHECKPOINT --data DIR; see --help")
    if options.text and options.data:
        raise InputError("give --text or --data, not both")
    if options.keep and float(options.keep) == 1:
        options.keep = ""
    if options.keep and options.decoder_layers:
        raise InputError("--keep chooses the sublayers to remove by itself, so does not go with --decoder-layers")
    options.work = options.work or "work/student"
    if "generate" in options.stages:
        options.stages.append("export")  # what is decoded is the model folder
    variables = _plan_from_folder(options) if options.text else _plan_from_checkpoint(options)
    options.trains_a_folder = bool(options.text or options.keep or options.mixer == "attention")
    layers = f"-{options.decoder_layers}-layers" if options.decoder_layers else ""
    pruning = f"-keep{100 * float(options.keep):g}".replace(".", "_") if options.keep else ""
    options.systems = [options.mixer + layers + pruning]

    for split, prefixes in (("VALID", options.valid), ("TEST", options.test)):
        source = reference = ""
        if prefixes:
            source, reference = f"{prefixes[0]}.{options.source}", f"{prefixes[0]}.{options.target}"
        if source and not options.dry_run and not Path(source).is_file():
            raise InputError(f"--valid and --test name a prefix, but there is no {source}")
        variables[f"{split}_SOURCE"] = source
        variables[f"{split}_REFERENCE"] = reference if options.dry_run or Path(reference).is_file() else ""
    if not options.valid and not options.test:
        variables["VALID_SOURCE"] = f"{options.work}/text/valid.source"
    return variables | {
        "TEXT": options.text,
        "DATA": options.data,
        "MIXER": options.mixer,
        "DECODER_LAYERS": options.decoder_layers,
        "KEEP": options.keep,
        "RANK": options.rank,
        "RATE": options.rate,
    }


def begin_sample(options: RecipeOptions) -> None:
    write_lines(_origin_file(options), _origin(options))
    for file in sample_files(Path(options.work, "text")):  # the teacher would follow an earlier draw's translations
        file.unlink(missing_ok=True)


def _plan_from_folder(options: RecipeOptions) -> dict[str, object]:
    for name, value in _FOLDER_DEFAULTS.items():
        if name not in options.given:
            setattr(options, name, value)
    options.mixer = options.mixer or "projected"
    if options.rank is None and (options.keep or options.mixer == "attention") and not options.decoder_layers:
        options.rank = _RANK
    options.rate = options.rate or ("2e-4" if options.decoder_layers and not options.rank else "0.02")
    # More --updates go over the same sentences again, since other data would make it another run.
    drawn = "".join(read_lines(_origin_file(options))[:1])
    enough = options.updates * options.tokens // _PIECES_IN_A_SENTENCE + 300
    options.sentences = options.sentences or (int(drawn) if drawn.isdecimal() else enough)
    if bool(options.source) != bool(options.target):
        raise InputError("give both --source and --target, or neither")
    if options.compile:
        raise InputError("--compile does not apply to a model folder's student")
    if options.max_length or options.max_ratio:
        raise InputError("--max-length and --max-ratio clean pairs, so go with --data and not with --text")

    teacher = Path(options.teacher)
    direction = ["-s", options.source, "-t", options.target] if options.source else []
    if not options.dry_run:
        _check_teacher_folder(options)
        if not direction:
            options.source, options.target = (read_field(teacher, f"{side}_lang") for side in ("source", "target"))
    options.source, options.target = options.source or "source", options.target or "target"
    has_selector = options.dry_run or (teacher / "screen.safetensors").is_file()
    if not options.dry_run:
        _check_work_of_folder(options)
        if _has_runs(options) and Path(options.work, "text", "train.target").is_file():
            options.stages = [stage for stage in options.stages if stage != "prepare"]
        if not has_selector and "generate" in options.stages:
            say(f"{teacher} has no selector, so its --fast is not timed; make it with --calibrate for that")
    return {
        "TEACHER": teacher.absolute(),
        "DIRECTION": direction,
        "SENTENCES": options.sentences,
        "HAS_EPOCHS": enough > 1.5 * options.sentences,
        "TEACHER_HAS_SELECTOR": has_selector,
    }


def _check_teacher_folder(options: RecipeOptions) -> None:
    teacher = Path(options.teacher)
    if teacher.is_file():
        raise InputError(f"--teacher {teacher} is a file; --text needs a model folder, which aan export makes from it")
    if not (teacher / "config.json").is_file():
        raise InputError(f"--teacher: {teacher} is not a model folder; aan import or aan export makes one")
    if not Path(options.text).is_file():
        raise InputError(f"--text: there is no file {options.text}")
    if read_field(teacher, "model.mixer") != "attention":
        raise InputError(f"--teacher {teacher} is already an AAN model")
    if options.decoder_layers and options.decoder_layers > read_field(teacher, "model.decoder.layers"):
        raise InputError(f"--decoder-layers {options.decoder_layers} is more than the teacher has")


def _check_work_of_folder(options: RecipeOptions) -> None:
    """Nothing is replaced that the recipe did not make, or that a student was trained on."""
    work, teacher, origin = Path(options.work), Path(options.teacher), _origin_file(options)
    link = work / "teacher" / "model"
    if _is_same(link.parent, teacher):
        raise InputError(f"the recipe would write into the teacher's own folder, {link.parent}; {_CURE}")
    if (link.exists() and not link.is_symlink()) or link.with_name("average.pt").exists():
        raise InputError(f"{work} holds students of a checkpoint; {_CURE}")
    if link.exists() and not _is_same(link, teacher):
        raise InputError(f"{work} holds students of {link.readlink()}; {_CURE}")
    for file in sample_files(work / "text"):
        if file.exists() and (not origin.is_file() or _is_same(file, Path(options.text))):
            raise InputError(f"the recipe would replace {file}; {_CURE}")
    recorded = read_lines(origin)
    if origin.exists() and not any(line.startswith(_ORIGIN_WORDS) for line in recorded):
        raise InputError(f"the recipe would replace {origin}; {_CURE}")
    if recorded and _has_runs(options) and recorded != _origin(options):
        raise InputError(
            f"the students in {work} learnt from {' '.join(recorded)}. For another text, number or direction, {_CURE}"
        )


def _plan_from_checkpoint(options: RecipeOptions) -> dict[str, object]:
    for name in ("source", "target", "valid", "test", "sentences", "rank"):
        if name in options.given:
            raise InputError(f"--{name} goes with --text; with --data, the data folder decides")
    teacher, data = Path(options.teacher), Path(options.data)
    if teacher.is_dir():
        raise InputError(f"--teacher {teacher} is a folder; a model folder goes with --text FILE, and not with --data")
    if not teacher.is_file() and not options.dry_run:
        raise InputError(f"--teacher: there is no file {teacher}")
    if Path(options.work, "teacher", "model").is_symlink():
        raise InputError(f"{options.work} holds students of a model folder; {_CURE}")
    options.mixer, options.rate = options.mixer or "ssru", options.rate or "7e-4"
    options.source, options.target = "SRC", "TGT"
    options.tokenized = (data / "bpe.codes").is_file()
    train_tokenized = False
    if (data / "prepare.json").is_file():
        options.source, options.target = (read_field(data, f"{side}_lang") for side in ("source", "target"))
        train_tokenized = options.tokenized and read_field(data, "train_tokenized")
    elif not options.dry_run:
        export = shlex.join(["aan", "export", str(teacher), "--data", str(data)])
        raise InputError(
            f"--data {data} was not made by aan prepare. Make a model folder of the teacher, with its subword model:\n"
            f"  {export} --spm FILE -o MODEL    # or --bpe-codes FILE\n"
            "Then give --teacher MODEL --text FILE, with raw text in the source language."
        )
    options.valid = [f"{data}/valid"]
    if options.dry_run or (data / f"test.{options.target}").is_file():
        options.test = [f"{data}/test"]
    if not options.dry_run:
        _check_work_of_checkpoint(options)
    return {"TEACHER": teacher, "DIRECTION": [], "TRAIN_TOKENIZED": train_tokenized, "TEACHER_HAS_SELECTOR": True}


def _check_work_of_checkpoint(options: RecipeOptions) -> None:
    work, teacher = Path(options.work), Path(options.teacher)
    if _is_same(Path(options.data), work / "data"):
        raise InputError(f"the student's data would replace --data {options.data}; {_CURE}")
    copy = work / "teacher" / "average.pt"
    recorded = [recorded for _, recorded in recorded_inputs(stamp_file("teacher", copy))]
    if recorded and not _is_same(teacher, copy) and _has_runs(options) and checksum(teacher) not in recorded:
        raise InputError(f"{work} holds students of another teacher than {teacher}; {_CURE}")


def _origin_file(options: RecipeOptions) -> Path:
    return Path(options.work, "text", "origin.txt")


def _origin(options: RecipeOptions) -> list[str]:
    """What the sample is made from."""
    direction = f"from {options.source} to {options.target}"
    return [str(options.sentences), f"{_ORIGIN_WORDS} {checksum(Path(options.text))}, {direction}"]


def _has_runs(options: RecipeOptions) -> bool:
    return any(Path(options.work).glob("*/checkpoints/checkpoint*.pt"))


def _is_same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)
