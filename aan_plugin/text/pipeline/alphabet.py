"""What text a model knows, found by asking its subword models and its dictionaries."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from aan_plugin.caching import cached_property
from aan_plugin.text.languages import base_language
from aan_plugin.text.subwords import Codec
from aan_plugin.text.vocabulary import UNK, Vocabulary

UNKNOWN_MARK = "\U0010fff0"
"""Where a translation has the unknown piece."""

_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_ENOUGH_BYTES = 1000  # sightings in training; a model makes nothing of a byte piece that it has seldom seen
_ZIPF = 10  # by Zipf's law, the piece of rank r is about one in 10 r of a text's pieces


class Alphabet:
    """One side of a model, in one language."""

    def __init__(self, codec: Codec, vocabulary: Vocabulary, lang: str = "") -> None:
        self._codec, self.vocabulary, self.lang = codec, vocabulary, base_language(lang)
        byte_ids = vocabulary.encode(_BYTES)[:-1]
        self._unknown = frozenset([UNK, *(i for i in byte_ids if vocabulary.counts[i] < _ENOUGH_BYTES)])
        self._characters: dict[str, bool] = {}
        self._last: tuple[str, list[int]] | None = None  # several stages in a row ask about the same sentence

    def encode(self, text: str) -> list[int]:
        """The ids of the text's pieces, and EOS."""
        last = self._last
        if last is None or last[0] != text:
            last = self._last = text, self.vocabulary.encode(self._codec.encode(text))
        return list(last[1])

    def decode(self, ids: Iterable[int], mark_unknown: bool = False) -> str:
        pieces = self.vocabulary.decode(ids)
        if mark_unknown:
            unknown = self.vocabulary.symbols[UNK]
            pieces = [UNKNOWN_MARK if piece == unknown else piece for piece in pieces]
        return self._codec.decode(pieces)

    def knows_ids(self, ids: Iterable[int]) -> bool:
        return self._unknown.isdisjoint(ids)

    def knows(self, text: str) -> bool:
        return self.knows_ids(self.encode(text))

    def has(self, character: str) -> bool:
        """Whether it knows the character standing alone."""
        if character not in self._characters:
            self._characters[character] = self.knows(character)
        return self._characters[character]

    @cached_property
    def in_pieces(self) -> frozenset[str]:
        """The characters of all pieces. Some may be known only as a part of a word."""
        return frozenset("".join(self.vocabulary.symbols))

    def rarity(self, word: str) -> float:
        """About the word's negative log-frequency. Not all dictionaries have counts, but all are sorted by them."""
        ids = self.encode(word)[:-1]
        return sum(math.log(_ZIPF * piece) for piece in ids) if self.knows_ids(ids) else math.inf


@dataclass(frozen=True)
class Sides:
    """A model in one direction.

    Attributes:
        langs: in the model's own codes.
        positions: how many ids a sentence may have, with its EOS.
        longest_output: how many pieces the model writes at most.
    """

    source: Alphabet
    target: Alphabet
    langs: tuple[str, str]
    positions: int
    longest_output: int
