"""What a model cannot read or write, found by asking its subword model and its dictionary."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from aan_plugin.text.pipeline.masks import CLOSER, MASK, OPENER, UNSPACED, WORD, Masked, Span
from aan_plugin.text.subwords import Codec
from aan_plugin.text.vocabulary import UNK, Vocabulary

_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_ENOUGH_BYTES = 1000  # sightings in training; a model makes nothing of a byte piece that it has seldom seen
_PLAINER = {
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‘’‚‛′ʼ", "'"),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    "…": "...",
}
_STRETCH = re.compile("[^ \x01-\x04]+")
_CONTROL_WORD = r"</?[a-z]{1,8}>"
_NUMBER = r"[$€£¥]?\d+(?:[.,:]\d+)*"
_UNITS = frozenset("$€£¥₹₽₩%‰°")
_AMOUNT = re.compile(r"(?<![\w.,])\d+(?:[.,]\d+)* ?$")
_BETWEEN_WORDS = re.compile(r"[ ,'’/·・ー、，-]{0,2}")


class Alphabet:
    """The text that one side of a model knows."""

    def __init__(self, codec: Codec, vocabulary: Vocabulary) -> None:
        self._codec, self._vocabulary = codec, vocabulary
        byte_ids = vocabulary.encode(_BYTES)[:-1]
        self._unknown = frozenset([UNK, *(i for i in byte_ids if vocabulary.counts[i] < _ENOUGH_BYTES)])
        self._characters: dict[str, bool] = {}

    def encode(self, text: str) -> list[int]:
        return self._vocabulary.encode(self._codec.encode(text))

    def knows_ids(self, ids: Iterable[int]) -> bool:
        return self._unknown.isdisjoint(ids)

    def knows(self, text: str) -> bool:
        return self.knows_ids(self.encode(text))

    def has(self, character: str) -> bool:
        if character not in self._characters:
            self._characters[character] = self.knows(character)
        return self._characters[character]


def unwritable_signs(text: str, target: Alphabet) -> set[str]:
    """The signs, such as € and ©, that the target lacks. Letters and punctuation are translated, and need no twin."""
    signs = re.findall(r"[^\w\s!-#%-*,-/:;?@\[-\]{}\x01-\x04]", text)
    return {sign for sign in signs if unicodedata.category(sign)[0] == "S" and not target.has(sign)}


def mask_unknown(sentence: Masked, source: Alphabet, target: Alphabet) -> Masked:
    """Spell plainly what has a plain spelling that the model knows, and mask the rest of what it does not."""
    signs = unwritable_signs(sentence.text, target)
    text = _STRETCH.sub(lambda stretch: _plainer(stretch[0], source), sentence.text)
    found: list[tuple[int, int, str]] = []
    for stretch in _STRETCH.finditer(text):
        if source.knows(stretch[0]) and signs.isdisjoint(stretch[0]):
            continue
        for start, end, mask in _unknown_parts(stretch[0], source, signs):
            start, end = stretch.start() + start, stretch.start() + end
            if text[start:end] in _UNITS and (amount := _AMOUNT.search(text, max(0, start - 30), start)):
                start, mask = amount.start(), WORD  # a number and its sign stay together
                if found and found[-1][1] > start:
                    start = min(start, found.pop()[0])
            if found and mask == found[-1][2] == WORD and _BETWEEN_WORDS.fullmatch(text, found[-1][1], start):
                start = found.pop()[0]  # a phrase in another script stays whole
            found.append((start, end, mask))
    return Masked(text, sentence.spans).hide((start, Span(text[start:end], mask)) for start, end, mask in found)


def unknown_letters(text: str, source: Alphabet) -> int:
    return sum(character.isalpha() and not source.has(character) for character in MASK.sub("", text))


def _plainer(stretch: str, source: Alphabet) -> str:
    """Curly quotes become straight, and "naïve" "naive". A name keeps its accents, and so is carried over whole."""
    if stretch.isascii() or source.knows(stretch):
        return stretch
    is_common_word = stretch.islower() and sum(map(str.isascii, stretch)) > len(stretch) / 2
    characters = []
    for character in stretch:
        plain = _PLAINER.get(character, character)
        if is_common_word and character.isalpha():
            base = unicodedata.normalize("NFD", plain)[0]
            plain = base if base.isascii() else plain
        characters.append(plain if not source.has(character) and source.has(plain) else character)
    return "".join(characters)


def _unknown_parts(stretch: str, source: Alphabet, signs: set[str]) -> Iterator[tuple[int, int, str]]:
    """A word or a number with one unknown character is unknown as a whole."""
    for start, end in _tokens(stretch):
        token = stretch[start:end]
        if source.knows(token) and token not in signs:
            continue
        if any(map(str.isalnum, token)):
            yield start, end, WORD
        else:
            opens = unicodedata.category(token[0]) in ("Ps", "Pi") or (start == 0 and end < len(stretch))
            yield start, end, OPENER if opens else CLOSER


def _tokens(stretch: str) -> Iterator[tuple[int, int]]:
    """Words, numbers and single signs, each with its combining marks. Where words have no spaces, single letters."""
    start = end = 0
    letter = rf"[^\W_{UNSPACED}]"
    for match in re.finditer(rf"{_CONTROL_WORD}|{_NUMBER}(?!{letter})|{letter}+(?:['’]{letter}+)*|.", stretch):
        is_mark = unicodedata.category(match[0][0]) in ("Mn", "Mc", "Me", "Cf")
        goes_on = end and re.match(letter, match[0]) and unicodedata.category(stretch[end - 1])[0] in "MC"
        if end and not is_mark and not goes_on:
            yield start, end
            start = end
        end = match.end()
    yield start, end
