"""Shows a model a sentence in which words that it is likely to copy stand in for the spans that act as words."""

import re
from collections.abc import Iterator, Sequence

from aan_plugin.text.pipeline.masks import BREAK, MASK, UNSPACED, WORD, Masked, Span
from aan_plugin.text.pipeline.spans import NOT_TEXT

# For a model that was not taught the reserved symbols: words that most languages write alike.
NAMES = ("BMX", "London", "Taxi", "Pizza", "IBM", "DVD", "BBC", "USB", "Sony", "Nokia", "GPS", "BMW", "CNN", "X")
NUMBERS = ("12", "5", "30", "47", "83", "26", "59", "71")

STRAY = re.compile(f"[{NOT_TEXT}]")

_COUNT = re.compile(r"[$€£¥]?[\d.,:]+|%.*[diuf]|\W*(?:n|num\w*|\w*count|total|amount)\W*", re.IGNORECASE)
_LETTER = rf"[^\W_{UNSPACED}]"
_UNSPACED_LETTER = f"[{UNSPACED}]"
_NO_ROOM = re.compile(r"&(?:apos|shy|[lr]squo|#39|#x27|#8217);|['’]")


def shown(sentence: Masked, stand_ins: dict[int, str], without: range = range(0)) -> str:
    """What the model reads: the text with these stand-ins, by their spans' numbers, and with no other span.

    The characters of the masked text at the offsets ``without`` are left out.
    """
    text, out, end = sentence.text, [], 0
    if without:
        text = text[: without.start] + " " * len(without) + text[without.stop :]
    for number, match in enumerate(MASK.finditer(sentence.text)):
        at = match.start()
        if at not in without:
            out.append(text[end:at])
            out.append(
                _reading(sentence.spans[number], stand_ins.get(number), text[at - 1 : at], text[at + 1 : at + 2])
            )
            end = at + 1
    return re.sub(r" (?=[.,](?: |$))", "", " ".join(("".join(out) + text[end:]).split()))


def _reading(span: Span, stand_in: str | None, before: str, after: str) -> str:
    def apart(neighbour: str) -> str:
        return " " if re.match(_LETTER, neighbour) or MASK.match(neighbour) else ""

    if stand_in is not None:
        return apart(before) + stand_in + apart(after)
    parts_words = span.mask == BREAK or span.lone
    if _NO_ROOM.fullmatch(span.text) or (span.tag and not parts_words) or re.match(_UNSPACED_LETTER, after):
        return ""
    return " "


class StandIns:
    """One sentence's stand-ins. ``chosen`` maps a span's number to its own; a span without one is left out."""

    def __init__(self, sentence: Masked, reserved: Sequence[str], words: Sequence[str]) -> None:
        self._sentence, self._reserved = sentence, reserved
        present = sentence.text.lower()
        self._unused = [word for word in (*reserved, *words) if not _present(word, present)]
        self.chosen: dict[int, str] = {}
        self.replace([number for number, span in enumerate(sentence.spans) if span.mask == WORD])

    def replace(self, numbers: Sequence[int]) -> None:
        """Give each of these spans a stand-in that has not been tried, while there are any."""
        self.drop(numbers)
        for number in numbers:
            if self._unused:
                is_count = bool(_COUNT.fullmatch(self._sentence.spans[number].text))
                word = min(self._unused, key=lambda word: (word not in self._reserved, word.isdigit() != is_count))
                self._unused.remove(word)
                self.chosen[number] = word

    def drop(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self.chosen.pop(number, None)

    def lost(self, translation: str) -> list[int]:
        """The spans whose stand-ins the translation drops, repeats, or builds into a compound of its own."""
        source, lost = shown(self._sentence, self.chosen), []
        for number, word in self.chosen.items():
            compound = re.compile(rf"{word}-\w|\w-{word}", re.IGNORECASE)
            invented = word not in self._reserved and compound.search(translation) and not compound.search(source)
            seen = [match[0].lower() for match in stand_in_sightings(word, translation)]
            if invented or seen != [word.lower()]:
                lost.append(number)
        return lost


def _present(word: str, lower_case_text: str) -> bool:
    return any(sightings(word, lower_case_text)) if len(word) == 1 else word.lower() in lower_case_text


def stand_in_sightings(word: str, text: str) -> Iterator[re.Match[str]]:
    """As ``sightings``, with the words that a model makes of a name, such as "Londoner"."""
    if word.isalpha() and len(word) > 1:
        return re.finditer(rf"(?<!{_LETTER}){word}{_LETTER}*", text, re.IGNORECASE)
    return sightings(word, text)


def sightings(word: str, text: str) -> Iterator[re.Match[str]]:
    """Where ``word`` stands in ``text`` other than inside a longer word or number. A model may write in lower case."""
    start = rf"(?<!{_LETTER})(?<!\d[.,])" if re.match(_LETTER, word) else ""
    end = rf"(?!{_LETTER}|[.,]\d)" if re.match(_LETTER, word[-1]) else ""
    return re.finditer(start + re.escape(word) + end, text, re.IGNORECASE)
