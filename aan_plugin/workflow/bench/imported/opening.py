"""From what the user names to a model folder and its original."""

import json
import re
from contextlib import suppress
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import CONFIG, ModelFolder


def is_original(model: str) -> bool:
    """Whether it is a Hugging Face folder, or a name on the Hub. A mistyped path is neither."""
    with suppress(OSError, ValueError, TypeError):
        return "model_type" in json.loads(Path(model, CONFIG).read_bytes())
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", model)) and not Path(model).parent.exists()


def original_of(folder: ModelFolder) -> str:
    """A model that was imported from a folder keeps that folder's name alone, which is not enough to find it."""
    if folder.origin is None or "/" not in folder.origin.name:
        raise InputError(f"{folder.path} does not say where its Hugging Face model is; name that with --original")
    return folder.origin.name


def import_original(
    original: str, path: Path, langs: tuple[str | None, str | None], calibrate: str | None
) -> ModelFolder:
    from aan_plugin.conversion.importing.importer import import_model

    import_model(original, str(path), langs, calibrate=calibrate)
    return ModelFolder.open(path)
