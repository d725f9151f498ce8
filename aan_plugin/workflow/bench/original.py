"""The Hugging Face model behind an imported folder, from which the peers start."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import CONFIG, ModelFolder
from aan_plugin.inference.hub import is_hub_name


class Original(NamedTuple):
    """A folder, or a name on the Hub and the commit that was imported."""

    name: str
    revision: str | None = None


def is_original(model: str) -> bool:
    """Whether it is a Hugging Face folder, or a name on the Hub. A mistyped path is neither."""
    with suppress(OSError, ValueError, TypeError):
        return "model_type" in json.loads(Path(model, CONFIG).read_bytes())
    return is_hub_name(model)


def original_of(folder: ModelFolder, named: str | None) -> Original:
    """``named`` is the user's word for where it is. A model imported from a folder records too little to find it."""
    origin = folder.origin
    if origin and "/" in origin.name and named in (None, origin.name):
        return Original(origin.name, origin.revision)
    if named is None:
        raise InputError(f"{folder.path} does not say where its Hugging Face model is; name that with --original")
    return Original(named)
