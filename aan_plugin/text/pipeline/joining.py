"""Joins the translations of parts into those of a whole."""

import heapq
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.verdicts import WARNINGS


class Choice(NamedTuple):
    """One translation. ``score`` is the sum over its searches, and ``warnings`` are names from `WARNINGS`.

    ``pairs`` has each searched part's source and translation.
    """

    text: Masked
    score: float = 0.0
    warnings: frozenset[str] = frozenset()
    pairs: tuple[tuple[Masked, Masked], ...] = ()


def rows_of(choices: Sequence[Sequence[Choice]], n: int, are_samples: bool) -> list[list[Choice]]:
    """``n`` ways, or as many as there are, to take one choice of each part."""
    if are_samples:  # each part's first sample, each one's second, and so on; a part that is copied has one for all
        return [[samples[number % len(samples)] for samples in choices] for number in range(n)]
    if n == 1:
        return [[best for best, *_ in choices]]
    chains: list[tuple[float, Any]] = [(0.0, None)]  # a total, and a linked list of the choices, last first
    for translations in choices:
        longer = (
            (total + found.score, (found, chain))
            for rank, (total, chain) in enumerate(chains, 1)
            for found in translations[: n // rank]
        )
        chains = heapq.nlargest(n, longer, key=lambda entry: entry[0])
    rows = []
    for _, chain in chains:
        row = []
        while chain:
            found, chain = chain
            row.append(found)
        rows.append(row[::-1])
    return rows


def joined(texts: Sequence[Masked], touching: Sequence[bool], gap: str) -> Masked:
    """``gap`` is what the language writes between sentences. ``touching`` says which texts follow with no space."""
    if len(texts) == 1:
        return texts[0]
    out: list[str] = []
    last = ""
    for text, touches in zip(texts, touching, strict=True):
        written = text.restored()
        if written and last and not touches:
            out.append(" " if last.isascii() and written[0].isascii() else gap)
        out.append(text.text)
        last = written[-1:] or last
    return Masked("".join(out), tuple(span for text in texts for span in text.spans))


def warnings_of(row: Iterable[Choice]) -> list[str]:
    names = {name for choice in row for name in choice.warnings}
    return [name for name in WARNINGS if name in names]
