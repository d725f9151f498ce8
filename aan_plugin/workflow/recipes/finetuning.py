"""--finetune-from: the checkpoint takes the place of the recipe's architecture, subwords and dictionaries."""

import shlex
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.dependencies import inputs_of
from aan_plugin.workflow.recipes.flags import value_of, without
from aan_plugin.workflow.recipes.options import RecipeOptions
from aan_plugin.workflow.recipes.stamps import describe_inputs, read_lines, stamp_file

_RATE = "2e-4"  # the recipes' own rates are for random weights of one size


def plan(options: RecipeOptions) -> str:
    """Takes the system and the data folder from the checkpoint, and returns the flags of its model."""
    for name in ("systems", "size", "vocab_size"):
        if name in options.given:
            flag = name.replace("_", "-")
            raise InputError(
                f"--finetune-from takes the architecture and subwords from the checkpoint; leave out --{flag}"
            )
    checkpoint = Path(options.finetune_from)
    if options.dry_run and not checkpoint.is_file():
        data, system, flags = Path(options.like or "ITS_DATA_FOLDER"), "ITS_SYSTEM", "ITS_FLAGS"
    else:
        from aan_plugin.workflow.recipes import origin  # torch is slow to import

        like = Path(options.like) if options.like else None
        data, system, flags = origin.describe(checkpoint, like, (options.source, options.target))
    options.like, options.systems, options.name = str(data), [system], options.name or "tuned"
    options.tokenized = (data / "bpe.codes").is_file()
    return flags


def fit_preparing(options: RecipeOptions, command: list[str]) -> list[str]:
    if not options.finetune_from:
        return command
    return [*without(command, "--subwords", "--separate-vocabularies", "--vocab-size"), "--like", options.like]


def fit_training(options: RecipeOptions, command: list[str]) -> list[str]:
    """The recipe's choice of shared embeddings is its last --share-* flag. Earlier ones are the checkpoint's."""
    if not options.finetune_from:
        return command
    sharing = max((place for place, word in enumerate(command) if word.startswith("--share-")), default=len(command))
    kept = command[:sharing] + command[sharing + 1 :]
    return [*without(kept, "--lr"), "--finetune-from-model", options.finetune_from, "--lr", _RATE]


def trains_on_its_own_data(options: RecipeOptions) -> bool:
    data = Path(options.work, "data")
    return bool(options.like) and data.is_dir() and data.resolve() == Path(options.like).resolve()


def check_same_data(options: RecipeOptions, prepare: list[str]) -> None:
    """The checkpoint's own data folder can be trained on as it is, but must not be written over."""
    if options.dry_run:
        return
    data = Path(options.work, "data")
    *inputs, command = read_lines(stamp_file("prepare", data)) or [""]
    cleaning = {"--max-length": options.max_length, "--max-ratio": options.max_ratio}
    if not command or inputs != describe_inputs(inputs_of(prepare)):
        other = "text"
    elif any(value and value_of(shlex.split(command), flag) != str(value) for flag, value in cleaning.items()):
        other = "cleaning"
    else:
        return
    raise InputError(
        f"{data} is the data of {options.finetune_from}, and other {other} would replace it; choose another --work"
    )


def check_fairseqs_flag(options: RecipeOptions, data: Path) -> None:
    """fairseq's own flag loads the weights whatever the dictionaries, and would train on scrambled words."""
    checkpoint = value_of(options.extra, "--finetune-from-model")
    if not checkpoint or options.recipe == "student":
        return
    from aan_plugin.workflow.recipes import origin

    try:
        state = origin.read_checkpoint(Path(checkpoint))
        origin.check_dictionaries(state, Path(checkpoint), data, (options.source, options.target))
    except InputError as error:
        cure = f"give the recipe --finetune-from {checkpoint}, before any --, and it prepares the text to fit"
        raise InputError(f"{error}; {cure}") from None
