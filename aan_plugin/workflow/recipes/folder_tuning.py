"""Plans own_corpus.sh --finetune-from MODEL, where that is a model folder."""

from pathlib import Path

from aan_plugin.errors import InputError, OptionError, with_flags
from aan_plugin.formats.folder import SELECTOR, WEIGHTS, ModelFolder
from aan_plugin.formats.tensors import StoredWeights
from aan_plugin.mixers import STOCK
from aan_plugin.workflow.recipes.flags import value_of
from aan_plugin.workflow.recipes.options import RecipeOptions
from aan_plugin.workflow.recipes.stamps import describe_inputs, read_lines

# The share was chosen with t5-small, on samples of Multi30k's validation set and of newstest2013.
_DEFAULTS = {"updates": 200, "tokens": 512, "save_every": 100, "rank": 16, "interpolate": "0.7"}


def plan(options: RecipeOptions) -> dict[str, object]:
    """Returns the variables that only this way has."""
    if options.recipe != "own_corpus":
        raise InputError(f"{options.finetune_from} is a folder, which only own_corpus.sh fine-tunes; give a checkpoint")
    for name in ("systems", "size", "vocab_size", "like", "compile"):
        if name in options.given:
            raise InputError(f"--{name.replace('_', '-')} does not apply when --finetune-from is a model folder")
    folder = ModelFolder.open(options.finetune_from)
    try:
        folder.directions.choose(options.source, options.target)
    except OptionError as error:
        raise InputError(with_flags(str(error))) from None
    for name, value in _DEFAULTS.items():
        if name not in options.given:
            setattr(options, name, value)

    options.systems = ["transformer" if folder.spec.mixer == STOCK else folder.spec.mixer]
    options.name = options.name or "tuned"
    _check_work(Path(options.work), folder.path, options.source, options.target)
    options.teacher, options.finetune_from, options.trains_a_folder = options.finetune_from, "", True
    if "generate" in options.stages:
        options.stages.append("export")  # what is decoded is the model folder
    storage = StoredWeights(folder.path / WEIGHTS, folder.tied).storage
    return {
        "ORIGINAL": options.teacher,
        "MIXER": folder.spec.mixer,
        "STORAGE": "fp32" if storage == "fp32" else "fp16",  # in int8, a small change would round back to the old level
        "RANK": options.rank,
        "INTERPOLATE": options.interpolate,
        "GENERAL": options.general,
        "HAS_SELECTOR": SELECTOR in folder.files,
    }


def _check_work(work: Path, original: Path, source: str, target: str) -> None:
    """The report sets all runs against one original, in one direction."""
    if original.resolve().parent.parent == work.resolve():
        raise InputError(f"{original} is a run's model in {work}, and could be replaced; choose another --work")
    (weights,) = describe_inputs([original / WEIGHTS])
    for record in map(read_lines, [*work.glob("*/checkpoints/settings.txt"), *work.glob("*/run.txt")]):
        if weights not in record:
            raise InputError(f"{work} holds runs that did not start from {original}; choose another --work")
        if (value_of(record, "-s"), value_of(record, "-t")) != (source, target):
            raise InputError(f"{work} holds runs of another direction than {source} to {target}; choose another --work")
