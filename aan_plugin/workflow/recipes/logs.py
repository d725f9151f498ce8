"""Reading what fairseq-train prints with --log-format json."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

Record = dict[str, float]

TRAINING, VALIDATION = "train_inner", "valid"  # the loggers that print records

_ENTRY = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \| ([A-Z]+) \| (\S+) \| (.*)")


class LogEntry(NamedTuple):
    level: str
    logger: str
    message: str


def entry_of(line: str) -> LogEntry | None:
    """None for a line that did not come through `logging`, or that continues a message."""
    found = _ENTRY.search(line)
    return LogEntry(*found.groups()) if found else None


def record_of(entry: LogEntry) -> Record | None:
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


def read_records(log: Path) -> dict[str, list[Record]]:
    """The training and validation records, in order. Where a run went back to a checkpoint, what it undid is gone."""
    records: dict[str, list[Record]] = {TRAINING: [], VALIDATION: []}
    for line in log.read_text("utf-8", "replace").splitlines() if log.exists() else ():
        if (entry := entry_of(line)) and (record := record_of(entry)):
            update = record["num_updates"]
            for logger, kept in records.items():
                # An update's validation follows its training record, and does not undo it.
                undone_from = update + 1 if (entry.logger, logger) == (VALIDATION, TRAINING) else update
                while kept and kept[-1]["num_updates"] >= undone_from:
                    kept.pop()
            records[entry.logger].append(record)
    return records
