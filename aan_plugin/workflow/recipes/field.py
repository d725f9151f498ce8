"""Reads one value of a JSON file, a data folder's prepare.json or a model folder's config.json."""

import json
from pathlib import Path
from typing import Any

from aan_plugin.errors import InputError

_RECORDS = ("prepare.json", "config.json")


def read_field(path: Path, key: str) -> Any:
    """Dots in the key go into objects, as in model.mixer."""
    if path.is_dir():
        records = [path / name for name in _RECORDS if (path / name).exists()]
        if not records:
            raise InputError(f"{path} has no {' or '.join(_RECORDS)}, so is neither a data folder nor a model folder")
        path = records[0]
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    for name in key.split("."):
        if not isinstance(value, dict) or name not in value:
            raise InputError(f"{path} has no {key}")
        value = value[name]
    return value
