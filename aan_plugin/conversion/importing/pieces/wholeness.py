"""Finds a subword model that was cut short at a place where it can still be parsed."""

from collections.abc import Iterable

_NORMALIZER_FIELD = 3  # of sentencepiece's ModelProto; it follows the pieces (1) and the trainer's settings (2)
_MOST_UNMADE, _MOST_UNMADE_SHARE = 16, 0.02  # vocabularies are padded with a few made-up words


def is_whole_sentencepiece(model: bytes) -> bool:
    """``model`` has been parsed already. Each of its fields is a key, a length and that many bytes."""
    position = 0
    while position < len(model):
        key, position = _varint(model, position)
        if key >> 3 == _NORMALIZER_FIELD:
            return True
        length, position = _varint(model, position)
        position += length
    return False


def _varint(content: bytes, start: int) -> tuple[int, int]:
    """A protocol buffer's number, and the position after it."""
    value = 0
    for count, byte in enumerate(content[start : start + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, start + count + 1
    return value, len(content)


def lacks_merges(pieces: Iterable[str], merges: Iterable[tuple[str, str]], word_end: str = "") -> bool:
    """Whether many of a BPE vocabulary's ordinary pieces are neither a character nor the result of a merge."""
    made = {left + right for left, right in merges}
    longer = [piece for piece in pieces if len(piece.removesuffix(word_end)) > 1]
    unmade = sum(piece not in made for piece in longer)
    return unmade > max(_MOST_UNMADE, _MOST_UNMADE_SHARE * len(longer))
