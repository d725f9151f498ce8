"""What a checkpoint remembers of its data: the language direction and a digest of each dictionary."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import DICTIONARIES, WEIGHTS, ModelFolder

KEY = "aan"  # in the checkpoint's "task_state"
MULTILINGUAL_KEY = "aan_multilingual"  # likewise; it holds the digests, and "langs" in the order of their tags
FOLDER_KEY = "aan_folder"  # likewise; it holds the direction, and a digest of the model folder that the run began with


def identify(source_lang: str, target_lang: str, source: Sequence[str], target: Sequence[str]) -> dict[str, str]:
    """``source`` and ``target`` are the dictionaries' symbols in order, the four specials included."""
    return {"source_lang": source_lang, "target_lang": target_lang, **digests(source, target)}


def digests(source: Sequence[str], target: Sequence[str]) -> dict[str, str]:
    return {
        "source_dictionary": hashlib.sha256("\n".join(source).encode()).hexdigest(),
        "target_dictionary": hashlib.sha256("\n".join(target).encode()).hexdigest(),
    }


def stored_in(checkpoint: Mapping[str, Any]) -> dict[str, str] | None:
    return (checkpoint.get("task_state") or {}).get(KEY)


def folder_in(checkpoint: Mapping[str, Any]) -> dict[str, str] | None:
    """None unless it is a checkpoint of ``--task aan_folder``."""
    return (checkpoint.get("task_state") or {}).get(FOLDER_KEY)


def check(stored: Mapping[str, str] | None, given: Mapping[str, str], data: str) -> None:
    """Refuse data other than the checkpoint's. Checkpoints of other tasks store nothing, and pass."""
    if not stored:
        return
    trained, asked = ((found["source_lang"], found["target_lang"]) for found in (stored, given))
    if trained != asked:
        raise InputError(
            f"the checkpoint translates {trained[0]} to {trained[1]}, not {asked[0]} to {asked[1]}; "
            f"pass -s {trained[0]} -t {trained[1]}"
        )
    for side in ("source", "target"):
        if stored[f"{side}_dictionary"] != given[f"{side}_dictionary"]:
            raise InputError(
                f"{data}/dict.{given[f'{side}_lang']}.txt is not the dictionary that the checkpoint was trained with "
                "(its pieces or their order differ); use the data folder of the training run"
            )


def identify_folder(folder: ModelFolder, langs: tuple[str, str]) -> dict[str, str]:
    """A selector or a shortlist may come and go."""
    files = " ".join(folder.files[name] for name in (WEIGHTS, *DICTIONARIES))
    return {"source_lang": langs[0], "target_lang": langs[1], "folder": hashlib.sha256(files.encode()).hexdigest()}


def check_folder(stored: Mapping[str, str] | None, folder: ModelFolder, langs: tuple[str, str]) -> None:
    if not stored:
        return
    if stored["folder"] != identify_folder(folder, langs)["folder"]:
        raise InputError(f"{folder.path} is not the model folder that the checkpoint was made from")
    trained = stored["source_lang"], stored["target_lang"]
    if trained != langs:
        raise InputError(f"the checkpoint translates {trained[0]} to {trained[1]}, not {langs[0]} to {langs[1]}")
