"""Cuts a sentence between its clauses."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from aan_plugin.text.pipeline.lengths import length
from aan_plugin.text.pipeline.masks import CLOSER, MASK

# How well a boundary parts a sentence.
SEMICOLON, COLON, MAIN_CLAUSE, SUBORDINATE_CLAUSE, COMMA, CONJUNCTION = 6, 5, 4, 3, 2, 1

_CLOSERS = rf"[\"'”’»)\]{CLOSER}]{{0,8}}"
_BOUNDARY = re.compile(
    rf"(?P<semicolon>[;؛]{_CLOSERS} |；{_CLOSERS} ?)|(?P<colon>:{_CLOSERS} |：{_CLOSERS} ?| (?:[–—]|--?) )"
    rf"|(?P<comma>[,،]{_CLOSERS} |[，、]{_CLOSERS} ?)| "
)
# "And" and "or" come first.
_COORDINATORS = {
    "en": "and or nor but yet so however",
    "de": "und oder aber doch denn sondern",
    "fr": "et ou mais donc car",
    "es": "y o pero sino",
}
_SUBORDINATORS = {
    "en": "which who while whereas although though because when where if unless until since as with including",
    "de": "dass weil während obwohl wenn als wobei nachdem damit ob",
    "fr": "qui dont parce tandis lorsque quand si alors bien",
    "es": "que porque mientras aunque cuando si donde",
}
# "You may not copy it; sell it; or lend it": each item needs the lead-in, or it would become an order.
_PROHIBITION = re.compile(
    r"(?:^|(?<=[;:] ))(?P<lead_in>[^;:]{0,80}?"
    r"\b(?:(?:may|must|shall|should|can|will|do) ?not|[a-z]+n['’]t|never|not to))"
    r"\b:? (?=.*[;,] n?or )",
    re.IGNORECASE,
)
_ENGLISH_SUBJECT = re.compile(
    r"(?:(?:n?or|and|but) )?(?:[A-Z\d\W]|(?:the|an?|this|that|these|those|it|he|she|they|we|you|there|his|her|its|their"
    r"|our|your|my|if|when|however|in|on|at|for|as|some|many|most|all|no|which|who|because|while|unless)\b)"
)
_NEXT_WORD = re.compile(r"\w+")
_SHORTEST_CLAUSE = 12  # letters
_BALANCE = 4  # in ranks, what a cut at the very end of the sentence loses against one in its middle


class Boundary(NamedTuple):
    """``offset`` is where the next clause starts, and ``share`` how much of the sentence lies before it.

    ``lead_in`` are the words that the next clause needs in order to stand alone.
    """

    offset: int
    rank: int
    share: float
    lead_in: str = ""


def halved(text: str, lang: str, least_rank: int = CONJUNCTION) -> list[str]:
    """The text in two, cut at the best boundary near its middle; or whole, if it has none of that rank.

    A prohibition is cut into all its items.
    """
    boundaries = [boundary for boundary in _boundaries(text, lang) if boundary.rank >= least_rank]
    if not boundaries:
        return [text]
    best = max(boundaries, key=lambda boundary: boundary.rank - _BALANCE * abs(2 * boundary.share - 1))
    if not best.lead_in:
        return [text[: best.offset], text[best.offset :]]
    starts = [boundary.offset for boundary in boundaries if boundary.lead_in]
    first, *items = (text[start:end] for start, end in pairwise([0, *starts, len(text)]))
    return [first, *(f"{best.lead_in} {re.sub('^(?:n?or|and) ', '', item)}" for item in items)]


def _boundaries(text: str, lang: str) -> Iterator[Boundary]:
    """Those outside brackets, with a few words on each side."""
    coordinators, subordinators = _COORDINATORS.get(lang, "").split(), _SUBORDINATORS.get(lang, "").split()
    depths = list(accumulate(text, _depth_after, initial=0))
    prohibition = _PROHIBITION.search(text) if lang == "en" else None
    is_list = _is_list(text, coordinators)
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
            rank = COMMA if is_list else SEMICOLON if match["semicolon"] else COLON
        elif word in coordinators or word in subordinators:
            rank = CONJUNCTION
        else:
            continue
        if not prohibition or position < prohibition.end() or _ENGLISH_SUBJECT.match(text, position):
            yield Boundary(position, rank, before / total)
        elif position > prohibition.end() and (match["semicolon"] or word in ("or", "nor")) and rank > CONJUNCTION:
            lead_in = MASK.sub("", prohibition["lead_in"])
            yield Boundary(position, MAIN_CLAUSE, before / total, lead_in)


def _is_list(text: str, coordinators: list[str]) -> bool:
    """Whether its semicolons part the items of one clause, the last of which starts with "and" or "or"."""
    first, *items = text.split("; ")
    has_last_item = bool(items) and items[-1].partition(" ")[0] in coordinators[:2]
    return has_last_item and (len(items) > 1 or ":" in first)


def _depth_after(depth: int, character: str) -> int:
    return max(0, depth + (character in "([（") - (character in ")]）"))
