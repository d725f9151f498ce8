"""What `aan prepare`'s workers do to a chunk of pairs."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from aan_plugin.text import moses
from aan_plugin.text.subwords import MosesBPE, SentencePiece, load_codec
from aan_plugin.text.vocabulary import Vocabulary
from aan_plugin.workflow.preparing.placeholders import with_placeholders

Pairs = list[tuple[str, ...]]
_SHORT = 5  # for the ratio, a shorter side counts as this many pieces: short sentences vary a lot


class SegmentedSide(NamedTuple):
    """Sentences end to end, without EOS. ``ids`` index ``symbols``, which are this chunk's own."""

    symbols: list[str]
    ids: np.ndarray
    lengths: np.ndarray


class Chunk(NamedTuple):
    texts: list[str]  # for each language, the lines that were kept
    sides: list[SegmentedSide]
    dropped: Counter[str]
    placeholders: int  # how many pairs got some


@dataclass(frozen=True)
class LengthLimits:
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
        if longer <= self.max_length:
            return False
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

    A piece that ``vocabularies`` lack is split further. Placeholders go into the pieces, never into the text.
    """

    def __init__(
        self,
        model: str,
        langs: tuple[str, str],
        vocabularies: Sequence[Vocabulary] | None,
        limits: LengthLimits | None = None,
        tokenized: bool = False,
        placeholder_share: float = 0.0,
    ) -> None:
        known = vocabularies or (None, None)
        self.cutters = [_Cutter(model, lang, words) for lang, words in zip(langs, known, strict=True)]
        self.limits, self.tokenized, self.share = limits, tokenized, placeholder_share

    def __call__(self, pairs: Pairs) -> Chunk:
        tokenized = self.tokenized or len(pairs[0]) > 2
        pieces = self._cut([row[-2:] for row in pairs], tokenized)
        faults = [self._fault(pair) for pair in pieces]
        kept = [i for i, fault in enumerate(faults) if not fault]
        placeholders = 0
        if self.share:
            variants = {i: found for i in kept if (found := with_placeholders(pairs[i][-2], pairs[i][-1], self.share))}
            for i, varied in zip(variants, self._cut(list(variants.values()), tokenized), strict=True):
                if not self._fault(varied):
                    pieces[i] = varied
                    placeholders += 1
        texts = ["".join(pairs[i][side] + "\n" for i in kept) for side in range(2)]
        sides = [cutter.pack([pieces[i][side] for i in kept]) for side, cutter in enumerate(self.cutters)]
        return Chunk(texts, sides, Counter(fault for fault in faults if fault), placeholders)

    def _cut(self, pairs: Pairs, tokenized: bool) -> list[tuple[list, list]]:
        left, right = (self.cutters[side].cut([pair[side] for pair in pairs], tokenized) for side in range(2))
        return list(zip(left, right, strict=True))

    def _fault(self, pair: tuple[list, list]) -> str | None:
        return self.limits.fault(len(pair[0]), len(pair[1])) if self.limits else None


class _Cutter:
    """One language's pieces. They are sentencepiece's own numbers if none needs splitting: that is twice as fast."""

    def __init__(self, model: str, lang: str, vocabulary: Vocabulary | None) -> None:
        self.codec = load_codec(model, lang, vocabulary)
        self.processor = None
        if isinstance(self.codec, SentencePiece):
            processor = self.codec.processor
            usable = (i for i in range(len(processor)) if not processor.is_control(i) and not processor.is_unknown(i))
            if vocabulary is None or all(processor.id_to_piece(i) in vocabulary for i in usable):
                self.processor = processor

    def cut(self, lines: list[str], tokenized: bool) -> list[list]:
        if self.processor is not None and lines:
            return self.processor.encode(lines, num_threads=1)
        if tokenized and isinstance(self.codec, MosesBPE):
            return [self.codec.segment(line) for line in lines]
        return [self.codec.encode(line) for line in lines]

    def pack(self, lines: list[list]) -> SegmentedSide:
        lengths = np.array([len(line) for line in lines], np.int32)
        if self.processor is not None:
            seen, ids = np.unique(np.fromiter(chain.from_iterable(lines), np.int32), return_inverse=True)
            return SegmentedSide([self.processor.id_to_piece(i) for i in seen.tolist()], ids.astype(np.int32), lengths)
        numbers: dict[str, int] = {}
        ids = np.array([numbers.setdefault(piece, len(numbers)) for piece in chain.from_iterable(lines)], np.int32)
        return SegmentedSide(list(numbers), ids, lengths)
