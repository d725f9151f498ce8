"""The JSON files of a Hugging Face folder, each of which holds one object."""

import json
from pathlib import Path
from typing import Any

from aan_plugin.errors import InputError


def parse_object(content: bytes, path: Path) -> dict[str, Any]:
    try:
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON ({error})") from None
    if not isinstance(found, dict):
        raise InputError(f"{path} is damaged: it is not a JSON object")
    return found
