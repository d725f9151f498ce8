"""Each check says how much of a translation is at fault, in about as many letters; 0 if it passes.

A check's name is that of the warning that a user gets if no repair mends it.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aan_plugin.text.languages import base_language
from aan_plugin.text.pipeline.alphabet import UNKNOWN_MARK
from aan_plugin.text.pipeline.currencies import invented_currencies
from aan_plugin.text.pipeline.lengths import expected_length, length
from aan_plugin.text.pipeline.masks import UNSPACED
from aan_plugin.text.pipeline.numbers import compare_numbers

SLIGHT = 10.0
"""The least that a failed check reports."""

_WRONG_NUMBER = 40.0
# Chosen on newstest2013 with t5-small. A translation's length scatters about as the root of the length.
_SCATTER = 4.0
_LONG, _SCATTER_WHEN_LONG = 200, 3.0
_COPIED_WORDS, _COPIED_SHARE = 5, 0.6
_LOOP = 3  # times in a row
_LONGEST_REPEAT = 12  # words

_WORD = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
_STOP_AT_END = re.compile(r"[.!?;:。！？；।؟…]\W*$")
_CLAUSE_MARK = re.compile("[;,.:–；，。：、،؛]")
_NO_FINAL_STOP = {"th", "lo"}
_STUTTER = re.compile(r"([^\W\d]{2,12}?-?)\1{3}")


class Pair(NamedTuple):
    """What the model read, and what it wrote."""

    source: str
    translation: str
    langs: tuple[str, str]


Faults = dict[str, float]
"""By the names of the checks that failed."""


def empty(pair: Pair) -> float:
    """Nothing but punctuation came out."""
    return 0 if any(map(str.isalnum, pair.translation)) else 2 * length(pair.source) + _WRONG_NUMBER


def incomplete(pair: Pair) -> float:
    """It is far shorter than its source, or is somewhat shorter and breaks off or has fewer clauses."""
    source_lang, target_lang = map(base_language, pair.langs)
    expected = expected_length(pair.source, (source_lang, target_lang))
    missing = expected - length(pair.translation)
    allowed = (_SCATTER_WHEN_LONG if expected > _LONG else _SCATTER) * math.sqrt(expected)
    breaks_off = _STOP_AT_END.search(pair.source[-8:]) and pair.translation[-1:].isalnum()
    if breaks_off and target_lang not in _NO_FINAL_STOP:
        allowed = 0 if expected > _LONG else allowed / 2
    if ";" in pair.source and pair.source[:-1].count(";") > len(_CLAUSE_MARK.findall(pair.translation[:-1])):
        allowed = 0
    return SLIGHT + missing - allowed if missing > max(allowed, SLIGHT) else 0


def untranslated(pair: Pair) -> float:
    """Most of it, or a stretch of ordinary words, is the source's own. Names, which have capitals, may be."""
    source_words, words = _WORD.findall(pair.source), _WORD.findall(pair.translation)
    pairs_of_source = set(itertools.pairwise(source_words))
    copied = {
        at + step for at, two in enumerate(itertools.pairwise(words)) if two in pairs_of_source for step in (0, 1)
    }
    ordinary = [words[at] for at in copied if words[at].islower()]
    is_copy = len(words) > 2 and words == source_words and (bool(ordinary) or "," not in pair.source)
    is_mostly_copy = len(ordinary) > 2 and len(ordinary) >= _COPIED_SHARE * sum(map(str.islower, source_words))
    if is_copy or is_mostly_copy or len(ordinary) >= _COPIED_WORDS:
        return SLIGHT + sum(len(words[at]) for at in copied)
    return 0


def loop(pair: Pair) -> float:
    """It repeats itself where its source does not."""
    repeated = _repeated_letters(pair.translation)
    return SLIGHT + repeated if repeated and repeated > 2 * _repeated_letters(pair.source, _LOOP - 1) else 0


def _repeated_letters(text: str, times: int = _LOOP) -> int:
    """The letters in the longest run of repeats: of a few words that many times in a row, or of a long phrase twice."""
    words = _WORD.findall(text.lower())
    longest = max((len(match[0]) for match in _STUTTER.finditer(text)), default=0)
    repeats_no_pair = len(set(itertools.pairwise(words))) == len(words) - 1
    if len(words) - len(set(words)) < times - 1 or (times > 2 and repeats_no_pair):
        return longest
    for period in range(1, min(_LONGEST_REPEAT, len(words) // 2) + 1):
        needed = period * (times - 1) if period < _COPIED_WORDS else period
        run = letters = 0
        for word, earlier in zip(words[period:], words, strict=False):
            run, letters = (run + 1, letters + len(word)) if word == earlier else (0, 0)
            if run >= needed:
                longest = max(longest, letters)
    return longest


def number(pair: Pair) -> float:
    """A number has another value or another currency, is lost, or is made up."""
    missing, invented = compare_numbers(*pair)
    return _WRONG_NUMBER * (len(missing) + len(invented) + len(invented_currencies(*pair)))


def unknown(pair: Pair) -> float:
    """The model wrote its unknown piece, and no letter fitted there."""
    return 2 * SLIGHT * pair.translation.count(UNKNOWN_MARK)


CHECKS: Sequence[Callable[[Pair], float]] = (empty, loop, untranslated, incomplete, number, unknown)


def check(pair: Pair) -> Faults:
    """An empty translation has no other fault."""
    if fault := empty(pair):
        return {empty.__name__: fault}
    return {each.__name__: fault for each in CHECKS[1:] if (fault := each(pair))}


def worst_of(parts: Sequence[Faults], whole: Faults) -> Faults:
    """A sentence's faults: parts that each pass may still fail together."""
    total: Counter[str] = Counter()
    for faults in parts:
        total.update(faults)  # type: ignore[arg-type]
    return {name: max(total[name], whole.get(name, 0)) for name in [*total, *whole]}
