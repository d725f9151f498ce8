"""Spells the capitals that a model's vocabulary lacks.

T5 has ä and ö but no Ä or Ö, and was trained to write the unknown piece there: `<unk>sterreich`. With that piece
banned it picks another word. So it may write it, and the letter is the one whose lower-case word it finds likeliest.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from aan_plugin.text.pipeline.alphabet import UNKNOWN_MARK, Alphabet
from aan_plugin.text.pipeline.parts import Draft, Searcher

_UNKNOWN_INITIAL = re.compile(rf"(?<![\w{UNKNOWN_MARK}]){UNKNOWN_MARK}(\w*)(?![\w{UNKNOWN_MARK}])")
_RARE_LETTER = 0.0003  # of a language's letters; rarer ones stand only in foreign names
_MOST_LETTERS = 12  # a model that lacks more has no capitals at all, or another script
_LEAST_LIKELY = -6.0  # nats for each piece after the letter; below it, the unknown piece was something else


def missing_capitals(alphabet: Alphabet) -> list[str]:
    """The language's letters that the model has only in lower case."""
    letters = _letters_of(alphabet.lang)
    missing = [letter for letter in letters if alphabet.has(letter) and not alphabet.has(letter.upper())]
    return missing if len(missing) <= _MOST_LETTERS else []


@cache
def _letters_of(lang: str) -> list[str]:
    """Those that have a capital, as its names of countries, languages and currencies show them."""
    from babel import Locale, localedata

    if not lang or not localedata.exists(lang):
        return []
    locale = Locale.parse(lang)
    names = "".join([*locale.territories.values(), *locale.languages.values(), *locale.currencies.values()])
    counts = Counter(letter for letter in names.lower() if len(letter.upper()) == 1 and letter.upper() != letter)
    return sorted(letter for letter, count in counts.items() if count >= _RARE_LETTER * counts.total())


def spell_capitals(drafts: Sequence[Draft], letters: Sequence[str], target: Alphabet, searcher: Searcher) -> None:
    """Put a capital in the place of each unknown piece that starts a word, where one fits."""
    gaps = [
        (draft, rank, gap)
        for draft in drafts
        for rank, output in enumerate(draft.outputs)
        if UNKNOWN_MARK in output.text
        for gap in _UNKNOWN_INITIAL.finditer(output.text)
    ]
    if not gaps or not letters:
        return
    sources, targets, word_starts = [], [], []
    for draft, _, gap in gaps:
        before = gap.string[: gap.start()]
        word_starts.append(len(target.encode(before.rstrip())) - 1)
        sources += [draft.ids] * len(letters)
        targets += [target.encode(before + letter + gap[1]) for letter in letters]
    scores = iter(searcher.score(sources, targets))
    for (draft, rank, gap), start in zip(gaps, word_starts, strict=True):
        words = {letter: next(scores)[start:-1] for letter in letters}
        best = max(letters, key=lambda letter: words[letter].sum())
        if _fits(best + gap[1], words[best][1:].tolist(), target):
            output = draft.outputs[rank]
            text = output.text[: gap.start()] + best.upper() + output.text[gap.start() + 1 :]
            draft.outputs[rank] = output._replace(text=text)


def _fits(word: str, later_scores: list[float], target: Alphabet) -> bool:
    """The word's first piece is unlikely in any case, since the model wanted a capital."""
    if len(word) == 1:
        return len(target.encode(word)) == 2  # it has a piece of its own, as French "à" has
    return sum(later_scores) >= _LEAST_LIKELY * max(len(later_scores), 1)
