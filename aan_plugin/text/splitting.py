"""Cuts a line that is too long for a model into parts that fit, losing nothing."""

import re
from collections.abc import Callable, Iterator

_SENTENCE_END = re.compile(r"""[.!?…؟।]["'”’»)\]]* |[。！？]+[」』”）]*""")
_SHORTEST_SENTENCE = 5  # characters; less is taken for an abbreviation, such as "Dr. "

Encode = Callable[[str], list[str]]


def split_line(text: str, encode: Encode, room: int) -> list[list[str]]:
    """The pieces of each part: a sentence; or, of a sentence over ``room`` pieces, some words; or some pieces."""
    parts = []
    for sentence in _sentences(text):
        pieces = encode(sentence)
        parts += [pieces] if len(pieces) <= room else _by_words(sentence, encode, room)
    return [part for part in parts if part]


def _sentences(text: str) -> Iterator[str]:
    start = 0
    for match in _SENTENCE_END.finditer(text):
        if match.end() - start >= _SHORTEST_SENTENCE or not match[0].isascii():
            yield text[start : match.end()].strip()
            start = match.end()
    yield text[start:].strip()


def _by_words(sentence: str, encode: Encode, room: int) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for pieces in map(encode, sentence.split(" ")):
        if len(parts[-1]) + len(pieces) <= room:
            parts[-1] += pieces
        else:
            parts += [pieces[start : start + room] for start in range(0, len(pieces), room)]
    return parts
