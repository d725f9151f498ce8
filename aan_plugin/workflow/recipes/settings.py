"""A run's settings, a word to a line: which bear on what it learns, and how two sets of them differ."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

Settings = dict[str, list[str]]

_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)(?:=(.*))?")
_INPUT = re.compile(r"(input .+) (\d+ \d+)")  # a file's name, checksum and size
_TOKENS = re.compile(r"(\d+) tokens per update")

# How a run is watched, stored or spread over its hardware.
_INCIDENTAL = (
    *("--tensorboard-logdir", "--wandb-project", "--aim-*", "--azureml-logging", "--log-*", "--no-progress-bar"),
    *("--eval-bleu*", "--eval-tokenized-bleu", "--validate-*", "--max-tokens-valid", "--batch-size-valid"),
    *("--keep-*", "--save-interval*"),
    *("--num-workers", "--data-buffer-size", "--ddp-backend", "--empty-cache-freq", "--*-activations"),
    *("--fp16*", "--aan-bf16", "--aan-compile"),
)
# Where it stops, or starts its data again. A run can go on with other values of these too.
_MAY_CHANGE = (*_INCIDENTAL, "--patience", "--max-epoch", "--stop-time-hours", "--reset-dataloader")


def parse(lines: Iterable[str]) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each setting's name, its values, and the lines that it came from."""
    groups: list[list[str]] = []
    for line in lines:
        if not groups or any(kind.fullmatch(line) for kind in (_FLAG, _INPUT, _TOKENS)):
            groups.append([])
        groups[-1].append(line)
    for group in groups:
        first, *values = group
        if found := _TOKENS.fullmatch(first):
            yield "--tokens", [found[1]], group
        elif found := _FLAG.fullmatch(first) or _INPUT.fullmatch(first):
            yield found[1], [found[2], *values] if found[2] else values, group
        else:
            yield first, values, group


def differences(recorded: Iterable[str], asked: Iterable[str]) -> Iterator[str]:
    old, new = _fixed(recorded), _fixed(asked)
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    if files := [name.removeprefix("input ") for name in changed if name.startswith("input ")]:
        yield f"it was made from other contents of {', '.join(files)}"
    for name in (name for name in changed if not name.startswith("input ")):
        if name not in old:
            yield f"it had no {name}, and this command has {' '.join([name, *new[name]])}"
        elif name not in new:
            yield f"it had {' '.join([name, *old[name]])}, which this command lacks"
        else:
            yield f"{name} was {' '.join(old[name])}, and is now {' '.join(new[name])}"


def _fixed(lines: Iterable[str]) -> Settings:
    """As for fairseq, the last use of a flag counts."""
    return {name: values for name, values, _ in parse(lines) if not _is_among(name, _MAY_CHANGE)}


def _is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def significant(lines: Iterable[str]) -> Iterator[str]:
    """The lines of the settings that bear on what is learnt, but for the seed."""
    for name, _, own_lines in parse(lines):
        if not _is_among(name, ("--seed", *_INCIDENTAL)):
            yield from own_lines
