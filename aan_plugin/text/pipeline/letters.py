"""Spells the capitals that a model's vocabulary lacks.

T5 has ä and ö but no Ä or Ö, and was trained to write the unknown piece there: `<unk>sterreich`. With that piece
banned it picks another word. So it may write it, and the letter is the one that makes the likeliest lower-case word.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aan_plugin.caching import cached_property
from aan_plugin.text.pipeline.alphabet import UNKNOWN_MARK, Sides
from aan_plugin.text.pipeline.parts import Draft, Searcher

_UNKNOWN_INITIAL = re.compile(rf"(?<![\w{UNKNOWN_MARK}]){UNKNOWN_MARK}(\w{{0,40}})(?![\w{UNKNOWN_MARK}])")
_MOST_MISSING = 0.8  # of the letters; a model that lacks more capitals writes in lower case
_RARE_LETTER = 0.0005  # of a language's letters; rarer ones stand only in foreign names
_SURE_START, _LONGEST_START = 4, 8  # letters
_KNOWN_LETTER = 1.5  # nats for each letter of a word's start that some piece spells likewise
_CLEAR_LEAD = 4.0  # nats

_Trials = list[tuple[str, str]]  # sources, each with a text to score


class _Gap(NamedTuple):
    """An unknown piece at the start of a word, and the letters that may stand there, with their merits."""

    draft: Draft
    rank: int
    match: re.Match[str]
    letters: dict[str, float]


class Speller:
    """``letters`` are those that the model can write only in lower case."""

    def __init__(self, sides: Sides) -> None:
        self._source, self._target = sides.source, sides.target
        target = sides.target
        small = [letter for letter in target.in_pieces if len(letter.upper()) == 1 and letter.upper() != letter]
        missing = sorted(letter for letter in small if letter.upper() not in target.in_pieces)
        self.letters = missing if len(missing) <= _MOST_MISSING * len(small) else []

    @cached_property
    def _pieces(self) -> str:
        return " ".join(piece for piece in self._target.vocabulary.symbols if not set(piece).isdisjoint(self.letters))

    @cached_property
    def _native_letters(self) -> list[str]:
        """Those of ``letters`` that the language uses, as its names of countries and languages show."""
        from babel import Locale, localedata

        if not self._target.lang or not localedata.exists(self._target.lang):
            return self.letters
        locale = Locale.parse(self._target.lang)
        counts = Counter("".join([*locale.territories.values(), *locale.languages.values()]).lower())
        return [letter for letter in self.letters if counts[letter] >= _RARE_LETTER * counts.total()]

    def spell(self, drafts: Sequence[Draft], searcher: Searcher) -> None:
        """Put a capital in the place of each unknown piece that starts a word, where one fits."""
        gaps = [
            _Gap(draft, rank, match, letters)
            for draft in drafts
            for rank, output in enumerate(draft.outputs)
            if UNKNOWN_MARK in output.text
            for match in _UNKNOWN_INITIAL.finditer(output.text)
            if (letters := self._candidates(match, draft.part.source.text))
        ]
        self._score([gap for gap in gaps if len(gap.letters) > 1], _out_of_context, searcher)
        self._score([gap for gap in gaps if _is_close(gap)], _in_context, searcher)
        for draft, rank, match, letters in gaps:
            capital, text = max(letters, key=letters.__getitem__).upper(), draft.outputs[rank].text
            spelt = text[: match.start()] + capital + text[match.start() + 1 :]
            draft.outputs[rank] = draft.outputs[rank]._replace(text=spelt)

    def _candidates(self, gap: re.Match[str], source: str) -> dict[str, float]:
        """The language's letters, and any with which some piece starts the word. Merits come from the vocabulary."""
        rest = gap[1]
        if len(rest) > 2 and (name := re.search(rf"\b(\w){re.escape(rest)}\b", source)) and name[1].isupper():
            return {name[1]: 0.0}  # the model wanted an accent on a name of the source: Skoda
        if not rest and any(map(str.isalnum, gap.string[: gap.start()])):
            return {}  # amid a sentence, it is some sign
        script = _script(gap.string)
        known = {letter: self._known_start(letter + rest) for letter in self.letters if _script(letter) == script}
        native = self._native_letters if rest[:1].isalpha() else []
        letters = [letter for letter in known if letter in native or known[letter] > min(len(rest), _SURE_START)]
        in_one_piece = [letter for letter in letters if len(self._target.encode(letter + rest)) == 2]
        return {
            letter: _KNOWN_LETTER * known[letter] + math.log1p(self._pieces.count(letter + rest[:2]))
            for letter in in_one_piece or letters
        }

    def _known_start(self, word: str) -> int:
        """How many of the word's first letters stand together in some piece."""
        lengths = range(min(len(word), _LONGEST_START), 0, -1)
        return next((length for length in lengths if word[:length] in self._pieces), 0)

    def _score(self, gaps: Sequence[_Gap], trials_of: Callable[[_Gap, str], _Trials], searcher: Searcher) -> None:
        """Add the model's log-probability of each trial to its letter's merit."""
        trials = [(gap, letter, trial) for gap in gaps for letter in gap.letters for trial in trials_of(gap, letter)]
        pairs = list(dict.fromkeys(trial for _, _, trial in trials))
        if not pairs:
            return
        sources = [self._source.encode(source) for source, _ in pairs]
        found = searcher.score(sources, [self._target.encode(target) for _, target in pairs])
        scores = {pair: float(each[:-1].sum()) for pair, each in zip(pairs, found, strict=True)}
        for gap, letter, trial in trials:
            gap.letters[letter] += scores[trial]


def _out_of_context(gap: _Gap, letter: str) -> _Trials:
    """The word with no source, and as a copy of a like word. These are cheap, and seldom mislead."""
    rest = gap.match[1]
    return [("", letter + rest), ("a" + rest, letter + rest)]


def _in_context(gap: _Gap, letter: str) -> _Trials:
    return [(gap.draft.part.shown, gap.match.string[: gap.match.start()] + letter + gap.match[1])]


def _is_close(gap: _Gap) -> bool:
    """Among more than two letters, the word alone settles too little."""
    best, *others = sorted(gap.letters.values(), reverse=True)
    return len(others) > 1 or any(best - other < _CLEAR_LEAD for other in others)


def _script(text: str) -> str:
    """That of its first letter, such as "LATIN"."""
    return unicodedata.name(next(filter(str.isalpha, text), " "), "").partition(" ")[0]
