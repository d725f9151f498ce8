"""Parallel text as JSON Lines: an object on each line, with its texts under their languages' codes."""

import json
import re
from collections.abc import Iterator
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.text.lines import LineReader
from aan_plugin.text.memories import Unit, code_for

_CODE = re.compile(r"[A-Za-z]{2,3}(?:[-_](?:[A-Za-z]{2}|[A-Z][a-z]{3}|\d{3})){0,2}")
_ROLES = (("source", "target"), ("src", "tgt"), ("src", "trg"), ("source", "translation"), ("source", "reference"))


def read_units(path: str, langs: tuple[str, str], encoding: str | None) -> Iterator[tuple[int, Unit]]:
    """Each record's texts with its line. Blank lines hold no record, and null is no text."""
    with LineReader(path, encoding, raw=True) as reader:
        for line in reader:
            if line := line.strip("\ufeff \t\r"):
                try:
                    yield reader.number, _unit(_record(line), langs)
                except InputError as error:
                    raise InputError(f"{path}, line {reader.number}: {error}") from None


def _record(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line, strict=False, parse_int=float)
    except json.JSONDecodeError as error:
        raise InputError(f"not one whole JSON object ({error.msg.removesuffix(' at')}, column {error.colno})") from None
    except RecursionError:
        raise InputError("its objects and arrays nest too deep") from None
    if not isinstance(record, dict):
        raise InputError('expected an object, such as {"translation": {"en": "...", "de": "..."}}')
    nested = record.get("translation")
    return nested if isinstance(nested, dict) else record


def _unit(record: dict[str, Any], langs: tuple[str, str]) -> Unit:
    """By the languages' codes, or failing that by keys such as `source` and `target`."""
    values = {key: value for key, value in record.items() if _CODE.fullmatch(key)}
    codes = [code_for(lang, tuple(values)) for lang in langs]
    roles = next((keys for keys in _ROLES if keys[0] in record and keys[1] in record), None)
    if roles and not all(codes):
        values = {lang: record[key] for lang, key in zip(langs, roles, strict=True)}
        codes = list(langs)
    for code in filter(None, codes):
        if not isinstance(values[code], str | None):
            raise InputError(f"the text in {code} is not a string")
    return {code: text for code, text in values.items() if isinstance(text, str)}
