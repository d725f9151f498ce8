"""Reading and editing a command's flags."""

import itertools
from collections.abc import Iterator, Sequence


def value_of(words: Sequence[str], flag: str) -> str:
    """As for argparse, the last use counts. It is "" for a flag that is not there."""
    value = ""
    for before, word in itertools.pairwise(["", *words]):
        if before == flag:
            value = word
        elif word.startswith(f"{flag}="):
            value = word.partition("=")[2]
    return value


def values_of(words: Sequence[str], *flags: str) -> list[str]:
    """All the values of these flags, in order."""
    return [word for owner, word in _with_owners(words) if owner in flags and word != owner]


def without(words: Sequence[str], *flags: str) -> list[str]:
    """The words but for these flags and their values."""
    return [word for owner, word in _with_owners(words) if owner not in flags]


def _with_owners(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each word after the flag that it is, or is a value of."""
    owner = ""
    for word in words:
        if word.startswith("-"):
            owner = word
        yield owner, word
