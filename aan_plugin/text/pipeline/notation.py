"""How a language writes numbers, in digits and in words. From the Unicode CLDR, and loaded on first use."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from aan_plugin.text.languages import base_language, standard_code
from aan_plugin.text.pipeline.masks import UNSPACED

if TYPE_CHECKING:
    from babel import Locale

WORD_START = rf"(?<![^\W\d_{UNSPACED}])"
WORD_END = rf"(?![^\W\d_{UNSPACED}])"

_CJK_SCALES = {"百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
# What the CLDR lacks: scale words with their powers of ten, and words that stand for a number.
_MORE_SCALES = {
    "en": {"hundred": 2, "lakh": 5, "crore": 7, "mln": 6, "bln": 9},
    "de": {"hundert": 2, "tsd": 3, "mill": 6},
    "ro": {"sută": 2, "sute": 2},
    "zh": _CJK_SCALES,
    "ja": _CJK_SCALES,
}
_MORE_WORDS = {
    "en": "half=0.5 quarter=0.25 once=1 single=1 twice=2 double=2 both=2 dozen=12 decade=10 century=100 fortnight=14 "
    "noon=12 midday=12 midnight=0 midnight=12 midnight=24 nil=0 twenties=20 thirties=30 forties=40 fifties=50 "
    "sixties=60 seventies=70 eighties=80 nineties=90",
    "de": "halb=0.5 hälfte=0.5 einhalb=0.5 anderthalb=1.5 viertel=0.25 beide=2 doppel=2 dritt=3 dutzend=12 "
    "jahrzehnt=10 jahrhundert=100 mittag=12 mitternacht=0 mitternacht=12 mitternacht=24",
    "fr": "demi=0.5 moitié=0.5 quart=0.25 douzaine=12 midi=12 minuit=0",
    "es": "medio=0.5 media=0.5 mitad=0.5 docena=12",
}
_AND = {"en": "and a|and|of a|a", "de": "und", "es": "y", "pt": "e", "fr": "et", "nl": "en", "ro": "și|şi|de"}
_FEW_NUMBER_FORMS = {"de", "en", "es", "fr", "it", "nl", "pt", "ro"}  # their cardinals take no case endings
_DAY, _HOUR = 86_400, 3600  # seconds
_DAY_PERIOD_SLACK = 2  # hours by which usage strays from the CLDR's bounds
_ROMAN_NUMERALS = {
    "X" * tens + units: 10 * tens + count
    for tens in range(3)
    for count, units in enumerate(["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"])
}


@dataclass(frozen=True, slots=True, eq=False)
class Notation:
    """A language's way with numbers.

    Attributes:
        grouping: the size of the last group of digits, and of each before it: (3, 2) in India.
        scales: the power of ten of each scale word, in lower case.
        scale_word: matches a scale word as group 1, or else the stem of an inflected one as group 2.
        units: the names of units of measure, in lower case.
    """

    locale: "Locale"
    decimal: str
    group: str
    grouping: tuple[int, int]
    scales: dict[str, int]
    scale_word: re.Pattern[str]
    units: frozenset[str]

    def write(self, whole: str, fraction: str = "") -> str:
        """The digits before and after the decimal sign, with their separators."""
        last, other = self.grouping
        head = whole[:-last]
        groups = [head[max(end - other, 0) : end] for end in range(len(head), 0, -other)]
        return self.group.join([*reversed(groups), whole[-last:]]) + (self.decimal + fraction if fraction else "")


@lru_cache(maxsize=512)
def notation_of(lang: str) -> Notation | None:
    """None for a language that the CLDR lacks."""
    locale = _locale(lang)
    if locale is None:
        return None
    symbols = locale.number_symbols["latn"]
    words = {word: power for word, power in _scale_words(locale) if len(word) > 1 or not word.isascii()}
    words |= _MORE_SCALES.get(locale.language, {})
    stems = {stem(word): power for word, power in words.items() if len(word) > 4 or word in ("bin", "mil")}
    scale_word = re.compile(rf"[ \xa0\u202f-]?(?:({any_of(words)}){WORD_END}|({any_of(stems)})[^\W\d]*)", re.IGNORECASE)
    grouping = locale.decimal_formats[None].grouping
    return Notation(locale, symbols["decimal"], symbols["group"], grouping, stems | words, scale_word, _units(locale))


def _locale(lang: str) -> "Locale | None":
    from babel import Locale, UnknownLocaleError

    for code in (standard_code(lang), base_language(lang)):
        try:
            locale = Locale.parse(code, sep="-")
        except (ValueError, UnknownLocaleError):
            continue
        if locale.language == base_language(lang) or locale.language in ("fil", "nb"):
            return locale
    return None


def _scale_words(locale: "Locale") -> Iterator[tuple[str, int]]:
    for width in ("short", "long"):
        for patterns in locale.compact_decimal_formats.get(width, {}).values():
            for magnitude, pattern in patterns.items():
                if found := re.fullmatch(r"(0+)\s?([^0]+)", pattern.pattern.replace("'", "")):
                    yield found[2].rstrip(".").replace("\xa0", " ").lower(), len(magnitude) - len(found[1])


def _units(locale: "Locale") -> frozenset[str]:
    widths = (forms for unit in locale._data["unit_patterns"].values() for forms in unit.values())
    patterns = (pattern for forms in widths for pattern in forms.values())
    names = {pattern[3:].strip().lower() for pattern in patterns if pattern.startswith("{0}")}
    return frozenset(names - {"in", "a", "at"})


def stem(word: str) -> str:
    """Without the last vowel of a long word, which inflection changes."""
    return word[:-1] if len(word) > 4 and word[-1] in "aeıiouyýíаяыиеьй" else word


def any_of(words: Iterable[str]) -> str:
    """A regular expression for the longest of the words that fits."""
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"


def can_spell(notation: Notation | None) -> bool:
    return notation is not None and bool(_spellings(notation.locale.language))


def can_read(value: int, notation: Notation | None) -> bool:
    """Whether `values_in_words` can be trusted to find this value: it reads the language's own spelling of it."""
    from unicode_rbnf import RbnfEngine

    if notation is None or notation.locale.language not in _FEW_NUMBER_FORMS:
        return False
    spelt = RbnfEngine.for_language(notation.locale.language).format_number(value).text
    return Decimal(value) in values_in_words(spelt, notation)


def hours_named(text: str, notation: Notation) -> set[int]:
    """The hours that the text's words for parts of the day cover: 16 to 1 for German "abends"."""
    hours, pattern = _day_periods(notation)
    return {hour for name in pattern.findall(text.lower()) for hour in hours[name]}


@cache
def _day_periods(notation: Notation) -> tuple[dict[str, set[int]], re.Pattern[str]]:
    covered = {"am": range(12), "pm": range(12, 24), "midnight": range(1), "noon": range(12, 13)}
    for period, (rule, *_) in notation.locale.day_period_rules.get(None, {}).items():
        if "from" in rule:
            first, count = rule["from"] // _HOUR, (rule["before"] - rule["from"]) % _DAY // _HOUR
            covered[period] = range(first - _DAY_PERIOD_SLACK, first + count + _DAY_PERIOD_SLACK)
    hours: dict[str, set[int]] = {}
    for context in notation.locale.day_periods.values():
        for period, name in context["wide"].items():
            if not re.fullmatch(r"[ap]\W*m\W*", name.lower()):  # these are read with their number
                hours.setdefault(stem(name.lower()), set()).update(hour % 24 for hour in covered.get(period, ()))
    return hours, re.compile(any_of(hours))


def values_in_words(text: str, notation: Notation | None) -> Counter[Decimal]:
    """The numbers that a text gives other than in digits: spelt out, as months, or as Roman or raised numerals."""
    values = Counter(
        Decimal(_ROMAN_NUMERALS[word]) for word in re.findall(r"\b[IVX]+\b", text) if word in _ROMAN_NUMERALS
    )
    values.update(Decimal(unicodedata.digit(sign)) for sign in re.findall("[¹²³⁰⁴-⁹₀-₉]", text))
    if notation is None:
        return values
    lexicon = _lexicon(notation)
    lowered = text.replace("İ", "i").lower().replace("ı", "i")
    for found in lexicon.other_word.finditer(lowered):
        values.update(lexicon.others[found[1] or found[2]])
    for phrase in lexicon.phrase.finditer(lowered):
        words = lexicon.word.findall(phrase[0])
        is_start_of_another_word = len(phrase[0]) < 4 and re.match(
            r"[a-z]{3}", lowered[phrase.end() : phrase.end() + 3]
        )
        if not is_start_of_another_word:
            values.update(_added_up([lexicon.values[word] for word in words]))
    return values


def _added_up(terms: list[Decimal]) -> Iterator[Decimal]:
    """[2, 100, 5, 1000] is 205,000. A term that cannot continue a number starts the next."""
    summands: list[Decimal] = []
    for term in terms:
        last = summands[-1] if summands else None
        is_scale = term >= 100 and term == 10 ** term.adjusted()
        if is_scale or (term == 10 and last is not None and last < 10):  # 二十 is two tens
            smaller = [summand for summand in summands if summand < term]
            summands = [summand for summand in summands if summand > term] + [(sum(smaller) or 1) * term]
        elif last is not None and (term.adjusted() >= last.adjusted() or (10 < last < 20 and term >= 1)):
            yield sum(summands, Decimal())
            summands = [term]
        else:
            summands.append(term)
    yield sum(summands, Decimal())


@dataclass(frozen=True, slots=True)
class _Lexicon:
    values: dict[str, Decimal]  # the words that combine into a number
    word: re.Pattern[str]
    phrase: re.Pattern[str]
    others: dict[str, set[Decimal]]  # the words that stand alone: months, "noon"
    other_word: re.Pattern[str]


@cache
def _lexicon(notation: Notation) -> _Lexicon:
    language = notation.locale.language
    values = {word: Decimal(10) ** power for word, power in notation.scales.items()} | _spellings(language)
    others: dict[str, set[Decimal]] = {}
    for word, _, value in (entry.partition("=") for entry in _MORE_WORDS.get(language, "").split()):
        others.setdefault(word, set()).add(Decimal(value))
        if Decimal(value) % 1:
            values[word] = Decimal(value)
    for context in notation.locale.months.values():
        for width in ("wide", "abbreviated"):
            for month, name in context[width].items():
                others.setdefault(stem(name.lower().rstrip(".").replace("ı", "i")), set()).add(Decimal(month))
    if language == "fr":  # both spellings are in use
        values |= {word.replace("-et-", " et "): value for word, value in values.items()}
    if language == "ro":
        values |= {word.replace("ș", "ş"): value for word, value in values.items()}
    values = {stem(word): value for word, value in values.items()} | values
    word = _prefix_tree(values) or "(?!)"
    phrase = rf"{WORD_START}{word}(?:[ -]?(?:(?:{_AND.get(language, '(?!)')}) ?)?{word}){{0,12}}"
    long, short = [name for name in others if len(name) > 3], [name for name in others if len(name) <= 3]
    other_word = rf"{WORD_START}(?:({any_of(long)})|({any_of(short)}){WORD_END})"
    return _Lexicon(values, re.compile(word), re.compile(phrase), others, re.compile(other_word))


def _prefix_tree(words: Iterable[str]) -> str:
    """As ``any_of``, in a form that stays quick with thousands of words."""
    endings: dict[str, list[str]] = {}
    for word in words:
        endings.setdefault(word[:1], []).append(word[1:])
    may_end = endings.pop("", None) is not None
    branches = "|".join(re.escape(first) + _prefix_tree(rest) for first, rest in endings.items())
    if (len(endings) == 1 and not may_end) or not endings:
        return branches
    return f"(?:{branches})" + "?" * may_end


@cache
def _spellings(language: str) -> dict[str, Decimal]:
    """The one-word cardinals and ordinals, in every gender and case, from which larger numbers are built."""
    from unicode_rbnf import FormatPurpose, RbnfEngine
    from unicode_rbnf.engine import RbnfError

    if language not in RbnfEngine.get_supported_languages():
        return {}
    engine = RbnfEngine.for_language(language)
    spellings: dict[str, Decimal] = {}
    for number in [*range(20_000, 1000, -1000), *range(1000, 100, -100), *range(100, -1, -1)]:
        for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
            try:
                forms = engine.format_number(number, purpose).text_by_ruleset.values()
            except (ValueError, RbnfError):  # the language has no such rules
                continue
            spellings |= {form.lower().replace("ı", "i"): Decimal(number) for form in forms if _is_one_word(form)}
    return spellings


def _is_one_word(form: str) -> bool:
    return bool(form) and not re.search(r"[\s\d]", form)


# Currencies that share a name are one here. Each has its codes, the first of which lends its name, and its signs.
_CURRENCIES = {
    "dollar": ("USD CAD AUD NZD HKD SGD", "$ buck ドル"),
    "euro": ("EUR", "€"),
    "pound": ("GBP", "£ lb lbs quid sterling ポンド"),
    "yen": ("JPY", "¥ 円"),
    "yuan": ("CNY RMB", "¥ 元 renminbi"),
    "rupee": ("INR PKR", "₹ ₨ rs"),
    "franc": ("CHF", "fr sfr"),
    "ruble": ("RUB", "₽ rouble руб"),
    "peso": ("MXN ARS", "$ ₱"),
    "krone": ("DKK NOK SEK CZK", "kr kč crown koruna krona kronor"),
    "lira": ("TRY", "₺ tl"),
}


@cache
def currency_names(notation: Notation | None) -> dict[str, frozenset[str]]:
    """The currencies that each sign, code or stem of a name may mean. Codes are in capitals, the rest is not."""
    meanings: dict[str, frozenset[str]] = {}
    for currency, (codes, signs) in _CURRENCIES.items():
        names = [currency, *codes.split(), *signs.split()]
        if notation is not None:
            noun = _currency_noun(notation, codes.split()[0], currency)
            names += [] if noun.startswith(currency) else [noun]
        for name in map(stem, names):
            meanings[name] = meanings.get(name, frozenset()) | {currency}
    return meanings


def _currency_noun(notation: Notation, code: str, english: str) -> str:
    """The "pfund" of "Britisches Pfund": the word that is like English, or that other countries' money shares."""
    from difflib import SequenceMatcher

    names = notation.locale.currencies
    other_names = " ".join(name for other, name in names.items() if other[:2] != code[:2]).lower()
    words = re.split(r"[\s-]+", names.get(code, english).lower())
    likeness = {word: SequenceMatcher(None, word, english).ratio() for word in words}
    noun = max(words, key=lambda word: (likeness[word] > 0.7, len(word) > 3, other_names.count(word), -len(word)))
    return noun[-2:] if notation.locale.language == "zh" and len(noun) > 3 else noun  # without the country
