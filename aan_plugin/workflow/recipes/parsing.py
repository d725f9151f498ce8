"""What `read_options` settles for parsing.sh."""

from importlib.util import find_spec
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.options import RecipeOptions

# What --size tiny changes in the script's defaults.
_SMALL_PRESET = {"updates": 6000, "tokens": 1024, "batches": 1, "save_every": 1000, "vocab_size": 3000}


def plan(options: RecipeOptions) -> dict[str, object]:
    treebanks = {"train": options.train, "valid": options.valid, "test": options.test}
    if not all(treebanks.values()):
        raise InputError("give --train, --valid and --test, each with a file of bracketed trees; see --help")
    if "prepare" in options.stages and not options.dry_run:
        for split, paths in treebanks.items():
            if missing := [path for path in paths if not Path(path).is_file()]:
                raise InputError(f"--{split}: there is no file {missing[0]}")
    if "score" in options.stages and not options.dry_run and not find_spec("PYEVALB"):
        raise InputError("the score stage needs PYEVALB, which is not installed: pip install PYEVALB")
    if options.size == "tiny":
        for name, value in _SMALL_PRESET.items():
            if name not in options.given:
                setattr(options, name, value)
    options.source, options.target = "words", "symbols"
    options.work = options.work or f"work/parsing-{options.size}"
    return {
        **{f"{split.upper()}_TREES": paths for split, paths in treebanks.items()},
        "ENCODING": options.encoding,
        "VOCAB_SIZE": options.vocab_size,
        "FINETUNED_MODEL": "",
    }
