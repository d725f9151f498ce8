"""Finds how a translation should start so that it has a glossary's term, with any model and in any language.

The term goes where the model's own word for it is (term_places.py). But the words before it were chosen to agree with
that word. So the model proposes other forms of each, and each combination is scored with the term after it. The
likeliest is forced, and the search then writes the rest.

The term is scored given the source with the target term in it too, since the model then prefers no word of its own.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.glossary import Term, sighting
from aan_plugin.text.pipeline.parts import Draft, Opening, Searcher
from aan_plugin.text.pipeline.probing import Prober
from aan_plugin.text.pipeline.term_places import ANY_WORD, PlaceFinder, TermPlace, with_term
from aan_plugin.text.pipeline.word_classes import Word, is_other_class
from aan_plugin.text.vocabulary import UNK

_WORD_AND_NEXT = re.compile(rf"({ANY_WORD.pattern})( ?\w*[^\w\s]?)")
_CHANGE_COST = 1.0  # nats, or a right article may give way to a plural's
_AGREEMENT_WEIGHT = 1.0  # of the term's log-probability again, against the articles that suit the model's own word
_LONGEST_ENDING = 2  # letters
_REWRITTEN = 3  # the most words before the term that may change
_SHORT, _STEM = 5, 3  # letters: of an article or the like, and those that a word's forms share
_MOST_FORMS = 6  # of as many pieces, for the first of those words
_MOST_CANDIDATES = 64


class Way(Enum):
    """What becomes of a term."""

    FORCED = auto()
    INFLECTED = auto()  # the model's own word is a form of it
    SPARED = auto()  # it is another part of speech here
    UNWRITABLE = auto()


class Start(NamedTuple):
    """``own`` is the model's word for ``term``. If that is forced, ``ids`` end with it, in that word's place."""

    way: Way
    term: Term
    own: str
    ids: tuple[int, ...] = ()

    def form_in(self, translation: str, offset: int) -> str | None:
        """The word at the term's offset, if it is the term with an ending, or in the compound that ``own`` was."""
        word = sighting(self.term.target, True).match(translation, max(0, offset))
        if word is None:
            return None
        rest = word[1]
        is_same_compound = len(self.own) >= len(rest) + _STEM and self.own.endswith(rest[-_STEM - 1 :])
        return word[0] if len(rest) <= _LONGEST_ENDING or is_same_compound else None


class Forcer:
    """``may_write_unknown`` is whether an unknown piece in a start would be spelt again."""

    def __init__(self, sides: Sides, searcher: Searcher, may_write_unknown: bool) -> None:
        self._target, self._prober = sides.target, Prober(sides, searcher)
        self._finder = PlaceFinder(sides, self._prober)
        self._searcher, self._may_write_unknown = searcher, may_write_unknown

    def starts(self, drafts: Sequence[Draft]) -> list[Start | None]:
        """For the first term that each draft lacks; None if there is none left to try."""
        places, starts = self._finder.places(drafts), {}
        for number, (draft, place) in enumerate(zip(drafts, places, strict=True)):
            if place and (word := sighting(place.term, True).match(draft.outputs[0].text, place.offset)):
                starts[number] = Start(Way.INFLECTED, place.found, word[0])
        open_places = {number: place for number, place in enumerate(places) if place and number not in starts}
        found = self._best_starts([drafts[number] for number in open_places], list(open_places.values()))
        starts |= zip(open_places, found, strict=True)
        return [starts.get(number) for number in range(len(drafts))]

    def _best_starts(self, drafts: Sequence[Draft], places: Sequence[TermPlace]) -> Iterator[Start]:
        """The draft's next word is scored too, since it may tell a singular from a plural."""
        words = list(map(_words_before, drafts, places))
        candidates = list(map(self._candidates, drafts, places, words, self._forms(drafts, words)))
        trials, replaced = [], []
        for draft, place, own in zip(drafts, places, candidates, strict=True):
            found = _WORD_AND_NEXT.match(draft.outputs[0].text, place.offset)
            assert found is not None
            sources = (draft.ids, self._prober.with_targets(draft))
            scored = [self._target.encode(text + found[2]) for text in own]
            trials.append([(source, ids) for ids in scored for source in sources])
            replaced.append(found[1])
        alone = self._prober.scores(
            [[(self._prober.read(place.source.text), self._target.encode(place.term))] for place in places]
        )
        term_alone = [float(scores[:-1].sum()) for (scores,) in alone]
        return map(self._start, places, candidates, replaced, self._prober.scores(trials), term_alone)

    def _start(
        self, place: TermPlace, candidates: list[str], word: str, scores: list[np.ndarray], term_alone: float
    ) -> Start:
        """``scores`` has two for each candidate: given the source, and given it with the target terms."""
        befores = [text[: -len(place.term)] for text in candidates]
        in_place = [
            float(each[self._prober.pieces(before) : self._prober.pieces(text)].sum())
            for before, text, each in zip(befores, candidates, scores[::2], strict=True)
        ]
        merits = np.reshape([each[:-1].sum() for each in scores], (-1, 2)).sum(1)
        merits += _AGREEMENT_WEIGHT * np.array(in_place)
        merits[len(place.starts) :] -= _CHANGE_COST
        best = merits.argmax()
        own = Word(word, befores[best], self._target.lang)
        if is_other_class(place.source, own, place.term, in_place[best] - term_alone):
            return Start(Way.SPARED, place.found, word)
        ids = self._target.encode(candidates[best])[:-1]
        way = Way.FORCED if self._may_write_unknown or UNK not in ids else Way.UNWRITABLE
        return Start(way, place.found, word, tuple(ids))

    def _forms(self, drafts: Sequence[Draft], words: Sequence[Sequence[re.Match[str]]]) -> list[list[list[str]]]:
        """What may stand for each word, with itself first."""
        openings = [[self._openings(draft, word) for word in own] for draft, own in zip(drafts, words, strict=True)]
        proposed = iter(self._searcher.continuations([each for own in openings for three in own for each in three]))

        def forms_of(word: str, three: list[Opening], most: int) -> list[str]:
            start = len(three[0].prefix)
            same, longer, from_stem = (
                [self._target.decode(ids[start:]).strip() for ids in next(proposed)] for _ in three
            )
            shorter = [word[:-cut] for cut in (1, 2) if len(word) - cut >= _STEM]
            kinds = (same, most), (shorter, 2), (from_stem, 3), (longer, 2)
            others = ([text for text in texts if text != word and _may_replace(word, text)][:n] for texts, n in kinds)
            return list(dict.fromkeys(chain([word], *others)))

        return [
            [
                forms_of(word[0], three, _MOST_FORMS if word is own[0] else 2)
                for word, three in zip(own, each, strict=True)
            ]
            for own, each in zip(words, openings, strict=True)
        ]

    def _openings(self, draft: Draft, word: re.Match[str]) -> list[Opening]:
        """For a word of as many pieces; of one more, as "in der" has for "im"; and for another last letter."""
        text = word.string
        before, whole, stem = (
            self._target.encode(text[:end].rstrip())[:-1] for end in (word.start(), word.end(), word.end() - 1)
        )
        lengths = (before, len(whole)), (before, len(whole) + 1), (stem, len(stem) + 1)
        return [Opening(draft.ids, prefix, max(length, len(prefix) + 1)) for prefix, length in lengths]

    def _candidates(
        self, draft: Draft, place: TermPlace, words: Sequence[re.Match[str]], forms: list[list[str]]
    ) -> list[str]:
        """Texts that end with the term. The first are ``place.starts``, which have the draft's own words."""
        kept = draft.outputs[0].text[: words[0].start() if words else place.offset]
        ranks = sorted(product(*(range(len(own)) for own in forms)), key=sum)[:_MOST_CANDIDATES]
        starts = (kept + "".join(f"{own[rank]} " for own, rank in zip(forms, choice, strict=True)) for choice in ranks)
        return [text for start in starts for text in with_term(start, place.term, self._target.lang)]


def _words_before(draft: Draft, place: TermPlace) -> list[re.Match[str]]:
    """Those that may agree with the term: back to a short one, and not past a sign, a number or another term."""
    text, targets = draft.outputs[0].text, [target for _, target in draft.part.terms]
    words: list[re.Match[str]] = []
    start = place.offset
    for word in reversed(list(ANY_WORD.finditer(text, 0, place.offset))[-_REWRITTEN:]):
        is_term = any(word[0] in target.split() for target in targets)
        if text[word.end() : start] != " " or not word[0].isalpha() or is_term:
            break
        words.insert(0, word)
        start = word.start()
        if len(word[0]) <= _SHORT:
            break
    return words


def _may_replace(word: str, other: str) -> bool:
    """Another form of it; or for a word of very few letters, one or two such words."""
    if other.isalpha() and len(word) >= _STEM and other.startswith(word[: max(_STEM, len(word) - 2)]):
        return abs(len(other) - len(word)) <= 2
    parts = other.split()
    are_short = bool(parts) and all(part.isalpha() and len(part) <= _STEM for part in parts)
    if not are_short or other[0].isupper() != word[0].isupper():
        return False
    return len(word) < _STEM or (len(word) == _STEM and other[0] == word[0])  # "el" and "la"; "dem" and "die"
