"""Spells a word with the pieces that a dictionary has, where the subword model makes one that it lacks."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from aan_plugin.text.vocabulary import Vocabulary

_LONGEST_PIECE = 32  # characters


def respell(word: str, known: Vocabulary, joiner: str = "") -> list[str]:
    """The likeliest pieces that leave the fewest characters unknown. Unknown neighbours stay together, as one piece.

    ``joiner`` ends each piece but the last.
    """

    def piece(start: int, end: int) -> str:
        return word[start:end] + (joiner if end < len(word) else "")

    # For each prefix of the word: its unknown characters, its cost, and where its last piece starts.
    best = [(0, 0.0, 0)]
    for end in range(1, len(word) + 1):
        unknown, cost, _ = best[end - 1]
        choices = [(unknown + 1, cost, end - 1)]
        for start in range(max(0, end - _LONGEST_PIECE), end):
            if (last := piece(start, end)) in known:
                unknown, cost, _ = best[start]
                choices.append((unknown, cost + known.cost(last), start))
        best.append(min(choices))

    spans: list[tuple[int, int]] = []
    end, before_unknown = len(word), False
    while end:
        start = best[end][2]
        is_unknown = piece(start, end) not in known
        spans.append((start, spans.pop()[1] if is_unknown and before_unknown else end))
        end, before_unknown = start, is_unknown
    return [piece(*span) for span in reversed(spans)]


class _Merged(NamedTuple):
    text: str
    halves: tuple["_Merged", ...] = ()  # the two that it was merged from


def unmerge(piece: str, known: Vocabulary, score: Callable[[str], float | None]) -> list[str]:
    """Undo the merges that made a piece of sentencepiece's BPE until its parts are known, as a smaller model would."""
    parts = [_Merged(letter) for letter in piece]
    while True:
        scores = [score(left.text + right.text) for left, right in pairwise(parts)]
        merges = [(-found, at) for at, found in enumerate(scores) if found is not None]
        if not merges:
            break
        _, at = min(merges)
        left, right = parts[at : at + 2]
        parts[at : at + 2] = [_Merged(left.text + right.text, (left, right))]

    pieces, waiting = [], parts[::-1]
    while waiting:
        text, halves = waiting.pop()
        if text in known or not halves:
            pieces.append(text)
        else:
            waiting += halves[::-1]
    return pieces
