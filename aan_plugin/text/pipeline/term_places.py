"""Finds the model's own word for a glossary's term: the word that is least likely without the source term."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.glossary import Term, lacking
from aan_plugin.text.pipeline.masks import MASK, UNSPACED
from aan_plugin.text.pipeline.parts import Draft, Part
from aan_plugin.text.pipeline.probing import Prober
from aan_plugin.text.pipeline.terms import missing_terms, terms_of, with_term_replaced
from aan_plugin.text.pipeline.word_classes import Word

ANY_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_PLACES = 3  # words at which the term is tried
_TERM_WEIGHT = 0.3  # of the term's log-probability at a word, beside the evidence for that word
_BLANK = "X"  # takes a source term's place, so that the sentence keeps its form


class TermPlace(NamedTuple):
    """Where in a draft's text a term is to stand. ``found`` is where the source has it, as the word ``source``."""

    offset: int
    term: str
    found: Term
    source: Word


class PlaceFinder:
    def __init__(self, sides: Sides, prober: Prober) -> None:
        self._source, self._target, self._prober = sides.source, sides.target, prober

    def places(self, drafts: Sequence[Draft]) -> list[TermPlace | None]:
        """The earliest in each draft, so that forcing a later term keeps it."""
        tried = list(map(self._likely_places, drafts, self._evidence(drafts)))
        trials = [
            [
                (source, self._target.encode(with_term(draft.outputs[0].text[: place.offset], place.term)))
                for place, _ in own
            ]
            for draft, source, own in zip(drafts, map(self._prober.with_targets, drafts), tried, strict=True)
        ]
        places = []
        for draft, own, scores in zip(drafts, tried, self._prober.scores(trials), strict=True):
            best: dict[Term, tuple[float, TermPlace]] = {}
            for (place, evidence), each in zip(own, scores, strict=True):
                before = self._prober.pieces(draft.outputs[0].text[: place.offset])
                merit = evidence + _TERM_WEIGHT * float(each[before:-1].sum())
                best[place.found] = max((merit, place), best.get(place.found, (merit, place)))
            places.append(min(_likeliest(draft, list(best.values())), default=None))
        return places

    def _evidence(self, drafts: Sequence[Draft]) -> list[dict[Term, np.ndarray]]:
        """For each missing term, how much less likely each piece of the translation is without its source term."""
        missing, trials = [], []
        for draft in drafts:
            part, text = draft.part, draft.outputs[0].text
            targets, ids = set(missing_terms(part, text)), self._target.encode(text)
            missing.append([term for term in terms_of(part) if term.target in targets and term not in part.unforced])
            probes = [self._prober.read(_blanked(part, term).shown) for term in missing[-1]]
            trials.append([(source, ids) for source in [draft.ids, *probes]])
        return [
            {term: whole - without for term, without in zip(terms, others, strict=True)}
            for terms, (whole, *others) in zip(missing, self._prober.scores(trials), strict=True)
        ]

    def _likely_places(self, draft: Draft, evidence: dict[Term, np.ndarray]) -> list[tuple[TermPlace, float]]:
        """A word that stands for a term already is no place for another."""
        source, text = draft.part.source.text, draft.outputs[0].text
        targets = [*(target for _, target in draft.part.terms), *(word for word, _ in draft.part.inflected)]
        words = [word for word in ANY_WORD.finditer(text) if len(lacking(targets, word[0])) == len(targets)]
        for _, spared in draft.part.spared:  # only its first use, since terms are settled from the left
            first = next((word for word in words if word[0] == spared), None)
            words = [word for word in words if word is not first]
        pieces = [
            slice(self._prober.pieces(text[: word.start()]), self._prober.pieces(text[: word.end()])) for word in words
        ]
        found = []
        for term, losses in evidence.items():
            by_word = [(float(losses[own].sum()), word.start()) for word, own in zip(words, pieces, strict=True)]
            word, before = (MASK.sub("", source[part]) for part in (slice(term.start, term.end), slice(term.start)))
            in_source = Word(word, before, self._source.lang)
            likeliest = sorted(by_word)[-_PLACES:]
            found += [(TermPlace(start, term.target, term, in_source), loss) for loss, start in likeliest]
        return found


def _likeliest(draft: Draft, rated: list[tuple[float, TermPlace]]) -> Iterator[TermPlace]:
    """Only as many for a term as are missing, since the source may have it twice and the translation once."""
    missing = Counter(missing_terms(draft.part, draft.outputs[0].text))
    for _, place in sorted(rated, reverse=True):
        if missing[place.term]:
            missing[place.term] -= 1
            yield place


def with_term(before: str, term: str) -> str:
    starts_sentence = not any(map(str.isalnum, before)) and term.split()[0].islower()
    return before + (term[0].upper() + term[1:] if starts_sentence else term)


def _blanked(part: Part, term: Term) -> Part:
    text = part.source.text
    return replace(part, source=replace(part.source, text=with_term_replaced(text, term, _BLANK)))
