"""Text in capitals is shown to the model in its usual case, and its translation is put into capitals.

Two spans with no text enclose it. Around a whole sentence they stay at its ends. Around a few stressed words, they make
placing.py find and raise the words that depend on those.
"""

import itertools
import math
import re
from collections.abc import Iterator

from aan_plugin.text.pipeline.alphabet import Alphabet
from aan_plugin.text.pipeline.masks import CLOSER, OPENER, Masked, Span

_START, _END = Span("", OPENER, tag=True), Span("", CLOSER, tag=True)
STRESS, END_OF_STRESS = Span("", OPENER, tag=True, markup=True), Span("", CLOSER, tag=True, markup=True)

_WORD = re.compile(r"(?:[^\W\d_]\.){2,}|\w+(?:['’]\w+)*")
_MAY_HAVE_CAPITALS = re.compile(r"[^\W\d_a-z]{2}")
_NO_VOWEL = re.compile(r"[b-df-hj-np-tv-xz]+|y+")  # as in YYYY-MM-DD
_NAME_MARGIN = 0.7  # nats by which a capital must make a word commoner
_KNOWN_WORD = math.log(1_000_000)  # about the rarest that is one piece
_SHOUT = 3  # ordinary words in a row; fewer are a name or a keyword, as ORDER BY is, unless they stress something
_ENGLISH_STRESS = re.compile(r"not|no|never|must|always|only|very|all|cannot|nothing|nobody|\w+n['’]t")
_DETERMINER = r"\b(?:THE|AN?|OUR|YOUR|THEIR|ITS|MY) "
_AFTER_PRONOUN = (
    r"(?:THE|AN?|YOUR?|OUR|TO|IN|ON|AT|FOR|WITH|BY|FROM|ABOUT|IF|AND|OR|ALL|NOW|TODAY|HERE|WHAT|HOW|WHY|THAT)\b"
)
# Where these are acronyms, and not the words that they look like.
_ENGLISH_LOOK_ALIKES = re.compile(
    rf"{_DETERMINER}(?P<after_determiner>US|IT|WHO)\b"
    rf"|(?<!LET )(?<!HELP )(?<!TELL )(?<!GIVE )(?<!SEND )(?<!SHOW )\b(?P<country>US)(?= (?!{_AFTER_PRONOUN})\w)"
    r"|\b(?P<computing>IT)(?= (?:SYSTEM|DEPARTMENT|SUPPORT|SERVICE|SECURITY|TEAM|STAFF|SECTOR|COMPAN|INDUSTR|JOB))"
    r"|\b(?P<agency>WHO)(?= (?:SAYS?|WARNS?|REPORTS?|URGES?|DECLARES?|CHIEF)\b(?!.*\?))"
    r"|(?<!HEARING )(?<!VISUAL )\b(?P<disease>AIDS)\b"
)


def lower_capitals(sentence: Masked, source: Alphabet) -> Masked:
    """The sentence with each stretch of ordinary words in capitals enclosed, and in its usual case."""
    text = sentence.text
    if not any(pair.isupper() for pair in _MAY_HAVE_CAPITALS.findall(text)):
        return sentence
    words = list(_WORD.finditer(text))
    is_all_capitals = text.replace("ß", "").isupper()
    spellings: dict[int, str] = {}
    edges: list[tuple[int, int]] = []
    look_alikes = _ENGLISH_LOOK_ALIKES.finditer(text) if source.lang == "en" else ()
    acronyms = {match.start(match.lastindex or 0) for match in look_alikes}
    for run in [range(len(words))] if is_all_capitals else _runs_of_capitals(words):
        usual = [_usual(words[number][0], words[number].start() in acronyms, source) for number in run]
        if is_all_capitals or _is_shouted(usual, source):
            spellings |= {number: word for number, word in zip(run, usual, strict=True) if word != words[number][0]}
            edges.append((run[0], run[-1]))
    if not spellings:
        return sentence
    if 0 in spellings:
        spellings[0] = spellings[0][:1].upper() + spellings[0][1:]
    return _respelt(sentence, words, spellings, edges)


def raise_capitals(translation: Masked, lang: str) -> Masked:
    """Undo ``lower_capitals`` in a translation. Spans stay as they are."""
    if all(span.text for span in translation.spans):
        return translation
    items: list[str | Span] = []
    is_inside = False
    for item in translation.items():
        if isinstance(item, str):
            items.append(upper(item, lang) if is_inside else item)
        elif item in (_START, _END):
            is_inside = item == _START
        elif item not in (STRESS, END_OF_STRESS):
            items.append(item)
    return Masked.of(items)


def usual_case(word: str, alphabet: Alphabet) -> str:
    """How the word is mostly written: `feed`, `Austria` or `NASA`. One that the model cannot read stays as it is."""
    lower = word.replace("I", "ı").replace("İ", "i").lower() if alphabet.lang in ("tr", "az") else word.lower()
    title = word[:1].upper() + lower[1:]
    rarities = {
        lower: alphabet.rarity(lower) - _NAME_MARGIN,
        title: alphabet.rarity(title),
        word: alphabet.rarity(word) - _NAME_MARGIN * (word == lower),
    }
    usual = min(rarities, key=rarities.__getitem__)
    return usual if rarities[usual] < math.inf else word


def upper(text: str, lang: str) -> str:
    return (text.replace("i", "İ") if lang in ("tr", "az") else text).upper()


def _runs_of_capitals(words: list[re.Match[str]]) -> Iterator[range]:
    """The numbers of each stretch of words in capitals, with the numbers between them."""
    first = last = -1
    for number, word in enumerate(words):
        if word[0].isupper():
            first, last = number if first < 0 else first, number
        elif not word[0].isdigit() and first >= 0:
            yield range(first, last + 1)
            first = -1
    if first >= 0:
        yield range(first, last + 1)


def _usual(word: str, is_acronym: bool, source: Alphabet) -> str:
    if is_acronym or "." in word or (any(map(str.isdigit, word)) and not word[0].isdigit()):
        return word  # U.S. and MP3 too
    if source.lang == "en" and re.match(r"I\b", word):
        return word.capitalize()
    return usual_case(word, source)


def _is_shouted(usual: list[str], source: Alphabet) -> bool:
    """Whether capitals amid other text are ordinary words, and not acronyms."""
    if source.lang == "en" and any(map(_ENGLISH_STRESS.fullmatch, usual)):
        return True
    long_words = [word for word in usual if len(word) > 1 and not word.isdigit()]
    ordinary = sum(
        not word.isupper() and not _NO_VOWEL.fullmatch(word) and source.rarity(word) < _KNOWN_WORD
        for word in long_words
    )
    return ordinary >= _SHOUT and 2 * ordinary > len(long_words)


def _respelt(
    sentence: Masked, words: list[re.Match[str]], spellings: dict[int, str], edges: list[tuple[int, int]]
) -> Masked:
    """``edges`` are the numbers of each enclosed stretch's first and last word."""
    starts, ends = ({edge[side] for edge in edges} for side in (0, 1))
    is_whole = edges == [(0, len(words) - 1)]
    between = [sentence.text[left.end() : right.start()] for left, right in itertools.pairwise(words)]
    opening, *gaps = sentence.share([sentence.text[: words[0].start()], *between, sentence.text[words[-1].end() :]])
    items = opening.items()
    for number, (word, gap) in enumerate(zip(words, gaps, strict=True)):
        items += [STRESS] * (number in starts and not is_whole)
        items.append(spellings.get(number, word[0]))
        items += [END_OF_STRESS] * (number in ends and not is_whole)
        items += gap.items()
    return Masked.of([_START, *items, _END] if is_whole else items)
