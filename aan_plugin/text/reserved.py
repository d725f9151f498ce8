"""Symbols that stand in for text that a model must copy, such as a URL or a placeholder.

Each is one private-use character, so it is one piece to sentencepiece, to Moses and to BPE alike. `aan prepare` puts
them into a few training pairs (placeholders.py), rising from the left of the source.
"""

from aan_plugin.text.vocabulary import Vocabulary

RESERVED = tuple(chr(0x10FF00 + number) for number in range(16))

_ENOUGH_SIGHTINGS = 50


def trained_symbols(source: Vocabulary, target: Vocabulary) -> list[str]:
    """The reserved symbols that a model with these dictionaries saw often enough in training to copy them."""
    return [symbol for symbol in RESERVED if min(source.count(symbol), target.count(symbol)) >= _ENOUGH_SIGHTINGS]
