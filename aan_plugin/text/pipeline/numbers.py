"""Check that a translation has its source's numbers, by value."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import NamedTuple

from aan_plugin.text.languages import base_language
from aan_plugin.text.pipeline.notation import (
    Notation,
    can_read,
    can_spell,
    hours_named,
    notation_of,
    values_in_words,
)
from aan_plugin.text.pipeline.numerals import (
    MINUS_WORD,
    NUMERAL,
    Number,
    Time,
    find_numbers,
    find_spelt_numbers,
    shifted,
    twelve_hour_times,
)

_OFTEN_SPELT_OUT = 20  # up to here, a number may be a word that we cannot read

_METRIC_FACTORS = {
    "inch": ("2.54", "25.4"),
    "f(?:oo|ee)?t": ("0.3048",),
    "yard": ("0.9144",),
    "mile|mph": ("1.609",),
    "ounce|oz": ("28.35",),
    "pound|lb": ("0.4536",),
    "gallon": ("3.785", "4.546"),
}
_METRIC_UNIT = re.compile(r"[ -]?(?:[kcm]?m\b|k?g\b|l\b|kilo|[cz]enti|milli[lm]|m[eè]t|gram|lit|км|кг|метр|кило)", re.I)
_CONVERSION_TOLERANCE = Decimal("0.15")
_MAX_CONVERSIONS = 8
_SMALLEST_RIVAL = 3  # the words for smaller numbers are also articles and pronouns

_BEFORE_DECADE = re.compile(r"(?:\b(?:the|my|your|his|her|our|their|early|late|mid)[ -]|['’])['’]?$", re.IGNORECASE)
# What shows that a number is a decade, of a century or of a life.
_DECADE_FORMS = {
    "de": r"\d['’ -]?(?:i?g)?er|[zß]iger|jahrzehnt|dekade|(?:anfang|mitte|ende|über|um die) \d0\b",
    "es": r"\b(?:los|años) ['’]?\d|d[eé]cada|decenio|tantos|\d0['’]?s",
    "fr": r"années|décennie|aine\b",
    "it": r"anni ['’]?\d|decennio|ina\b",
    "pt": r"(?:anos|dos|nos|seus) ['’]?\d|década|poucos",
    "ro": r"\banii|anilor|deceni|ceva|vreo|peste \d|jur de",
}


class Mismatch(NamedTuple):
    """The source's numbers that the translation lacks, and the translation's that nothing in the source explains."""

    missing: list[Number]
    invented: list[Number]


def compare_numbers(source: str, translation: str, langs: tuple[str, str]) -> Mismatch:
    """Any correct form of a number counts: another notation, a scale word, words, the 24-hour clock."""
    has_digits = NUMERAL.search(source) or NUMERAL.search(translation)
    missing, invented = _compare_digits(source, translation, langs) if has_digits else Mismatch([], [])
    if base_language(langs[0]) == "en":
        missing = missing + _changed_words(source, translation, langs, invented)
        if has_digits and not missing and not invented:
            invented = bare_decades(source, translation, langs)
    return Mismatch(missing, invented)


def _compare_digits(source: str, translation: str, langs: tuple[str, str]) -> Mismatch:
    source_notation, target_notation = map(notation_of, langs)
    given = find_numbers(source, source_notation, original=True)
    given = _with_versions_fixed(given, source, translation)
    written = find_numbers(translation, target_notation, original=False)
    if target_notation and (times := twelve_hour_times(given, source, source_notation)):
        given, written = _on_one_clock(given, times, written, translation, target_notation)
    missing, invented = _unpaired(given, written, lambda number: [number.value], lambda number: [number.value])
    missing, invented = _unpaired(missing, invented, lambda number: number.means, lambda number: number.could_be)
    missing, invented = _unpaired(missing, invented, lambda number: number.could_be, lambda number: number.means)
    if not missing and not invented:
        return Mismatch([], [])
    missing, invented = _unconverted(missing, invented, source, translation)
    missing, invented = (
        _unexplained(missing, invented, translation, target_notation),
        _unexplained(invented, missing, source, source_notation),
    )
    if not missing:  # a number may be said again for clarity, but not in the place of another
        in_source = {number.value for number in given} - {None}
        invented = [number for number in invented if number.value not in in_source]
    return Mismatch(missing, invented)


def _changed_words(source: str, translation: str, langs: tuple[str, str], invented: list[Number]) -> list[Number]:
    """The source's numbers in words for which the translation has another. With none, it may have an idiom."""
    spelt = find_spelt_numbers(source)
    if not spelt:
        return []
    source_notation, target_notation = map(notation_of, langs)
    in_words = values_in_words(translation, target_notation)
    written = find_numbers(translation, target_notation, original=False)
    present = {*in_words, *(reading for number in written for reading in number.could_be)}
    absent = [number for number in spelt if number.value not in present]
    if not absent:
        return []
    given = find_numbers(source, source_notation, original=True)
    explained = {*values_in_words(source, source_notation), *(each for number in given for each in number.could_be)}
    scales = {shifted(Decimal(1), number.power) for number in written}
    rivals = [value for value in in_words if value >= _SMALLEST_RIVAL and value not in explained | scales]
    if not rivals and not invented:
        return []
    readable = {value for value in {number.value for number in absent} if can_read(int(value or 0), target_notation)}
    return [
        number
        for number in absent
        if (invented or number.value in readable) and not (rivals and not invented and _factors(number, source))
    ]


def bare_decades(source: str, translation: str, langs: tuple[str, str]) -> list[Number]:
    """The translation's single years or ages that stand for a decade, as in "2010" for "the 2010s"."""
    form = _DECADE_FORMS.get(base_language(langs[1]))
    if not form or not re.search(r"0['’]?s\b", source) or re.search(form, translation.lower()):
        return []
    source_notation, target_notation = map(notation_of, langs)
    decades = {
        reading
        for number in find_numbers(source, source_notation, original=True)
        if number.kind == "decade" and _BEFORE_DECADE.search(source[max(number.start - 8, 0) : number.start])
        for reading in number.could_be
    }
    return [number for number in find_numbers(translation, target_notation, original=False) if number.value in decades]


def _on_one_clock(
    given: list[Number], times: dict[Number, Time], written: list[Number], translation: str, notation: Notation
) -> tuple[list[Number], list[Number]]:
    """Both sides' numbers, read so that 8 pm is no "8" unless the translation names that part of the day."""
    named = hours_named(translation, notation)
    strict = {time for time in times.values() if time.hour not in named and not 1 <= time.hour <= 12}
    marked = twelve_hour_times(written, translation, notation)

    def exact(number: Number, time: Time) -> Number:
        hour, minute = map(Decimal, time)
        whole_hours = [] if minute else [hour or Decimal(24), hour]
        means, could_be = frozenset([time]), frozenset([time, *whole_hours])
        parts = (hour, minute) if minute else ()
        return number._replace(kind="time", value=None, means=means, could_be=could_be, parts=parts)

    def as_written(number: Number) -> Number:
        if number in marked:
            return exact(number, marked[number]) if marked[number] in strict else number
        hour = re.match(r"\d{0,2}", number.digits)
        guesses = {time for time in strict if hour and hour[0] and time.hour != int(hour[0]) % 24}
        return number._replace(means=number.means - guesses, could_be=number.could_be - guesses)

    given = [exact(number, times[number]) if times.get(number) in strict else number for number in given]
    return given, list(map(as_written, written))


def _with_versions_fixed(numbers: list[Number], source: str, translation: str) -> list[Number]:
    """A label has no value if the word before it is not translated, and so is a name: Python 3.11 is not 3,11."""
    if all(number.kind != "label" for number in numbers):
        return numbers
    names = set(re.findall(r"\b(\w+) \d", translation))
    fixed = []
    for number in numbers:
        word = re.search(r"(\w+) $", source[max(number.start - 24, 0) : number.start])
        if number.kind == "label" and number.value is not None and "." in number.digits and word and word[1] in names:
            number = number._replace(means=number.means - {number.value}, could_be=number.could_be - {number.value})
        fixed.append(number)
    return fixed


_Readings = Callable[[Number], Iterable[Hashable]]


def _unpaired(
    ours: list[Number], theirs: list[Number], our_readings: _Readings, their_readings: _Readings
) -> tuple[list[Number], list[Number]]:
    """What is left on each side when numbers that share a reading are paired off."""
    if not ours or not theirs:
        return ours, theirs
    offers: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, number in enumerate(theirs):
        for reading in their_readings(number):
            if reading in number.could_be:
                offers[reading].append(index)
    taken: set[int] = set()
    left = []
    for number in ours:
        queues = [offers[reading] for reading in our_readings(number) if reading in number.could_be]
        for queue in queues:
            while queue and queue[0] in taken:
                queue.popleft()
        if partners := [queue[0] for queue in queues if queue]:
            taken.add(min(partners))
        else:
            left.append(number)
    return left, [number for index, number in enumerate(theirs) if index not in taken]


def _unconverted(missing: list[Number], invented: list[Number], source: str, translation: str) -> Mismatch:
    """Without the measures that were rightly made metric, as 1,000 feet is by 300 metres."""
    if len(missing) > _MAX_CONVERSIONS:
        return Mismatch(missing, invented)
    left, invented = [], list(invented)
    for number in missing:
        for other in invented:
            exact = metric_values(number, other, source, translation)
            if other.value and any(abs(value / other.value - 1) < _CONVERSION_TOLERANCE for value in exact):
                invented.remove(other)
                break
        else:
            left.append(number)
    return Mismatch(left, invented)


def metric_values(number: Number, other: Number, source: str, translation: str) -> list[Decimal]:
    """What ``other`` should be, if it has a metric unit and ``number`` an imperial one."""
    if number.value is None or not _METRIC_UNIT.match(translation, other.outer[1]):
        return []
    return [number.value * factor for factor in _factors(number, source)]


def _factors(number: Number, source: str) -> list[Decimal]:
    """What makes it metric, if it has an imperial unit."""
    unit = source[number.outer[1] : number.outer[1] + 8].lstrip(" -").lower()
    return [Decimal(factor) for name, factors in _METRIC_FACTORS.items() if re.match(name, unit) for factor in factors]


def _unexplained(numbers: list[Number], others: list[Number], text: str, notation: Notation | None) -> list[Number]:
    """Those that the other text gives neither in words nor in parts. ``others`` are its own unpaired numbers."""
    if not numbers:
        return []
    available = values_in_words(text, notation)
    if MINUS_WORD.search(text):
        available.update({value.copy_negate(): count for value, count in available.items() if value})
    for other in others:
        available.update(other.parts)
    separate = Counter(other.value for other in others if other.value is not None and not other.parts)
    left = []
    for number in numbers:
        readings = [reading for reading in number.could_be if isinstance(reading, Decimal) and available[reading] > 0]
        parts = Counter(number.parts)
        if readings:
            available[min(readings)] -= 1
        elif parts and all(available[part] + separate[part] >= count for part, count in parts.items()):
            available.subtract(parts)
        elif others or can_spell(notation) or number.value not in range(_OFTEN_SPELT_OUT + 1):
            left.append(number)
    return left
