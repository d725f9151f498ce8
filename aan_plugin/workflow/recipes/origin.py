"""Finds the data folder that a checkpoint was trained on, its system, and the flags of its model."""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.formats import identity
from aan_plugin.formats.checkpoints import Checkpoint, settings
from aan_plugin.text.subwords import BPE_FILE, SPM_FILE, find_subword_model
from aan_plugin.text.vocabulary import Vocabulary
from aan_plugin.workflow.recipes.resume import read_as_fairseq_would

logger = logging.getLogger(__name__)

Langs = tuple[str, str]

_LEVELS = 3  # from WORK/RUN/checkpoints/FILE up to WORK


def check_dictionaries(state: Checkpoint, name: Path, data: Path, langs: Langs) -> None:
    """A checkpoint of fairseq's own task has no digests, so only the sizes can be compared."""
    paths = [data / f"dict.{lang}.txt" for lang in langs]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(f"{data} has no {' or '.join(missing)}")
    symbols = [Vocabulary.load(path).symbols for path in paths]
    stored = identity.stored_in(state) or {}
    found = identity.digests(*symbols).items()
    for path, pieces, (key, digest), stack in zip(paths, symbols, found, ("encoder", "decoder"), strict=True):
        rows = len(state["model"].get(f"{stack}.embed_tokens.weight", pieces))
        if len(pieces) != rows or stored.get(key, digest) != digest:
            how = "its pieces or their order differ" if len(pieces) == rows else f"{len(pieces)} pieces, not {rows}"
            raise InputError(f"{path} is not the dictionary that {name} was trained with ({how})")


def find_data(state: Checkpoint, name: Path, langs: Langs) -> Path:
    faults = []
    for data in _likely_folders(state, name):
        try:
            check_dictionaries(state, name, data, langs)
        except InputError as fault:
            faults.append(f" ({fault})")
        else:
            return data
    raise InputError(
        f"the data folder that {name} was trained on cannot be found{''.join(faults[:1])}. "
        "The new text needs its subwords and dictionaries: name it with --like DIR"
    )


def _likely_folders(state: Checkpoint, name: Path) -> Iterator[Path]:
    """Where the checkpoint says that it was, and where a recipe keeps it."""
    recorded = str(settings(state, "task").get("data") or "").partition(":")[0]
    beside = [folder / "data" for folder in name.absolute().parents[:_LEVELS]]
    yield from filter(Path.is_dir, [Path(recorded), *beside] if recorded else beside)


def system_of(options: argparse.Namespace) -> str:
    """The name that --systems has for the model."""
    mixer = getattr(options, "aan_mixer", None)
    if mixer != "average":
        return mixer or "transformer"
    return "aan-no-gate" if not options.aan_gate else "aan" if options.aan_ffn else "aan-no-ffn"


def read_checkpoint(name: Path) -> Checkpoint:
    return read_as_fairseq_would(name)


def describe(name: Path, data: Path | None, langs: Langs) -> tuple[Path, str, str]:
    from aan_plugin.plugin.compat.flags import model_flags  # fairseq is slow to import
    from aan_plugin.plugin.compat.loading import model_options
    from aan_plugin.plugin.compat.multilingual import refuse_multilingual

    state = read_checkpoint(name)
    options = model_options(state, str(name))
    refuse_multilingual(settings(state, "task"), str(name))
    stored = identity.stored_in(state)
    task = stored or settings(state, "task")
    trained = task.get("source_lang"), task.get("target_lang")
    if all(trained) and trained != langs:
        raise InputError(f"{name} translates {trained[0]} to {trained[1]}, not {langs[0]} to {langs[1]}")
    if data is None:
        data = find_data(state, name, langs)
    else:
        check_dictionaries(state, name, data, langs)
    if find_subword_model(data) is None:
        raise InputError(f"{data} has no subword model; copy that of {name} there, as {SPM_FILE} or {BPE_FILE}")
    if not stored:
        logger.warning("%s does not record its dictionaries; those of %s have the right sizes", name, data)
    return data, system_of(options), " ".join(model_flags(options))
