"""Find the numbers that a text writes in digits or in English words, and what each may stand for."""

import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from functools import cache
from typing import Literal, NamedTuple

from aan_plugin.text.pipeline.notation import WORD_END, Notation, notation_of, values_in_words

MAX_LENGTH = 64
"""A longer number is compared as text."""

_FRACTIONS = "¼-¾⅐-⅞"
NUMERAL = re.compile(rf"[\d{_FRACTIONS}]")
_SPACE = r"[ \xa0\u2009\u202f]"
_NUMBER = re.compile(
    rf"""(?=[\d.{_FRACTIONS}])(?:
        (?P<fraction> (?:\d{{1,3}}[ ]?)?[{_FRACTIONS}] | (?<!/)(?:\d{{1,3}}[ ])?[1-7]/[2-8](?![\d/]) )
      | [0-2]?\d[ ]?h[ ]?[0-5]\d(?!\d)
      | (?: \d{{1,3}}(?:{_SPACE}\d{{3}}(?!\d))+ | (?<![^\s($])\.\d+ | \d+ )
        (?: (?:[.,:٫٬]|[ ]@[.,]@[ ])\d+ | (?:['’]|(?<=[. ]\d{{3}}){_SPACE})\d{{3}}(?!\d) | [ ][.,][ ]\d+ )*
    )""",
    re.VERBOSE,
)
_CONTEXT = 24  # characters on each side of a number
_CURRENCY_SIGN = "[$€£¥₠-₿]"
_MINUS = re.compile(rf"(?:^|(?<![\d%])\s|[(\[=:~≈\x02])([-−–](?:{_CURRENCY_SIGN}|%)?|{_CURRENCY_SIGN}[-−])$")
MINUS_WORD = re.compile("minus|negative|below|unter null|moins|menos|meno|miinus|mínus|минус|eksi|负", re.IGNORECASE)
_PERHAPS_MINUS = re.compile(rf"(?:[-−–]|{MINUS_WORD.pattern}) ?{_CURRENCY_SIGN}?$")
_BELOW_ZERO = re.compile(r"\D*(?:below|minus|unter null|sous zéro|bajo cero)")
_AREA_UNIT = re.compile(r"(?<![^\W\d])[kcm]?m[23]$")
_MONEY = re.compile(rf"(?:{_CURRENCY_SIGN}|\b(?:usd|eur|gbp|chf|rs\.?)) ?$")
_SCALE_LETTERS = {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9, "t": 12, "tn": 12, "trn": 12}
_SCALE_LETTER = re.compile(rf" ?({'|'.join(_SCALE_LETTERS)}){WORD_END}")
_TIME = re.compile(r"([01]?\d|2[0-4])(?:(?:[:.]|h)([0-5]\d))?")
_CLOCK_WORD = re.compile(rf"[ -]?(?:([ap])\.?\s?m|uhr|o ?['’]clock|h|heures?|hod|hours|gmt|[時时点]){WORD_END}")
_DATE = re.compile(r"[0-3]?\d\.[0-3]?\d(?:\.\d\d|\.\d{4})?|\d{4}\.[01]?\d\.[0-3]?\d")
_DECADE_ENDING = re.compile(r" ?['’]s\b|s\b|-?er|-?[^\W\d]{1,2}\b(?<=[хеx])|-luv|-luk|['’]l|年代|\. (?:let|gad)")
_RANGE = re.compile(rf" ?(?:[-–/]|until|[^\W\d]{{1,4}}) ?{_CURRENCY_SIGN}?")
_LAST_WORD = re.compile(r"([^\W\d]+|§)\.? ?$")
_NEXT_WORD = re.compile(rf"[ -]?([^\W\d]+|[%°]|{_CURRENCY_SIGN})")
_LABEL_WORD = re.compile(
    r"(?:§|\bfig\.|\b(?:v|version|release|section|chapter|article|paragraph|clause|rule|item|step|figure|table"
    r"|appendix|exercise|equation)s?) ?$"
)
# Words that are no names, though they have a capital at the start of a sentence.
_QUANTIFIER = re.compile(
    r"\b(?:about|almost|an?|another|approximately|around|at|between|by|from|just|nearly|only|over|roughly|some|the"
    r"|under|with) $"
)
_MORE_UNITS = re.compile(rf"of|out|per|percentage|times|euros?|dollars?|{_CURRENCY_SIGN}")
_RANGE_OF_TIMES = re.compile(r" ?(?:[-–]|to|and|or|till|until) ?")

_UNITS = "one|two|three|four|five|six|seven|eight|nine"
_TEENS = "ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_SCALES = "thousand|million|billion|trillion"
_NUMBER_WORD = rf"(?:{_TENS}|{_TEENS}|{_UNITS}|hundred|{_SCALES})\b"
_SPELT_RUN = re.compile(rf"\b(?:a (?=hundred|{_SCALES}))?{_NUMBER_WORD}(?:(?:[ -]| and ){_NUMBER_WORD})*", re.I)
_BELOW_100 = f"(?:{_TENS}(?: (?:{_UNITS}))?|{_TEENS}|{_UNITS})"
_BELOW_1000 = f"(?:(?:a|{_BELOW_100})(?: hundred(?: (?:and )?{_BELOW_100})?)?)"
_CARDINAL = re.compile(
    "".join(f"(?:{_BELOW_1000} {scale} (?:and )?)?" for scale in reversed(_SCALES.split("|"))) + f"(?:{_BELOW_1000} )?"
)
_ABOVE_TWENTY = re.compile(f"{_TENS}|hundred|{_SCALES}")
# With these beside it, a cardinal is only a part of a fraction, an ordinal or a range with one scale word.
_PART_BEFORE = re.compile(r"\b(?:half|point|(?:quarter|third)s? of)[ -]$")
_PART_AFTER = re.compile(
    rf"[ -](?:and a (?:half|quarter)|point {_NUMBER_WORD}"
    r"|(?:and )?(?:first|second|third|(?:four|fif|six|seven|eigh|nin)th)\b"
    rf"|(?:to|or) (?:{_NUMBER_WORD}[ -]){{1,2}}(?:hundred|{_SCALES}))"
)
_RANGE_BEFORE = re.compile(rf"(?:\d|{_NUMBER_WORD}) (?:to|or) $")


class Time(NamedTuple):
    hour: int
    minute: int


class Number(NamedTuple):
    """A number in a text.

    A reading is a value, a `Time`, or the number as it is written. Two numbers agree if one of them means what the
    other could be.

    Attributes:
        start, end: the offsets of the digits, with their separators.
        outer: the offsets with the minus sign and the scale word too.
        digits: in ASCII, without the spaces that a tokeniser adds.
        value: signed and scaled. None if the language's notation gives it none.
        power: the power of ten of its scale word.
        could_be: all that it means, and the readings that hold only if the other text says so.
        parts: its values as several numbers, if it may be a date, a score or a list.
    """

    start: int
    end: int
    outer: tuple[int, int]
    digits: str
    kind: Literal["amount", "label", "time", "decade"]
    value: Decimal | None
    power: int
    means: frozenset[Hashable]
    could_be: frozenset[Hashable]
    parts: tuple[Decimal, ...] = ()


def find_numbers(text: str, notation: Notation | None, *, original: bool) -> list[Number]:
    """In order. Only an ``original`` has labels: in a translation, foreign notation is a mistake."""
    numbers: list[Number] = []
    for found in _NUMBER.finditer(text):
        if found[0] in ("2", "3") and _AREA_UNIT.search(text[max(found.end() - 4, 0) : found.end()]):
            continue
        number = _read(found, notation, original)
        if numbers and number.start - numbers[-1].outer[1] < 8:
            numbers[-1:] = _read_together(numbers[-1], number, text)
        else:
            numbers.append(number)
    return numbers


def find_spelt_numbers(text: str) -> list[Number]:
    """The English cardinals above twenty. Years ("nineteen ninety"), ordinals and fractions are left out."""
    lowered = text.lower()
    has_ending = "ty" in lowered or "llion" in lowered or "hundred" in lowered or "thousand" in lowered
    if not has_ending or not _ABOVE_TWENTY.search(lowered):
        return []
    numbers = []
    for found in _SPELT_RUN.finditer(text):
        (start, end), words = found.span(), found[0].lower().replace("-", " ")
        if words == "twenty" or not _ABOVE_TWENTY.search(words) or not _CARDINAL.fullmatch(words + " "):
            continue
        before, after = text[max(start - _CONTEXT, 0) : start].lower(), text[end : end + 2 * _CONTEXT].lower()
        shares_scale = re.search(f"hundred|{_SCALES}", words) and _RANGE_BEFORE.search(before)
        if shares_scale or _PART_BEFORE.search(before) or _PART_AFTER.match(after):
            continue
        value = max(values_in_words(words, notation_of("en")))
        readings = frozenset([value])
        numbers.append(Number(start, end, (start, end), f"{value:f}", "amount", value, 0, readings, readings))
    return numbers


def twelve_hour_times(numbers: list[Number], text: str, notation: Notation | None) -> dict[Number, Time]:
    """The numbers that "am" or "pm" makes one time of day, as it does both in "2 to 5 pm"."""
    times: dict[Number, Time] = {}
    for index, number in enumerate(numbers):
        figure = _TIME.fullmatch(number.digits) if number.kind == "time" else None
        half = _half_of_day(text[number.end : number.end + _CONTEXT].lower(), notation) if figure else ""
        if not figure or not half or int(figure[1]) > 12:
            continue
        hour = int(figure[1]) % 12 + 12 * (half == "p")
        first = numbers[max(index - 1, 0)]
        opening = _TIME.fullmatch(first.digits)
        if index and opening and int(opening[1]) <= 12 and _RANGE_OF_TIMES.fullmatch(text, first.end, number.start):
            hours_earlier = (hour - int(opening[1])) % 12
            times[first] = Time((hour - hours_earlier) % 24, int(opening[2] or 0))
        times[number] = Time(hour, int(figure[2] or 0))
    return times


def _half_of_day(after: str, notation: Notation | None) -> str:
    """The first letter of the "am" or "pm" that follows a number. In German, "am" is a preposition."""
    word = _CLOCK_WORD.match(after)
    is_preposition = word and word[0] == " am" and notation and notation.locale.language == "de"
    return word[1] or "" if word and not is_preposition else ""


def _read(found: re.Match[str], notation: Notation | None, original: bool) -> Number:
    text, (start, end) = found.string, found.span()
    digits = found[0] if found["fraction"] else _in_ascii(found[0], notation)
    if len(digits) > MAX_LENGTH:
        return Number(start, end, (start, end), digits, "label", None, 0, frozenset([digits]), frozenset([digits]))
    before, after = text[max(start - _CONTEXT, 0) : start].lower(), text[end : end + _CONTEXT].lower()
    figures = [_fraction(digits)] if found["fraction"] else _values(digits, notation)
    is_foreign = not figures
    if is_foreign and original:
        figures = _values(digits, None)

    powers, scale_length = _scale(before, after, notation)
    minus = _MINUS.search(before[-4:] if len(before) < 4 else "x" + before[-3:])
    values = [shifted(figure.copy_negate() if minus else figure, power) for power in powers for figure in figures]
    means: set[Hashable] = set(values)
    verbatim = (bool(minus), digits.replace(",", ".") if ":" in digits else digits, powers[0])
    could_be: set[Hashable] = {verbatim}
    if original and is_foreign:
        means.add(verbatim)
    if not minus and (_PERHAPS_MINUS.search(before[-10:]) or _BELOW_ZERO.match(after)):
        could_be.update(value.copy_negate() for value in values)
    if notation is None and _NEXT_WORD.match(after):  # it may be a scale word
        could_be.update(shifted(value, power) for value in values if abs(value) < 1000 for power in range(3, 13))

    kind: Literal["amount", "label", "time", "decade"] = "amount"
    if not minus and not powers[0]:
        times, possible_times = _times(digits, after, notation)
        means |= times
        could_be |= possible_times
        if times:
            kind = "time"
        elif years := _other_years(digits, before, after):
            could_be |= years
            kind = "decade" if _DECADE_ENDING.match(after) else kind
        elif original and (is_foreign or _is_label(found, digits, before, after, notation)):
            kind = "label"
            means = {verbatim} if _LABEL_WORD.search(before[-12:]) and "." in digits else means | {verbatim}
    outer = (start - len(minus[1]) if minus else start, end + scale_length)
    parts = _parts(digits, is_foreign, notation) if not minus and not powers[0] else ()
    value = values[0] if values else None
    return Number(
        start, end, outer, digits, kind, value, powers[0], frozenset(means), frozenset(means | could_be), parts
    )


def _in_ascii(written: str, notation: Notation | None) -> str:
    if not written.isascii():
        written = "".join(str(unicodedata.decimal(sign, sign)) for sign in written)
        written = re.sub(f"{_SPACE}|٬", " ", written).replace("٫", notation.decimal if notation else ".")
    return re.sub(r" @?([.,])@? | ?(h) ?", r"\1\2", written) if " " in written else written


def shifted(value: Decimal, power: int) -> Decimal:
    """Times a power of ten, with no rounding."""
    if not power:
        return value
    sign, digits, exponent = value.as_tuple()
    return Decimal((sign, digits, int(exponent) + power))


@cache
def _amount_pattern(decimal: str) -> re.Pattern[str]:
    group = f"([ '’{',' if decimal == '.' else '.'}])"  # one separator throughout
    grouped = rf"[1-9]\d{{0,2}}(?={group})(?:(?:\2\d{{3}})+|(?<!\d{{3}})(?:\2\d\d)+\2\d{{3}})"
    return re.compile(rf"({grouped}|\d*)(?:{re.escape(decimal)}(\d+))?")


def _values(digits: str, notation: Notation | None) -> list[Decimal]:
    """None or one, or up to two where the notation is not known."""
    if digits.isdecimal():
        return [Decimal(digits)]
    readings = (_amount_pattern(sign).fullmatch(digits) for sign in (notation.decimal if notation else ".,"))
    return [Decimal(re.sub(r"\D", "", found[1]) + (f".{found[3]}" if found[3] else "")) for found in readings if found]


def _fraction(written: str) -> Decimal:
    spelt = re.sub(f"[{_FRACTIONS}]", lambda sign: " " + unicodedata.normalize("NFKC", sign[0]), written)
    *whole, numerator, denominator = map(Decimal, re.findall(r"\d+", spelt))
    return sum(whole) + numerator / denominator


def _scale(before: str, after: str, notation: Notation | None) -> tuple[list[int], int]:
    """The powers of ten that the following words may stand for, the likeliest first, and the length of those words."""
    if notation and (word := notation.scale_word.match(after)):
        power = notation.scales.get(word[1] or word[2], 0)
        if word[2]:  # inflected, or another word such as "millionaires"
            return [power, 0], word.end()
        second = notation.scale_word.match(after, word.end())
        if second and (larger := notation.scales.get(second[1], 0)) > power:
            return [power + larger], second.end()
        return [power], word.end()
    if letter := _SCALE_LETTER.match(after):
        power = _SCALE_LETTERS[letter[1]]
        if _MONEY.search(before) or len(letter[1]) > 1:
            return [power], letter.end()
        return [0, power], 0  # 5m may be metres
    return [0], 0


def _times(digits: str, after: str, notation: Notation | None) -> tuple[set[Hashable], set[Hashable]]:
    """What it means as a time of day if it is written as one, and what it could be."""
    time = _TIME.fullmatch(digits)
    if not time:
        return set(), set()
    hour, minute = int(time[1]), int(time[2] or 0)
    clock_word = _CLOCK_WORD.match(after)
    if clock_word and notation and notation.locale.language == "de" and clock_word[0] == " am":
        clock_word = None
    if clock_word and clock_word[1] and hour <= 12:
        hours = [hour % 12 + 12 * (clock_word[1] == "p"), hour]
    else:
        hours = [hour % 24, (hour + 12) % 24] if hour <= 12 else [hour % 24]
    possible: set[Hashable] = {Time(each, minute) for each in hours}
    if not clock_word and not re.search("[:h]", digits):
        return set(), possible
    if not minute:
        possible |= {Decimal(hour), Decimal(hours[0])}
    return {Time(hours[0], minute)}, possible


def _other_years(digits: str, before: str, after: str) -> set[Decimal]:
    """With or without the century, for the 1990s, the 90s and '95."""
    if len(digits) not in (2, 4) or not digits.isdecimal():
        return set()
    is_decade = digits[-1] == "0" and _DECADE_ENDING.match(after)
    if len(digits) == 4:
        return {Decimal(digits[2:])} if is_decade else set()
    return (
        {Decimal(century + digits) for century in ("19", "20")} if is_decade or before.endswith(("'", "’")) else set()
    )


def _is_label(found: re.Match[str], digits: str, before: str, after: str, notation: Notation | None) -> bool:
    """Whether it names rather than counts: a version, a section, an IP address, a phone number."""
    if digits.isdecimal():
        return False
    next_word = _NEXT_WORD.match(after)
    has_unit = next_word and (_MORE_UNITS.fullmatch(next_word[1]) or (notation and next_word[1] in notation.units))
    if has_unit or _MONEY.search(before) or _QUANTIFIER.search(before):
        return False
    if re.fullmatch(r"(?:[12]?[1-9]?\d\.|[12]0\d\.){3}\d{1,3}", digits) and not digits.endswith("000"):
        return True
    if " " in digits:
        return bool(re.search(r"(?:\+|\d\)? )$", before))
    if not re.fullmatch(r"\d+\.\d\d?", digits):
        return False
    text, start = found.string, found.start()
    name = _LAST_WORD.search(text[max(start - _CONTEXT, 0) : start])
    follows_name = name is not None and not name[0].endswith(". ") and not (name[1].islower() and name[0][-1] == " ")
    is_heading = not before and re.match(r"\.? [A-Z][a-z]", text[found.end() : found.end() + 4]) is not None
    return follows_name or is_heading or _LABEL_WORD.search(before) is not None


def _parts(digits: str, is_foreign: bool, notation: Notation | None) -> tuple[Decimal, ...]:
    if digits.isdecimal():
        return ()
    is_list = re.fullmatch(r"\d+(?:[ :/h]\d+)+|\d\d?(?:,\d\d?){2,}|\d{4}(?:[.,]\d{4})+", digits)
    if is_list or (is_foreign and _DATE.fullmatch(digits)):
        return tuple(map(Decimal, re.findall(r"\d+", digits)))
    if " " in digits:
        return tuple(value for part in digits.split() for value in _values(part, notation)[:1])
    return ()


def _read_together(first: Number, second: Number, text: str) -> list[Number]:
    """Neighbours lend each other meaning: 1億2000万 is one number, and so is each end of "5 to 6 million"."""
    gap = text[first.outer[1] : second.start]
    if first.value is None:
        return [first, second]
    if not gap and first.power > second.power and second.value is not None:
        total = frozenset([first.value + second.value])
        whole = first._replace(end=second.end, outer=(first.outer[0], second.outer[1]), power=second.power)
        return [whole._replace(value=first.value + second.value, means=total, could_be=total)]
    if first.power or not _RANGE.fullmatch(gap):
        return [first, second]
    if first.kind == "label" and second.kind == "amount" and not second.power and "." in second.digits:
        return [first, _also(second, {(False, second.digits, 0)})._replace(kind="label")]
    if second.power:
        return [_also(first, {shifted(first.value, second.power)}), second]
    if second.kind == "time":
        return [_also(first, {reading for reading in first.could_be if isinstance(reading, Time)}), second]
    if second.kind == "decade" and first.digits.isdecimal():
        return [_also(first, {*_other_years(first.digits, "", "s")}), second]
    if re.fullmatch(r"\d{4} ?[-–/] ?\d\d", first.digits + gap + second.digits):
        return [first, _also(second, {Decimal(first.digits[:2] + second.digits)})]
    return [first, second]


def _also(number: Number, readings: set[Hashable]) -> Number:
    return number._replace(means=number.means | readings, could_be=number.could_be | readings)
