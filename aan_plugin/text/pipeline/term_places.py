"""Finds the model's own word for a glossary's term: the word that is least likely without the source term."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.elision import is_elided, leading_to
from aan_plugin.text.pipeline.glossary import Term, lacking
from aan_plugin.text.pipeline.masks import MASK, UNSPACED
from aan_plugin.text.pipeline.parts import Draft, Part
from aan_plugin.text.pipeline.probing import Prober
from aan_plugin.text.pipeline.terms import missing_terms, terms_of, with_term_replaced
from aan_plugin.text.pipeline.word_classes import Word, is_no_noun_for

ANY_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_PLACES = 3  # words at which the term is tried
_TERM_WEIGHT = 0.3  # of the term's log-probability at a word, beside the evidence for that word
_NO_NOUN_COST = 2.0  # nats of evidence; a verb may depend on a noun more than the noun's own word does
_BLANK = "X"  # takes a source term's place, so that the sentence keeps its form


class TermPlace(NamedTuple):
    """Where in a draft's text a term is to stand. ``found`` is where the source has it, as the word ``source``.

    ``starts`` are the ways to write the text up to there, with the term.
    """

    offset: int
    term: str
    found: Term
    source: Word
    starts: tuple[str, ...]


class PlaceFinder:
    def __init__(self, sides: Sides, prober: Prober) -> None:
        self._source, self._target, self._prober = sides.source, sides.target, prober

    def places(self, drafts: Sequence[Draft]) -> list[TermPlace | None]:
        """The earliest in each draft, so that forcing a later term keeps it."""
        tried = list(map(self._likely_places, drafts, self._evidence(drafts)))
        trials = [
            [(source, self._target.encode(start)) for place, _ in own for start in place.starts]
            for draft, source, own in zip(drafts, map(self._prober.with_targets, drafts), tried, strict=True)
        ]
        places = []
        for draft, own, scores in zip(drafts, tried, self._prober.scores(trials), strict=True):
            best: dict[Term, tuple[float, TermPlace]] = {}
            starts = [(place, evidence, start) for place, evidence in own for start in place.starts]
            for (place, evidence, start), each in zip(starts, scores, strict=True):
                before = self._prober.pieces(start[: -len(place.term)])
                merit = evidence + _TERM_WEIGHT * float(each[before:-1].sum())
                best[place.found] = max((merit, place), best.get(place.found, (merit, place)))
            places.append(min(_likeliest(draft, list(best.values())), default=None))
        return places

    def _evidence(self, drafts: Sequence[Draft]) -> list[dict[Term, np.ndarray]]:
        """For each missing term, how much less likely each piece of the translation is without its source term."""
        missing, trials = [], []
        for draft in drafts:
            part, text = draft.part, draft.outputs[0].text
            targets, ids = _open_targets(draft), self._target.encode(text)
            settled = {*part.placed, *part.unforced}
            missing.append([term for term in terms_of(part) if term.target in targets and term not in settled])
            probes = [self._prober.read(_blanked(part, term).shown) for term in missing[-1]]
            trials.append([(source, ids) for source in [draft.ids, *probes]])
        return [
            {term: whole - without for term, without in zip(terms, others, strict=True)}
            for terms, (whole, *others) in zip(missing, self._prober.scores(trials), strict=True)
        ]

    def _likely_places(self, draft: Draft, evidence: dict[Term, np.ndarray]) -> list[tuple[TermPlace, float]]:
        """An elided article tells how its noun begins, so its evidence counts for the noun."""
        source, text, lang = draft.part.source.text, draft.outputs[0].text, self._target.lang
        elided = {word.end() + 1: word.start() for word in ANY_WORD.finditer(text) if is_elided(word, lang)}
        words = [word for word in _free_words(draft) if not is_elided(word, lang)]
        spans = ((elided.get(word.start(), word.start()), word.end()) for word in words)
        pieces = [slice(self._prober.pieces(text[:start]), self._prober.pieces(text[:end])) for start, end in spans]
        own_words = [Word(word[0], text[: word.start()], lang) for word in words]
        found = []
        for term, losses in evidence.items():
            word, before = (MASK.sub("", source[part]) for part in (slice(term.start, term.end), slice(term.start)))
            in_source = Word(word, before, self._source.lang)
            rated = [
                (float(losses[span].sum()) - _NO_NOUN_COST * is_no_noun_for(in_source, own, term.target), own)
                for own, span in zip(own_words, pieces, strict=True)
            ]
            for evidence_for_word, own in sorted(rated)[-_PLACES:]:
                starts = with_term(own.before, term.target, lang)
                found.append((TermPlace(len(own.before), term.target, term, in_source, starts), evidence_for_word))
        return found


def _free_words(draft: Draft) -> list[re.Match[str]]:
    """A word that stands for a term already is no place for another."""
    targets = [*(target for _, target in draft.part.terms), *(word for word, _ in draft.part.inflected)]
    found = ANY_WORD.finditer(draft.outputs[0].text)
    words = [word for word in found if len(lacking(targets, word[0])) == len(targets)]
    for _, spared in draft.part.spared:  # only its first use, since terms are settled from the left
        first = next((word for word in words if word[0] == spared), None)
        words = [word for word in words if word is not first]
    return words


def _open_targets(draft: Draft) -> Counter[str]:
    """How often each is missing, less the uses that could not be forced: no other use may make up for those."""
    missing = Counter(missing_terms(draft.part, draft.outputs[0].text))
    return missing - Counter(term.target for term in draft.part.unforced)


def _likeliest(draft: Draft, rated: list[tuple[float, TermPlace]]) -> Iterator[TermPlace]:
    """Only as many for a term as are missing, since the source may have it twice and the translation once."""
    missing = _open_targets(draft)
    for _, place in sorted(rated, reverse=True):
        if missing[place.term]:
            missing[place.term] -= 1
            yield place


def with_term(before: str, term: str, lang: str) -> tuple[str, ...]:
    starts_sentence = not any(map(str.isalnum, before)) and term.split()[0].islower()
    written = term[0].upper() + term[1:] if starts_sentence else term
    return tuple(form + written for form in leading_to(term, before, lang))


def _blanked(part: Part, term: Term) -> Part:
    text = part.source.text
    return replace(part, source=replace(part.source, text=with_term_replaced(text, term, _BLANK)))
