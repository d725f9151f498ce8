"""Reading what fairseq-train prints with --log-format json."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

Record = dict[str, float]

TRAINING, VALIDATION = "train_inner", "valid"  # the loggers that print records

_ENTRY = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \| ([A-Z]+) \| (\S+) \| (.*)")


class Entry(NamedTuple):
    level: str
    logger: str
    message: str


def entry_of(line: str) -> Entry | None:
    """None for a line that did not come through `logging`, or that continues a message."""
    found = _ENTRY.search(line)
    return Entry(*found.groups()) if found else None


def record_of(entry: Entry) -> Record | None:
    """The numbers of a training or validation record, named without "valid_". None for one that was cut short."""
    if entry.logger not in (TRAINING, VALIDATION):
        return None
    try:
        fields = json.loads(entry.message).items()
    except (ValueError, AttributeError):
        return None
    record = {}
    for name, value in fields:
        with suppress(TypeError, ValueError):  # fairseq prints most numbers as strings, and a missing one as null
            record[name.removeprefix("valid_")] = float(value)
    return record if "num_updates" in record else None
