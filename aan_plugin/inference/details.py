"""On request: each token's log-probability, and which source word each word of a translation comes from.

Both come from scoring the finished translation, so they are the same after any search or repair, and need no attention
weights. A target word is aligned with the source word without which it is least likely.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

import numpy as np

from aan_plugin.engine.spec import EOS
from aan_plugin.inference.results import Translation
from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.parts import Searcher

SentencePair = tuple[str, str]

_LEAST_EVIDENCE = 0.5  # nats; a word that loses less without any source word is left unaligned
_MANY_WORDS = 2000  # in a line, beyond which matching them exactly is slow
_PAIRS_AT_ONCE = 256  # which bounds the memory of their trials


class Detailer:
    """``longest`` is how many pieces the decoder can score."""

    def __init__(self, sides: Sides, longest: int, searcher: Searcher) -> None:
        self._sides, self._longest, self._searcher = sides, longest, searcher

    def add_tokens(self, translations: Sequence[tuple[Translation, Sequence[SentencePair]]]) -> None:
        pairs = [pair for _, own in translations for pair in own]
        targets = [self._target_ids(target) for _, target in pairs]
        scores = self._searcher.score([self._source_ids(source) for source, _ in pairs], targets)
        scored, symbols = zip(targets, scores, strict=True), self._sides.target.vocabulary.symbols
        for translation, own in translations:
            translation.tokens = [
                (symbols[piece], float(score)) for _ in own for piece, score in zip(*next(scored), strict=True)
            ]

    def add_alignments(
        self, lines: Sequence[str], translations: Sequence[tuple[Translation, Sequence[SentencePair]]]
    ) -> None:
        """``lines`` has the source of each translation."""
        pairs = [pair for _, own in translations for pair in own]
        groups = (pairs[start : start + _PAIRS_AT_ONCE] for start in range(0, len(pairs), _PAIRS_AT_ONCE))
        links = (each for group in groups for each in self._links(group))
        for line, (translation, own) in zip(lines, translations, strict=True):
            words = [[word for pair in own for word in pair[side].split()] for side in (0, 1)]
            in_line, in_text = _places(words[0], line.split()), _places(words[1], translation.text.split())
            found, sources, targets = set(), 0, 0
            for source, target in own:
                found |= {(in_line.get(sources + i), in_text.get(targets + j)) for i, j in next(links)}
                sources, targets = sources + len(source.split()), targets + len(target.split())
            translation.alignment = sorted((i, j) for i, j in found if i is not None and j is not None)

    def _links(self, pairs: Sequence[SentencePair]) -> Iterator[list[tuple[int, int]]]:
        """For each pair, the numbers of a source word and a target word."""
        sources: list[list[int]] = []
        targets: list[list[int]] = []
        for source, target in pairs:
            words = source.split()
            trials = [source, *(" ".join(words[:i] + words[i + 1 :]) for i in range(len(words)))]
            sources += map(self._source_ids, trials)
            targets += [self._target_ids(target)] * len(trials)
        scores = iter(self._searcher.score(sources, targets))
        for source, target in pairs:
            whole, words = next(scores), target.split()
            losses = np.array([whole - next(scores) for _ in source.split()]).reshape(-1, len(whole))
            starts = accumulate(words, lambda start, word: f"{start} {word}")
            ends = [0, *(len(self._target_ids(start)) - 1 for start in starts)]
            by_word = [losses[:, start:end].sum(1) for start, end in pairwise(ends)]
            yield [(int(own.argmax()), j) for j, own in enumerate(by_word) if own.max(initial=0) >= _LEAST_EVIDENCE]

    def _source_ids(self, text: str) -> list[int]:
        return [*self._sides.source.encode(text)[:-1][: self._sides.positions - 1], EOS]

    def _target_ids(self, text: str) -> list[int]:
        return [*self._sides.target.encode(text)[:-1][: self._longest - 1], EOS]


def _places(words: list[str], among: list[str]) -> dict[int, int]:
    """The number that each of the sentences' words has in the whole text, which also has list marks and the like."""
    own, whole = ([word.casefold() for word in side] for side in (words, among))
    matcher, places = SequenceMatcher(None, own, whole, autojunk=len(among) > _MANY_WORDS), {}
    for _, first, end, other_first, other_end in matcher.get_opcodes():
        for number in range(first, end if other_end > other_first else first):
            places[number] = other_first + (number - first) * (other_end - other_first) // (end - first)
    return places
