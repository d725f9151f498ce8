"""Check that a translation has its source's numbers, by value, and put right those that it has not."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from aan_plugin.text.languages import base_language
from aan_plugin.text.pipeline.notation import (
    WORD_END,
    WORD_START,
    Notation,
    any_of,
    can_read,
    can_spell,
    currency_names,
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

__all__ = [
    "Mismatch",
    "Number",
    "bare_in_notation",
    "compare_numbers",
    "corrected",
    "in_notation",
    "invented_currencies",
    "plain_numbers",
]

_OFTEN_SPELT_OUT = 20  # up to here, a number may be a word that we cannot read
_SCALE_WORDS = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion", "tn": "trillion"}

_AM_OR_PM = re.compile(r"[ -]?[ap](?:\s?m\b|\.\s?m\b(?:\.(?!$))?)", re.IGNORECASE)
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
_GERMAN_YEARS = re.compile(r"(?<=\b[Dd](?:en|er|ie) )(Jahren?) $")
_SIGN_OF_AMOUNT = re.compile("[$€£¥₠-₿%‰°]")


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
            invented = _bare_decades(source, translation, langs)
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


def _bare_decades(source: str, translation: str, langs: tuple[str, str]) -> list[Number]:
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
            exact = _metric_values(number, other, source, translation)
            if other.value and any(abs(value / other.value - 1) < _CONVERSION_TOLERANCE for value in exact):
                invented.remove(other)
                break
        else:
            left.append(number)
    return Mismatch(left, invented)


def _metric_values(number: Number, other: Number, source: str, translation: str) -> list[Decimal]:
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
        edits = [_as_german_decade(number, translation) for number in _bare_decades(source, translation, langs)]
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
    if _metric_values(right, wrong, source, translation):  # the unit is another, too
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
