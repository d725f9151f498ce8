"""The recipes' options. A script names its recipe and gives its defaults; the user's arguments follow."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.flags import value_of

STAGES = ("download", "prepare", "train", "average", "generate", "score", "export", "report")
STUDENT_STAGES = tuple("teacher distil prepare prune convert train average export generate score report".split())  # noqa: SIM905
PAPERS_SYSTEMS = ("transformer", "aan", "aan-no-ffn", "aan-no-gate")
SYSTEMS = (*PAPERS_SYSTEMS, "decay", "ssru", "projected")
MIXERS = ("projected", "ssru", "average", "average-ffn", "decay", "attention")

_VARIABLE = "AAN_RECIPE_OPTIONS"
_WMT17_LANGUAGE = "(cs|de|fi|lv|ru|tr)"


@dataclass
class RecipeOptions:
    """One field for each option. Planning fills in those that were left open, and then each stage gets them all."""

    recipe: str
    tables: str  # the folder of corpora.txt and archives.txt
    updates: int
    tokens: int
    batches: int
    save_every: int
    given: list[str] = field(default_factory=list)  # the fields that the user set
    extra: list[str] = field(default_factory=list)  # for fairseq-train

    work: str = ""
    dry_run: bool = False
    stages: list[str] = field(default_factory=list)
    max_length: int | None = None
    max_ratio: str = ""
    patience: int | None = None
    seed: list[int] = field(default_factory=lambda: [1])
    name: str = ""

    gpus: int | None = None
    cpu_processes: int = 1
    nodes: int = 1
    node_rank: int = 0
    master: str = ""
    precision: str = "auto"
    compile: bool = False

    systems: list[str] = field(default_factory=lambda: ["aan"])
    size: str = ""
    finetune_from: str = ""
    like: str = ""
    vocab_size: int | None = None
    downloads: str = "work/downloads"
    mirror: str = ""
    archives: str = ""

    setting: str = "paper"
    pair: str = "en-de"
    source: str = ""
    target: str = ""
    train: list[str] = field(default_factory=list)
    valid: list[str] = field(default_factory=list)
    test: list[str] = field(default_factory=list)
    encoding: str = ""
    general: str = ""
    interpolate: str = ""

    teacher: str = ""  # or the model folder that is fine-tuned
    text: str = ""
    data: str = ""
    sentences: int | None = None
    mixer: str = ""
    decoder_layers: int | None = None
    keep: str = ""
    rank: int | None = None
    rate: str = ""

    # These follow from the others.
    task: str = ""  # in corpora.txt
    tokenized: bool = False  # are the model's translations Moses tokens?
    trains_a_folder: bool = False  # under --task aan_folder

    def as_variable(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_environment(cls) -> "RecipeOptions":
        if _VARIABLE not in os.environ:
            raise InputError("a stage runs only in a recipe, after read_options")
        return cls(**json.loads(os.environ[_VARIABLE]))


def parse_options(script: Path, tables: str, recipe: str, defaults: Sequence[str], argv: list[str]) -> RecipeOptions:
    own, extra = split_at_dashes(argv)
    default_values = vars(_parser(script, recipe, {}).parse_args(defaults))
    given, unknown = _parser(script, recipe, default_values).parse_known_args(own)
    if unknown:
        raise InputError(f"unknown option {unknown[0]}; see --help")
    options = RecipeOptions(recipe, tables, **default_values | vars(given), given=list(vars(given)), extra=extra)
    if options.node_rank >= options.nodes:
        raise InputError("--node-rank must be below --nodes")
    if "seed" in options.given and value_of(extra, "--seed"):
        raise InputError("give --seed before the --, and not after it as well")
    if value_of(extra, "--save-dir"):
        raise InputError("each run has its own --save-dir; choose it with --work and --name")
    if re.search(r"\.seed\d+$", f".{options.name}"):
        raise InputError(f"--name {options.name} is how a seed's folder is named; use --seed")
    if ":" in options.work:
        raise InputError("--work cannot contain a colon, which fairseq reads as a list of folders")
    if options.like and not options.finetune_from:
        raise InputError("--like names the data folder of the checkpoint in --finetune-from")

    if options.patience:
        options.extra = ["--patience", str(options.patience), *extra]
    patience = value_of(options.extra, "--patience")
    has_patience = patience.isdecimal() and int(patience) > 0  # to fairseq, 0 and less mean none
    options.patience = int(patience) if has_patience else None
    options.stages = options.stages or list(_stages_of(recipe))
    options.archives = options.archives or f"{tables}/archives.txt"
    return options


def split_at_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    """The words before the first --, and those after it."""
    place = words.index("--") if "--" in words else len(words)
    return words[:place], words[place + 1 :]


def _stages_of(recipe: str) -> tuple[str, ...]:
    return STUDENT_STAGES if recipe == "student" else STAGES


class _RecipeParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(re.sub(r"^argument (\S+):", r"\1", message))


class _StoreOnce(argparse.Action):
    """Refuses a second value. The two subclasses take it, but none drops a value in silence."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest, values)
        setattr(namespace, self.dest, values if earlier == values else self.merge(option_string, earlier, values))

    def merge(self, flag: str, earlier: Any, later: Any) -> Any:
        if self.nargs == 1:
            (earlier,), (later,) = earlier, later
        raise InputError(f"{flag} takes one value, but is given both {earlier} and {later}")


class _StoreLast(_StoreOnce):
    def merge(self, flag: str, earlier: Any, later: Any) -> Any:
        print(f"{flag} is given twice: {later} replaces {earlier}", file=sys.stderr)
        return later


class _StoreAll(_StoreOnce):
    def merge(self, flag: str, earlier: Any, later: Any) -> Any:
        return list(dict.fromkeys([*earlier, *later]))


def _matching(pattern: str, complaint: str, convert: Callable[[str], Any] = str) -> Callable[[str], Any]:
    def check(text: str) -> Any:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"{complaint}, not {text!r}")
        return convert(text)

    return check


def _one_of(names: Sequence[str]) -> Callable[[str], Any]:
    return _matching("|".join(names), f"must be {', '.join(names[:-1])} or {names[-1]}")


def _list_of(check: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: list(dict.fromkeys(map(check, text.split(","))))


def _systems(text: str) -> list[str]:
    names = _list_of(_one_of((*SYSTEMS, "all")))(text)
    return list(dict.fromkeys(system for name in names for system in (PAPERS_SYSTEMS if name == "all" else [name])))


_line = _matching(".+", "needs a value on one line")
_positive = _matching("[1-9][0-9]*", "must be a whole number, at least 1", int)
_whole = _matching("[0-9]+", "must be a whole number", int)
_seeds = _list_of(_matching("[0-9]+", "takes whole numbers, such as 2 or 1,2,3", int))
_ratio = _matching(r"inf|[1-9][0-9]*(\.[0-9]+)?", "must be a number, at least 1, or inf")
_rate = _matching(r"[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?", "must be a number, such as 0.02 or 7e-4")
_share = _matching(r"0?\.\d*[1-9]\d*|1(\.0*)?", "must be above 0 and at most 1")
_name = _matching(r"[-A-Za-z0-9_.+]+", "is part of a folder's name: use letters, digits and - _ . +")
_pair = _matching(
    f"en-{_WMT17_LANGUAGE}|{_WMT17_LANGUAGE}-en", "must be English to or from cs, de, fi, lv, ru or tr, such as en-tr"
)


def _parser(script: Path, recipe: str, defaults: dict[str, Any]) -> argparse.ArgumentParser:
    _, *header = script.read_text("utf-8").partition("\n\n")[0].splitlines()
    parser = _RecipeParser(
        prog=script.name,
        usage="%(prog)s [OPTIONS] [-- FLAGS FOR fairseq-train]",
        description="\n".join(line[2:] for line in header),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )

    def add(flag: str, metavar: str, text: str, check: Any = _line, action: Any = _StoreLast) -> None:
        if default := defaults.get(flag[2:].replace("-", "_")):
            shown = ",".join(default) if isinstance(default, list) else default
            text = f"{text.partition(' (default: ')[0]} (default: {shown})"  # the script's replaces the usual one
        group.add_argument(flag, metavar=metavar, help=text, type=check, action=action)

    group = parser.add_argument_group("running")
    stages = _stages_of(recipe)
    add("--work", "DIR", "where everything is written (default: under ./work)")
    group.add_argument("--dry-run", action="store_true", help="print the commands and run nothing")
    add("--stages", "LIST", f"run only these, of: {', '.join(stages)}", _list_of(_one_of(stages)), _StoreAll)

    group = parser.add_argument_group("cleaning the training pairs, as in aan prepare")
    add("--max-length", "N", "drop pairs with more pieces (default: 250; 256 for WMT)", _positive)
    ratios = "(default: 3; inf in the paper's setting)"
    add("--max-ratio", "R", f"drop pairs whose lengths differ more; inf keeps all {ratios}", _ratio)

    group = parser.add_argument_group("training")
    add("--updates", "N", "updates in all", _positive)
    add("--tokens", "N", "tokens per update, on any hardware", _positive)
    add("--batches", "N", "batches that make an update; the number of processes must divide it", _positive)
    add("--save-every", "N", "updates between checkpoints, each with a validation", _positive)
    add("--patience", "N", "stop after N validations without a gain, and ship the best checkpoint", _positive)
    add("--seed", "LIST", "a run for each, such as 1,2,3 (default: 1)", _seeds, _StoreAll)
    add("--name", "NAME", "keep this run apart from those with other settings, in one report", _name, _StoreOnce)

    group = parser.add_argument_group("hardware")
    add("--gpus", "N", "GPUs on each node; 0 for the CPU (default: all that torch can use)", _whole)
    add("--cpu-processes", "N", "training processes where there is no GPU (default: 1)", _positive)
    add("--nodes", "N", "train across nodes that share --work; prepare the data first", _positive)
    add("--node-rank", "R", "this node's number, from 0", _whole)
    add("--master", "HOST:PORT", "the address of node 0")
    precisions = _one_of(("auto", "bf16", "fp16", "fp32", "int8"))
    add("--precision", "P", "bf16, fp16, fp32, or int8 for a model folder on a CPU (default: the fastest)", precisions)
    group.add_argument("--compile", action=argparse.BooleanOptionalAction, help="compile the layers for training")

    if recipe != "student":
        group = parser.add_argument_group("systems and data")
        advice = "all is the first four"
        if recipe != "parsing":
            advice += ". The default, aan, is the paper's layer; for a model to use, choose ssru"
        add("--systems", "LIST", f"of {', '.join(SYSTEMS)}; {advice}", _systems, _StoreAll)
        add("--size", "S", "base, big or tiny", _one_of(("base", "big", "tiny")))
        add("--vocab-size", "N", "subword pieces or merges", _positive)
    if recipe not in ("student", "parsing"):
        add(
            "--finetune-from",
            "MODEL",
            "start from this checkpoint, or in own_corpus.sh model folder",
            action=_StoreOnce,
        )
        add("--like", "DIR", "that checkpoint's data folder, if it has moved", action=_StoreOnce)
        add("--downloads", "DIR", f"where downloads are kept (default: {RecipeOptions.downloads})")
        add("--mirror", "DIR|URL", "take the files from here, named as in corpora/archives.txt", action=_StoreOnce)
        add("--archives", "FILE", "a table to use in place of corpora/archives.txt", action=_StoreOnce)
    _add_own_options(parser, recipe)
    return parser


def _add_own_options(parser: argparse.ArgumentParser, recipe: str) -> None:
    """The comment at the top of the script explains these."""
    add = partial(parser.add_argument, type=_line, action=_StoreOnce, help=argparse.SUPPRESS)
    if recipe == "wmt14_en_de":
        add("--setting", type=_one_of(("paper", "modern")))
    elif recipe == "wmt17":
        add("--pair", type=_pair)
    elif recipe == "own_corpus":
        for flag in ("--source", "--target", "--encoding", "--general"):
            add(flag)
        add("--rank", type=_positive)
        add("--interpolate", type=_share)
        for flag in ("--train", "--valid", "--test"):
            add(flag, action="append")
    elif recipe == "parsing":
        add("--encoding")
        for flag in ("--train", "--valid", "--test"):
            add(flag, nargs="+", action="extend")
    elif recipe == "student":
        for flag in ("--teacher", "--text", "--data", "--source", "--target"):
            add(flag)
        for flag in ("--valid", "--test"):
            add(flag, nargs=1)
        for flag in ("--sentences", "--decoder-layers"):
            add(flag, type=_positive)
        add("--mixer", type=_one_of(MIXERS))
        add("--keep", type=_share)
        add("--rank", type=_whole)
        add("--rate", type=_rate)
