"""Text in capitals is shown to the model in its usual case, and its translation is put into capitals.

Two spans with no text enclose it, so that they find its translation as a pair of tags does.
"""

import itertools
import math
import re
from collections.abc import Iterator

from aan_plugin.text.pipeline.alphabet import Alphabet
from aan_plugin.text.pipeline.masks import CLOSER, OPENER, Masked, Span

_START, _END = Span("", OPENER, tag=True), Span("", CLOSER, tag=True)

_WORD = re.compile(r"(?:[^\W\d_]\.){2,}|\w+(?:['’]\w+)*")
_MAY_HAVE_CAPITALS = re.compile(r"[^\W\d_a-z]{2}")
_NO_VOWEL = re.compile(r"[b-df-hj-np-tv-xz]+|y+")  # as in YYYY-MM-DD
_NAME_MARGIN = 0.7  # nats by which a capital must make a word commoner
# One word in capitals is an acronym unless it is among the commonest: NOT and NEVER, but not WHO or SWIFT.
_COMMON_SHORT_WORD, _COMMON_WORD = math.log(1000), math.log(10_000)
_KNOWN_WORD = math.log(1_000_000)  # about the rarest that is one piece
_ENGLISH_DETERMINERS = {"the", "a", "an", "our", "your", "their", "its", "my"}
_ENGLISH_LOOK_ALIKES = {"US", "IT", "WHO"}  # after a determiner, they are no pronouns


def lower_capitals(sentence: Masked, source: Alphabet) -> Masked:
    """The sentence with each stretch of ordinary words in capitals enclosed, and in its usual case."""
    text = sentence.text
    if not any(pair.isupper() for pair in _MAY_HAVE_CAPITALS.findall(text)):
        return sentence
    words = list(_WORD.finditer(text))
    is_all_capitals = text.replace("ß", "").isupper()
    spellings: dict[int, str] = {}
    edges: list[tuple[int, int]] = []
    for run in [range(len(words))] if is_all_capitals else _runs_of_capitals(words):
        usual = [_usual_in_place(words, number, source) for number in run]
        is_ordinary = is_all_capitals or _is_shouted(usual, source)
        if is_ordinary and not _is_named_acronym(words, run, source):
            spellings |= {number: word for number, word in zip(run, usual, strict=True) if word != words[number][0]}
            edges.append((run[0], run[-1]))
    if not spellings:
        return sentence
    if 0 in spellings:
        spellings[0] = spellings[0][:1].upper() + spellings[0][1:]
    return _respelt(sentence, words, spellings, edges)


def raise_capitals(translation: Masked, lang: str) -> Masked:
    """Undo ``lower_capitals`` in a translation. Spans stay as they are."""
    if _START not in translation.spans:
        return translation
    items: list[str | Span] = []
    is_inside = False
    for item in translation.items():
        if item in (_START, _END):
            is_inside = item == _START
        else:
            items.append(_upper(item, lang) if is_inside and isinstance(item, str) else item)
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


def _upper(text: str, lang: str) -> str:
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


def _usual_in_place(words: list[re.Match[str]], number: int, source: Alphabet) -> str:
    word = words[number][0]
    if "." in word or (any(map(str.isdigit, word)) and not word[0].isdigit()):
        return word  # U.S. and MP3
    if source.lang == "en":
        if word.partition("'")[0].partition("’")[0] == "I":
            return word.capitalize()
        is_pronoun_here = not _follows_determiner(words, number) and (number > 0 or word != "US")
        if word in _ENGLISH_LOOK_ALIKES and not is_pronoun_here:
            return word
    return usual_case(word, source)


def _follows_determiner(words: list[re.Match[str]], number: int) -> bool:
    return number > 0 and words[number - 1][0].lower() in _ENGLISH_DETERMINERS


def _is_shouted(usual: list[str], source: Alphabet) -> bool:
    """Whether capitals amid other text are ordinary words, and not acronyms."""
    long_words = [word for word in usual if len(word) > 1 and not word.isdigit()]
    ordinary = [word for word in long_words if _is_ordinary(word, source)]
    if len(long_words) > 1:
        return sum(map(str.islower, ordinary)) > 1 and 2 * len(ordinary) >= len(long_words)
    if not ordinary or len(ordinary[0]) < 3 or not ordinary[0].islower():
        return False
    return source.rarity(ordinary[0]) < (_COMMON_SHORT_WORD if len(ordinary[0]) == 3 else _COMMON_WORD)


def _is_ordinary(word: str, source: Alphabet) -> bool:
    return not word.isupper() and not _NO_VOWEL.fullmatch(word) and source.rarity(word) < _KNOWN_WORD


def _is_named_acronym(words: list[re.Match[str]], run: range, source: Alphabet) -> bool:
    """As in "the START treaty", or "a fund (CARE)"."""
    word = words[run[0]]
    is_in_brackets = word.string[word.start() - 1 : word.start()] == "(" and len(words) > 1
    return len(run) == 1 and (is_in_brackets or (source.lang == "en" and _follows_determiner(words, run[0])))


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
        items += [_START] * (number in starts and not is_whole)
        items.append(spellings.get(number, word[0]))
        items += [_END] * (number in ends and not is_whole)
        items += gap.items()
    return Masked.of([_START, *items, _END] if is_whole else items)
