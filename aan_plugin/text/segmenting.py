"""What `aan prepare`'s workers do to a chunk of pairs."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from aan_plugin.text import moses
from aan_plugin.text.subwords import MosesBPE, SentencePiece, load_codec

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


class Tokeniser:
    """Appends each pair's Moses tokens to it, and counts them."""

    def __init__(self, langs: tuple[str, str], already: bool) -> None:
        self.langs, self.already = langs, already

    def __call__(self, pairs: Pairs) -> tuple[Pairs, Counter[str]]:
        rows = [(*pair, *(pair if self.already else map(moses.tokenize, pair, self.langs))) for pair in pairs]
        return rows, Counter(word for row in rows for text in row[2:] for word in text.split())


class Segmenter:
    """Cuts pairs into pieces, and with ``limits`` drops those that break them. A row may end with its Moses tokens."""

    def __init__(self, model: str, langs: tuple[str, str], limits: Limits | None, tokenized: bool) -> None:
        self.codecs = [load_codec(model, lang) for lang in langs]
        self.limits, self.tokenized = limits, tokenized

    def __call__(self, pairs: Pairs) -> Chunk:
        left, right = (self._cut(side, pairs) for side in range(2))
        faults = [self.limits and self.limits.fault(len(a), len(b)) for a, b in zip(left, right, strict=True)]
        kept = [i for i, fault in enumerate(faults) if not fault]
        texts = ["".join(pairs[i][side] + "\n" for i in kept) for side in range(2)]
        sides = [self._side(side, [lines[i] for i in kept]) for side, lines in enumerate((left, right))]
        return Chunk(texts, sides, Counter(fault for fault in faults if fault))

    def _cut(self, side: int, pairs: Pairs) -> list[list]:
        codec = self.codecs[side]
        if isinstance(codec, SentencePiece):
            return codec.processor.encode([pair[side] for pair in pairs], num_threads=1)
        assert isinstance(codec, MosesBPE)
        return [codec.segment(p[side - 2]) if self.tokenized or len(p) > 2 else codec.encode(p[side]) for p in pairs]

    def _side(self, side: int, lines: list[list]) -> Side:
        codec, lengths = self.codecs[side], np.array([len(line) for line in lines], np.int32)
        if isinstance(codec, SentencePiece):
            seen, ids = np.unique(np.fromiter(chain.from_iterable(lines), np.int32), return_inverse=True)
            return Side([codec.processor.id_to_piece(i) for i in seen.tolist()], ids.astype(np.int32), lengths)
        numbers: dict[str, int] = {}
        ids = np.array([numbers.setdefault(piece, len(numbers)) for piece in chain.from_iterable(lines)], np.int32)
        return Side(list(numbers), ids, lengths)
