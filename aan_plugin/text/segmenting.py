"""What `aan prepare`'s workers do to a chunk of pairs."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from aan_plugin.text import moses
from aan_plugin.text.stand_ins import with_stand_ins
from aan_plugin.text.subwords import MosesBPE, load_codec
from aan_plugin.text.vocabulary import Vocabulary

Pairs = list[tuple[str, ...]]
_SHORT = 5  # for the ratio, a shorter side counts as this many pieces: short sentences vary a lot


class Side(NamedTuple):
    """Sentences end to end, without EOS. ``ids`` index ``symbols``, which are this chunk's own."""

    symbols: list[str]
    ids: np.ndarray
    lengths: np.ndarray


class Chunk(NamedTuple):
    texts: list[str]  # for each language, the lines that were kept
    sides: list[Side]
    dropped: Counter[str]
    stand_ins: int  # how many pairs got some


@dataclass(frozen=True)
class Limits:
    max_length: int
    max_ratio: float

    def fault(self, left: int, right: int) -> str | None:
        shorter, longer = sorted((left, right))
        if not shorter:
            return "empty"
        if longer > self.max_length:
            return "too_long"
        return "ratio" if longer > self.max_ratio * max(shorter, _SHORT) else None

    def likely_fault(self, source: str, target: str, words: Container[str]) -> bool:
        """A guess before there are pieces to count: one for each of the usual `words`, more for any other."""
        shorter, longer = sorted((len(source.encode()), len(target.encode())))
        if longer > 2 * self.max_ratio * max(shorter, 4 * _SHORT):
            return True
        long_sides = (text for text in (source, target) if len(text) > self.max_length)
        pieces = (sum(1 if word in words else 1 + len(word) // 2 for word in text.split()) for text in long_sides)
        return any(count > self.max_length for count in pieces)


class Tokeniser:
    """Appends each pair's Moses tokens to it, and counts them."""

    def __init__(self, langs: tuple[str, str], already: bool) -> None:
        self.langs, self.already = langs, already

    def __call__(self, pairs: Pairs) -> tuple[Pairs, Counter[str]]:
        rows = [(*pair, *(pair if self.already else map(moses.tokenize, pair, self.langs))) for pair in pairs]
        return rows, Counter(word for row in rows for text in row[2:] for word in text.split())


class Segmenter:
    """Cuts pairs into pieces, and with ``limits`` drops those that break them. A row may end with its Moses tokens.

    A piece that ``vocabularies`` lack is split further. Stand-ins go into the pieces, never into the text.
    """

    def __init__(
        self,
        model: str,
        langs: tuple[str, str],
        vocabularies: Sequence[Vocabulary] | None,
        limits: Limits | None = None,
        tokenized: bool = False,
        stand_ins: bool = False,
    ) -> None:
        known = vocabularies or (None, None)
        self.codecs = [load_codec(model, lang, words) for lang, words in zip(langs, known, strict=True)]
        self.limits, self.tokenized, self.stand_ins = limits, tokenized, stand_ins

    def __call__(self, pairs: Pairs) -> Chunk:
        texts: tuple[list[str], list[str]] = [], []
        kept: list[list[list[str]]] = []
        dropped: Counter[str] = Counter()
        stand_ins = 0
        for row in pairs:
            tokenized = self.tokenized or len(row) > 2
            pieces = self._cut(row[-2:], tokenized)
            if fault := self._fault(pieces):
                dropped[fault] += 1
                continue
            if self.stand_ins and (variant := with_stand_ins(row[-2], row[-1], tokenized)):
                varied = self._cut(variant, tokenized)
                if not self._fault(varied):
                    pieces, stand_ins = varied, stand_ins + 1
            kept.append(pieces)
            for side, lines in enumerate(texts):
                lines.append(row[side] + "\n")
        sides = [_side([pieces[side] for pieces in kept]) for side in range(2)]
        return Chunk(["".join(lines) for lines in texts], sides, dropped, stand_ins)

    def _cut(self, pair: Sequence[str], tokenized: bool) -> list[list[str]]:
        return [
            codec.segment(text) if tokenized and isinstance(codec, MosesBPE) else codec.encode(text)
            for codec, text in zip(self.codecs, pair, strict=True)
        ]

    def _fault(self, pieces: list[list[str]]) -> str | None:
        return self.limits.fault(len(pieces[0]), len(pieces[1])) if self.limits else None


def _side(lines: list[list[str]]) -> Side:
    pieces = list(chain.from_iterable(lines))
    numbers = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    ids = np.fromiter(map(numbers.__getitem__, pieces), np.int32, len(pieces))
    return Side(list(numbers), ids, np.array([len(line) for line in lines], np.int32))
