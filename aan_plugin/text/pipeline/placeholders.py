"""Shows a model a sentence in which words that it is likely to copy take the places of the spans that act as words."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.masks import BREAK, MASK, UNSPACED, WORD, Masked, Span
from aan_plugin.text.reserved import trained_symbols

Placeholders = Mapping[int, str]
"""By a span's number in its sentence. A span without one is left out of what the model reads."""

# For a model that was not taught the reserved symbols: words that most languages write alike.
NAMES = ("BMX", "London", "Taxi", "Pizza", "IBM", "DVD", "BBC", "USB", "Sony", "Nokia", "GPS", "BMW", "CNN", "X")
NUMBERS = ("47", "12", "5", "30", "83", "26", "59", "71")

_COUNT = re.compile(r"[$€£¥]?[\d.,:]+|%.*[diuf]|\W*(?:n|num\w*|\w*count|total|amount)\W*", re.IGNORECASE)
_LETTER = rf"[^\W_{UNSPACED}]"
_UNSPACED_LETTER = f"[{UNSPACED}]"
_NO_ROOM = re.compile(r"&(?:apos|shy|[lr]squo|#39|#x27|#8217);|['’\"“”„«»]")


class Supply:
    """The placeholders that a model can read and write."""

    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self._reserved = trained_symbols(sides.source.vocabulary, sides.target.vocabulary)
        self._words = [word for word in (*NAMES, *NUMBERS) if self._is_known(word)]

    def choose(self, sentence: Masked, numbers: Iterable[int], taken: Collection[str] = ()) -> dict[int, str]:
        """A placeholder for each of these spans that can have one, while there are any that are not ``taken``."""
        wanting = [number for number in numbers if wants_placeholder(sentence.spans[number])]
        if not wanting:
            return {}
        present = " ".join([sentence.text, *(span.text for span in sentence.spans if span.text.isalnum())]).lower()
        readings = {sentence.spans[number].reads_as for number in wanting} - {""}
        supply = dict.fromkeys([*self._reserved, *self._words, *filter(self._is_known, readings)])
        free = {word for word in supply if word not in taken and not _is_present(word, present)}
        chosen = {}
        for number in wanting:
            if word := next((word for word in self._by_preference(sentence.spans[number]) if word in free), None):
                chosen[number] = word
                free.remove(word)
        return chosen

    def _is_known(self, word: str) -> bool:
        return self._sides.source.knows(word) and self._sides.target.knows(word)

    def _by_preference(self, span: Span) -> Sequence[str]:
        if span.mask != WORD:
            return [span.reads_as]
        is_count = span.reads_as.isdigit() or bool(_COUNT.fullmatch(span.text))
        return [span.reads_as, *self._reserved, *sorted(self._words, key=lambda word: word.isdigit() != is_count)]


def wants_placeholder(span: Span) -> bool:
    return span.mask == WORD or bool(span.reads_as)


def shown(sentence: Masked, placeholders: Placeholders, without: range = range(0)) -> str:
    """What the model reads: the text with these placeholders, and with no other span.

    The characters of the masked text at the offsets ``without`` are left out.
    """
    if not sentence.spans and not without:
        return sentence.text
    text, out, end = sentence.text, [], 0
    if without:
        text = text[: without.start] + " " * len(without) + text[without.stop :]
    for number, match in enumerate(MASK.finditer(sentence.text)):
        at = match.start()
        if at not in without:
            before, after = text[at - 1 : at], text[at + 1 : at + 2]
            out += [text[end:at], _reading(sentence.spans[number], placeholders.get(number), before, after)]
            end = at + 1
    return re.sub(r" (?=[.,](?: |$))", "", " ".join(("".join(out) + text[end:]).split()))


def _reading(span: Span, placeholder: str | None, before: str, after: str) -> str:
    def apart(neighbour: str) -> str:
        return " " if re.match(_LETTER, neighbour) or neighbour == WORD else ""

    if placeholder is not None:
        return apart(before) + placeholder + apart(after) if span.mask == WORD else placeholder
    parts_words = span.mask == BREAK or span.lone
    if _NO_ROOM.fullmatch(span.text) or (span.tag and not parts_words) or re.match(_UNSPACED_LETTER, after):
        return ""
    return " "


def lost_placeholders(placeholders: Placeholders, source: str, translation: str) -> list[int]:
    """The spans whose placeholders a translation of ``source`` drops, repeats, or builds into a compound of its own."""
    lost = []
    for number, word in placeholders.items():
        compound = re.compile(rf"{re.escape(word)}-\w|\w-{re.escape(word)}", re.IGNORECASE)
        is_built_in = word.isalnum() and compound.search(translation) and not compound.search(source)
        seen = [match[0].lower() for match in placeholder_sightings(word, translation)]
        if is_built_in or seen != [word.lower()]:
            lost.append(number)
    return lost


def _is_present(word: str, lower_case_text: str) -> bool:
    return any(sightings(word, lower_case_text)) if len(word) == 1 else word.lower() in lower_case_text


def placeholder_sightings(word: str, text: str) -> Iterator[re.Match[str]]:
    """As ``sightings``, with the words that a model makes of a name, such as "Londoner"."""
    if word.isalpha() and len(word) > 1:
        return re.finditer(rf"(?<!{_LETTER}){word}{_LETTER}*", text, re.IGNORECASE)
    return sightings(word, text)


def sightings(word: str, text: str) -> Iterator[re.Match[str]]:
    """Where ``word`` stands in ``text`` other than inside a longer word or number. A model may write in lower case."""
    start = rf"(?<!{_LETTER})(?<!\d[.,])" if re.match(_LETTER, word) else ""
    end = rf"(?!{_LETTER}|[.,]\d)" if re.match(_LETTER, word[-1]) else ""
    return re.finditer(start + re.escape(word) + end, text, re.IGNORECASE)
