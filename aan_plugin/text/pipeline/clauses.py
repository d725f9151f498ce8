"""Cuts a sentence between its clauses. The cuts' texts, end to end, are the text that was cut."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from aan_plugin.text.pipeline.lengths import length
from aan_plugin.text.pipeline.masks import CLOSER

# How well a boundary parts a sentence.
SEMICOLON, COLON, MAIN_CLAUSE, SUBORDINATE_CLAUSE, COMMA, CONJUNCTION = 6, 5, 4, 3, 2, 1

_CLOSERS = rf"[\"'”’»)\]{CLOSER}]{{0,8}}"
_BOUNDARY = re.compile(
    rf"(?P<semicolon>[;؛]{_CLOSERS} |；{_CLOSERS} ?)|(?P<colon>:{_CLOSERS} |：{_CLOSERS} ?| (?:[–—]|--?) )"
    rf"|(?P<comma>[,،]{_CLOSERS} |[，、]{_CLOSERS} ?)| "
)
_COORDINATORS = {
    "en": "and but or yet so however",
    "de": "und aber oder doch denn sondern",
    "fr": "et mais ou donc car",
    "es": "y pero o sino",
}
_SUBORDINATORS = {
    "en": "which who while whereas although though because when where if unless until since as with including",
    "de": "dass weil während obwohl wenn als wobei nachdem damit ob",
    "fr": "qui dont parce tandis lorsque quand si alors bien",
    "es": "que porque mientras aunque cuando si donde",
}
_NEXT_WORD = re.compile(r"\w+")
_SHORTEST_CLAUSE = 12  # letters
_BALANCE = 4  # in ranks, what a cut at the very end of the sentence loses against one in its middle


class Boundary(NamedTuple):
    """``offset`` is where the next clause starts, and ``share`` how much of the sentence lies before it."""

    offset: int
    rank: int
    share: float


def halved(text: str, lang: str, least_rank: int = CONJUNCTION) -> list[str]:
    """The text in two, cut at the best boundary near its middle; or whole, if it has none of that rank."""
    boundaries = [boundary for boundary in _boundaries(text, lang) if boundary.rank >= least_rank]
    if not boundaries:
        return [text]
    best = max(boundaries, key=lambda boundary: boundary.rank - _BALANCE * abs(2 * boundary.share - 1))
    return [text[: best.offset], text[best.offset :]]


def _boundaries(text: str, lang: str) -> Iterator[Boundary]:
    """Those outside brackets, with a few words on each side."""
    coordinators, subordinators = _COORDINATORS.get(lang, "").split(), _SUBORDINATORS.get(lang, "").split()
    depths = list(accumulate(text, _depth_after, initial=0))
    total, before, position = length(text), 0.0, 0
    for match in _BOUNDARY.finditer(text):
        before += length(text[position : match.end()])
        position = match.end()
        is_in_brackets = depths[position] > 0 and depths[-1] == 0
        if is_in_brackets or min(before, total - before) < _SHORTEST_CLAUSE:
            continue
        following = _NEXT_WORD.match(text, position)
        word = following[0] if following else ""
        if match["comma"]:
            rank = MAIN_CLAUSE if word in coordinators else SUBORDINATE_CLAUSE if word in subordinators else COMMA
        elif match.lastgroup:
            rank = SEMICOLON if match["semicolon"] else COLON
        elif word in coordinators or word in subordinators:
            rank = CONJUNCTION
        else:
            continue
        yield Boundary(position, rank, before / total)


def _depth_after(depth: int, character: str) -> int:
    return max(0, depth + (character in "([（") - (character in ")]）"))
