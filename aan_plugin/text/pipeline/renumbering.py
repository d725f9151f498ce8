"""Rewrite a text's numbers: in another notation, in plain digits, or to the values that its source has."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal

from aan_plugin.text.languages import base_language
from aan_plugin.text.pipeline.notation import (
    Notation,
    notation_of,
)
from aan_plugin.text.pipeline.numbers import bare_decades, compare_numbers, metric_values
from aan_plugin.text.pipeline.numerals import (
    NUMERAL,
    Number,
    Time,
    find_numbers,
    find_spelt_numbers,
    shifted,
    twelve_hour_times,
)

_SCALE_WORDS = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion", "tn": "trillion"}
_AM_OR_PM = re.compile(r"[ -]?[ap](?:\s?m\b|\.\s?m\b(?:\.(?!$))?)", re.IGNORECASE)
_GERMAN_YEARS = re.compile(r"(?<=\b[Dd](?:en|er|ie) )(Jahren?) $")
_SIGN_OF_AMOUNT = re.compile("[$€£¥₠-₿%‰°]")


def in_notation(text: str, langs: tuple[str, str]) -> str:
    """With each amount in the target's notation. Years, versions, addresses, dates and times stay as they are.

    A text that is only a number in English words comes back in digits.
    """
    spelt = find_spelt_numbers(text) if base_language(langs[0]) == "en" else []
    if spelt and spelt[0].outer == (0, len(text)):
        return _in_digits(spelt[0], notation_of(langs[1]))
    return _in_notation(text, langs, lambda *_: True)


def bare_in_notation(text: str, langs: tuple[str, str]) -> str:
    """As `in_notation`, for a text with no words to tell an amount from a version: 3.10 stays as it is."""

    def needs_rewriting(number: Number, source: Notation) -> bool:
        around = text[max(number.start - 2, 0) : number.end + 2]
        may_be_version = source.decimal == "." and re.fullmatch(r"\d+\.(?:\d\d?|\d{4,})", number.digits)
        return not may_be_version or number.outer[0] < number.start or bool(_SIGN_OF_AMOUNT.search(around))

    return _in_notation(text, langs, needs_rewriting)


def _in_digits(spelt: Number, notation: Notation | None) -> str:
    """Four digits are not grouped, as they may be a year."""
    return notation.write(spelt.digits) if notation and len(spelt.digits) > 4 else spelt.digits


def _in_notation(text: str, langs: tuple[str, str], is_wanted: Callable[[Number, Notation], bool]) -> str:
    if not NUMERAL.search(text):
        return text
    source, target = map(notation_of, langs)
    if source is None or target is None:
        return text
    numbers = [number for number in find_numbers(text, source, original=True) if is_wanted(number, source)]
    return _replaced(text, [(number.start, number.end, _rewritten(number, text, source, target)) for number in numbers])


def _rewritten(number: Number, text: str, source: Notation, target: Notation) -> str:
    written = text[number.start : number.end]
    if written[0].isalpha():
        return _in_digits(number, target)
    if number.kind != "amount" or number.value is None or not re.fullmatch(r"[\d.,'’\s]+", written):
        return written
    whole, _, fraction = written.partition(source.decimal)
    if whole.isdecimal() or not whole:  # digits that the author did not group may be an id
        return (whole or "0") + (target.decimal + fraction.strip() if fraction else "")
    if " " in whole and not source.group.isspace():  # perhaps two numbers, and right in any language if not
        return whole + (target.decimal + fraction if fraction else "")
    return target.write(re.sub(r"\D", "", whole), fraction.strip())


def _replaced(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    pieces, position = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[position:start], new]
        position = end
    return "".join(pieces) + text[position:]


def corrected(source: str, translation: str, langs: tuple[str, str]) -> str | None:
    """With each wrong number replaced by the right one, or None unless it is clear which stands for which."""
    missing, invented = compare_numbers(source, translation, langs)
    edits = [_correction(right, wrong, source, translation, langs) for right, wrong in _pairs(missing, invented)]
    if not missing and tuple(map(base_language, langs)) == ("en", "de"):
        edits = [_as_german_decade(number, translation) for number in bare_decades(source, translation, langs)]
    if not edits or None in edits:
        return None
    result = _replaced(translation, filter(None, edits))
    return None if any(compare_numbers(source, result, langs)) else result


def _as_german_decade(year: Number, translation: str) -> tuple[int, int, str] | None:
    """The edit that makes "den 2010er Jahren" of "den Jahren 2010"."""
    years = _GERMAN_YEARS.search(translation, max(year.start - 8, 0), year.start)
    return (years.start(), year.end, f"{year.digits}er {years[1]}") if years else None


def _pairs(missing: list[Number], invented: list[Number]) -> list[tuple[Number, Number]]:
    """Each missing number with the only invented one that is like it. Empty if any is left over."""
    pairs: list[tuple[Number, Number]] = []
    for likeness in (_significant_digits, _sort_of_number):
        groups: defaultdict[str, tuple[list[Number], list[Number]]] = defaultdict(lambda: ([], []))
        for side, numbers in enumerate((missing, invented)):
            for number in numbers:
                groups[likeness(number)][side].append(number)
        missing, invented = [], []
        for rights, wrongs in groups.values():
            if len(rights) == len(wrongs) and (len(rights) == 1 or len({right.means for right in rights}) == 1):
                pairs += zip(rights, wrongs, strict=True)
            else:
                missing += rights
                invented += wrongs
    return [] if missing or invented else pairs


def _significant_digits(number: Number) -> str:
    return re.sub(r"\D", "", number.digits).strip("0")


def _sort_of_number(number: Number) -> str:
    if number.kind in ("time", "decade"):
        return number.kind
    return "year" if re.fullmatch(r"(?:1\d|20)\d\d", number.digits) and not number.power else "amount"


def _correction(
    right: Number, wrong: Number, source: str, translation: str, langs: tuple[str, str]
) -> tuple[int, int, str] | None:
    """The stretch of the translation to replace, and its new text."""
    source_notation, target = map(notation_of, langs)
    if re.match(r"(?:st|nd|rd|th)\b", translation[wrong.end : wrong.end + 3]):  # the ending depends on the number
        return None
    if metric_values(right, wrong, source, translation):  # the unit is another, too
        return None
    if right.kind == "time":
        time = next(reading for reading in right.means if isinstance(reading, Time))
        if _AM_OR_PM.match(translation, wrong.end):
            return None
        has_minutes = time.minute or not wrong.digits.isdecimal()
        return wrong.start, wrong.end, f"{time.hour}:{time.minute:02}" if has_minutes else str(time.hour)
    start, end = wrong.outer
    if right.kind != "amount" or right.value is None:
        return wrong.start, wrong.end, source[right.start : right.end]
    if source_notation is None or target is None:
        is_in_words = right.power or wrong.power or source[right.start].isalpha()
        return None if is_in_words else (wrong.start, wrong.end, source[right.start : right.end])

    sign = "-" * right.value.is_signed() + translation[start : wrong.start].strip("-−–")
    if source[right.start] == "." and re.fullmatch(r"\w\.", translation[max(start - 2, 0) : start]):
        start, sign = start - 1, " " + sign  # the dot of ".5", which a model joins to the word before it
    size = right.value.copy_abs()
    count = shifted(size, -wrong.power)
    if wrong.power and 1 < count < 1000 and wrong.digits != "1" and shifted(count, 3) % 1 == 0:
        return start, wrong.end, sign + _figure(count, target)
    if wrong.power and re.match(r"\. [^\W\d]|\. ?[€$£]", translation[end : end + 3]) and end - wrong.end <= 5:
        end += 1  # the dot of an abbreviated scale word
    return (
        start,
        end,
        sign + (_figure(size, target) if right.power else _rewritten(right, source, source_notation, target)),
    )


def _figure(value: Decimal, notation: Notation) -> str:
    whole, _, fraction = f"{value:f}".partition(".")
    return notation.write(whole, fraction.rstrip("0"))


def plain_numbers(text: str, lang: str) -> str:
    """The same text in forms that models get right more often: 1990s for 1990's, 47 for forty-seven."""
    if base_language(lang) != "en":
        return text
    notation = notation_of(lang)
    edits = [(number.start, number.end, _plain(number, text, notation)) for number in find_spelt_numbers(text)]
    numbers = find_numbers(text, notation, original=True)
    times = twelve_hour_times(numbers, text, notation)
    for number in numbers:
        half_of_day = _AM_OR_PM.match(text, number.end)
        after = text[number.end : number.end + 8]
        scale = text[number.end : number.outer[1]].strip().lower()
        if number.kind == "decade" and after.startswith(("'s", "’s")):
            edits.append((number.end, number.end + 1, ""))
        elif scale in _SCALE_WORDS:
            edits.append((number.end, number.outer[1], " " + _SCALE_WORDS[scale]))
        elif time := times.get(number):
            end = half_of_day.end() if half_of_day else number.end
            edits.append((number.start, end, f"{time.hour}:{time.minute:02}"))
        elif number.digits.startswith("."):
            edits.append((number.start, number.start, "0"))
    return _replaced(text, edits)


def _plain(spelt: Number, text: str, notation: Notation | None) -> str:
    """In digits, but for a last word such as "million"."""
    scale = re.search(r"(?:m|b|tr)illion$", text[spelt.start : spelt.end].lower())
    if scale and notation:
        return f"{notation.write(spelt.digits[: -notation.scales[scale[0]]])} {scale[0]}"
    return _in_digits(spelt, notation)
