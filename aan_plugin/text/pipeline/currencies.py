"""Find the prices in a translation whose currency is not its source's."""

import re
from collections import defaultdict
from decimal import Decimal
from functools import cache

from aan_plugin.text.pipeline.notation import (
    WORD_END,
    WORD_START,
    Notation,
    any_of,
    currency_names,
    notation_of,
)
from aan_plugin.text.pipeline.numerals import (
    NUMERAL,
    Number,
    find_numbers,
)


def invented_currencies(source: str, translation: str, langs: tuple[str, str]) -> list[tuple[int, int]]:
    """The offsets of each currency beside a number that the source lacks, or gives that number in another currency."""
    if not NUMERAL.search(translation):
        return []
    source_notation, target_notation = map(notation_of, langs)
    if not _currency_pattern(target_notation).search(translation):
        return []
    prices = _prices(translation, target_notation)
    stated: defaultdict[Decimal | None, set[str]] = defaultdict(set)
    for number, _, currencies in _prices(source, source_notation):
        stated[number.value] |= currencies
    mentioned = _mentioned_currencies(source, source_notation) | _mentioned_currencies(source, target_notation)
    for number in find_numbers(source, source_notation, original=True):
        beginning = source[number.outer[1] : number.outer[1] + 8].lstrip(". \xa0").lower()[:3]
        mentioned |= _currency_beginnings(source_notation).get(beginning, set())
    invented = set()
    for number, offsets, currencies in prices:
        expected = stated.get(number.value)
        if currencies.isdisjoint(expected or mentioned) and (expected or source_notation is not None):
            invented.add(offsets)
    return sorted(invented)


@cache
def _currency_beginnings(notation: Notation | None) -> dict[str, set[str]]:
    """By their first three letters, which inflection leaves alone: the Finnish "punta" becomes "punnan"."""
    beginnings: dict[str, set[str]] = {}
    for name, currencies in currency_names(notation).items():
        beginnings.setdefault(name[:3], set()).update(currencies)
    return beginnings


@cache
def _currency_pattern(notation: Notation | None) -> re.Pattern[str]:
    """A sign, a code, a short name, or a long name with its ending. The last group that matches is the name."""
    names = currency_names(notation)
    signs = any_of(name for name in names if not name.isalpha())
    codes = any_of(name for name in names if name.isupper())
    words = [name for name in names if name.isalpha() and not name.isupper()]
    long, short = any_of(word for word in words if len(word) > 3), any_of(word for word in words if len(word) <= 3)
    name = rf"(?i:(?!europ|европ|fran[ckç][eaof](?!n\b))({long})[^\W\d]{{0,3}}?|({short}))"
    return re.compile(rf"({signs})|{WORD_START}(?:({codes})|{name}){WORD_END}")


def _meaning(found: re.Match[str], notation: Notation | None) -> frozenset[str]:
    names = currency_names(notation)
    name = found[found.lastindex or 0]
    return names.get(name) or names.get(name.lower(), frozenset())


def _mentioned_currencies(text: str, notation: Notation | None) -> set[str]:
    lowered = re.sub("europ|европ", "", text.lower())
    names = currency_names(notation)
    in_a_word = (names[name] for name in names if len(name) > 3 and name in lowered)
    as_a_word = (_meaning(found, notation) for found in _currency_pattern(notation).finditer(text))
    in_lower_case = (names.get(word.upper(), ()) for word in re.findall(r"(?<![a-z])[a-z]{3}(?![a-z])", lowered))
    return set().union(*in_a_word, *as_a_word, *in_lower_case)


def _prices(text: str, notation: Notation | None) -> list[tuple[Number, tuple[int, int], frozenset[str]]]:
    """Each number with a currency beside it, that currency's offsets, and what it may mean."""
    numbers = find_numbers(text, notation, original=True)
    starts = {number.start: number for number in numbers}
    ends = {number.outer[1]: number for number in numbers}
    prices = []
    for found in _currency_pattern(notation).finditer(text):
        start, end = found.span()
        lead = re.search(r"\.? ?(US[- ]?)?$|-$", text[max(start - 5, 0) : start], re.IGNORECASE)
        preceding = ends.get(start - len(lead[0])) if lead else None
        is_name = len(found[0]) > 3
        following = starts.get(end) or (None if preceding or is_name else starts.get(end + 1))
        is_whole = following is None or not found[0].islower() or text[end] == " "
        if (number := following or preceding) and is_whole and (currencies := _meaning(found, notation)):
            prices.append((number, (start - len(lead[1] or "") if lead else start, end), currencies))
    return prices
