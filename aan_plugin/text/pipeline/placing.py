"""Puts a sentence's spans into a translation of it: each exactly once, whatever the model wrote."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from aan_plugin.text.pipeline.aligning import chunk_ends
from aan_plugin.text.pipeline.alphabet import UNKNOWN_MARK
from aan_plugin.text.pipeline.capitals import END_OF_STRESS, STRESS, upper
from aan_plugin.text.pipeline.elements import elements_around
from aan_plugin.text.pipeline.masks import CLOSER, MASK, OPENER, UNSPACED, WORD, Masked, Span
from aan_plugin.text.pipeline.placeholders import Placeholders, placeholder_sightings, shown, sightings
from aan_plugin.text.pipeline.spans import NOT_TEXT

STRAY = re.compile(f"[{NOT_TEXT}{UNKNOWN_MARK}]")
"""What a model may write that is no text."""

_MOST_CHUNKS = 24  # each costs a pass of the model; beyond this, spans are placed by their share of the sentence
_CLEAR_EVIDENCE = 1.5  # nats
_GONE = "\x05"  # takes a deleted character's place, so that offsets hold
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u0e31-\u0e3a\u0e47-\u0e4e\u200c\u200d"
_LETTERS = rf"(?:[^\W{UNSPACED}][{_MARKS}]*)+"
# These two take milliseconds to compile, so they wait until a sentence has a span.
_TARGET_WORD = rf"{_LETTERS}(?:[-'’.,]{_LETTERS})*|[^ {_GONE}][{_MARKS}]*"
_UNSPACED = rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]"
_WORDLIKE = re.compile(rf"[\w{WORD}]")
_LONG_WORD = re.compile(r"\w{4,}")
_STOPS = ".!?…。！？"


class Placed(NamedTuple):
    """A translation with its spans.

    Attributes:
        strayed: the spans whose placeholders have left their elements.
        is_out_of_order: whether an element lost its words to another, since tags keep their order and words do not.
    """

    text: Masked
    strayed: list[int]
    is_out_of_order: bool


class Placement:
    """One translation, and the spans that it needs.

    A span whose placeholder is there takes its place. The others, with the spaces around them, are the source's gaps,
    which cut it into chunks; they go between the target words of one chunk and those of the next.

    Args:
        piece_ends: gives the offset in the translation at which each of its pieces ends.
        ignored: the spans whose placeholders are deleted, and which are placed as if they had none.

    Attributes:
        probes: the source without each of its chunks, for the model to score the translation against. There are
            none if every gap is at an end of the sentence.
    """

    def __init__(
        self,
        sentence: Masked,
        placeholders: Placeholders,
        translation: str,
        piece_ends: Callable[[], Sequence[int]] = tuple,
        ignored: Collection[int] = (),
    ) -> None:
        self._sentence, self._piece_ends = sentence, piece_ends
        self._text, self._slots = _open_slots(sentence, placeholders, translation, ignored)
        self._words = list(re.finditer(_TARGET_WORD, self._text))
        self._elements = elements_around(sentence.spans)
        self._gaps = _gaps(sentence.text, set(self._slots.values()))
        edges = [0, *(edge for place, _ in self._gaps for edge in (place.start, place.stop)), len(sentence.text)]
        chunks = [range(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        self._chunks = [sentence.text[chunk.start : chunk.stop] for chunk in chunks]
        self._lengths = [len(_WORDLIKE.findall(chunk)) for chunk in self._chunks]
        worded = [number for number, length in enumerate(self._lengths) if length]
        self._chunk_elements = [self._elements[0], *(self._elements[numbers[-1] + 1] for _, numbers in self._gaps)]
        self._probed = worded if 1 < len(worded) <= _MOST_CHUNKS else []
        self.probes = [shown(sentence, placeholders, chunks[number]) for number in self._probed]

    def finish(self, losses: Sequence[np.ndarray], lang: str) -> Placed:
        """``losses`` say for each probe how much log-probability each piece of the translation loses."""
        piece_ends = self._piece_ends() if losses else ()
        self._join_letters_of_one_piece(piece_ends)
        words, source = self._words, self._sentence.text
        evidence = self._evidence(piece_ends, losses)
        ends = self._chunk_ends(evidence)
        owners = [int(column.argmax()) if column.max() > _CLEAR_EVIDENCE else None for column in evidence.T]
        stressed = self._stressed_words(owners)
        runs: dict[int, str] = {}
        spans: dict[int, list[int]] = {}
        cut = 0
        for index, (place, numbers) in enumerate(self._gaps):
            cut = max(cut, self._among_punctuation(ends[index], index))
            runs[cut] = runs.get(cut, "") + source[place.start : place.stop]
            spans.setdefault(cut, []).extend(numbers)

        out, order = [], []
        for cut in range(len(words) + 1):
            left, right = words[cut - 1][0] if cut else "", words[cut][0] if cut < len(words) else ""
            between = self._text[words[cut - 1].end() : words[cut].start()] if left and right else ""
            spaced = " " in between if _WORDLIKE.match(right) else between.endswith(" ")
            if cut in runs:
                only_tags = all(self._sentence.spans[number].tag for number in spans[cut])
                out.append(_spaced(runs[cut], only_tags, left, spaced, right))
                order += spans[cut]
            elif spaced:
                out.append(" ")
            out.append(upper(right, lang) if cut in stressed else right)
            if right == WORD:
                order.append(self._slots[words[cut].start()])
        order = _kept_in_order(self._sentence.spans, order)
        placed = Masked(" ".join("".join(out).split()), tuple(self._sentence.spans[number] for number in order))
        elements = zip(order, elements_around(placed.spans), strict=False)
        strayed = [number for number, element in elements if element != self._elements[number]]
        return Placed(placed, strayed, self._is_out_of_order(owners, ends))

    def _stressed_words(self, owners: list[int | None]) -> Collection[int]:
        """Those that depend on the source's words in capitals, wherever they stand."""
        chunks, is_stressed = set(), False
        for chunk, (_, numbers) in enumerate(self._gaps, 1):
            for span in (self._sentence.spans[number] for number in numbers):
                is_stressed = span == STRESS or (is_stressed and span != END_OF_STRESS)
            if is_stressed:
                chunks.add(chunk)
        if chunks and all(chunk in chunks for chunk, length in enumerate(self._lengths) if length):
            return range(len(self._words))
        return {word for word, owner in enumerate(owners) if owner in chunks}

    def _is_out_of_order(self, owners: list[int | None], ends: list[int]) -> bool:
        enclosed = [chunk for chunk, element in enumerate(self._chunk_elements) if element.depth and chunk in owners]
        starts = [0, *ends]
        return len(enclosed) > 1 and any(chunk not in owners[starts[chunk] : ends[chunk]] for chunk in enclosed)

    def _join_letters_of_one_piece(self, piece_ends: Sequence[int]) -> None:
        """Where words have no spaces, a span goes between two of the model's pieces."""
        if piece_ends and re.search(_UNSPACED, self._text):
            ends, any_text = set(piece_ends), re.compile(".+")
            words = self._words[:1]
            for word in self._words[1:]:
                letters = self._text[word.start() - 1 : word.start() + 1]
                is_inside = word.start() not in ends and re.fullmatch(f"[{UNSPACED}]{{2}}", letters)
                joined = any_text.match(self._text, words[-1].start(), word.end()) if is_inside else None
                words[-1:] = [joined] if joined else [words[-1], word]
            self._words = words

    def _evidence(self, piece_ends: Sequence[int], losses: Sequence[np.ndarray]) -> np.ndarray:
        """Chunk x word: how much less likely the word is without the chunk. Punctuation has no say."""
        evidence = np.zeros((len(self._chunks), len(self._words)))
        if not losses or not self._words:
            return evidence
        starts = [word.start() for word in self._words]
        owners = [max(bisect_left(starts, end) - 1, 0) for end in piece_ends]
        for chunk, loss in zip(self._probed, losses, strict=True):
            evidence[chunk] = np.bincount(owners, loss[: len(owners)], len(starts))
        own_words = [set(_LONG_WORD.findall(text.lower())) for text in self._chunks]
        for column, word in enumerate(self._words):
            if not _WORDLIKE.match(word[0]):
                evidence[:, column] = 0
            elif sum(has_it := [word[0].lower() in words for words in own_words]) == 1:  # the model copied it
                evidence[:, column] = np.where(has_it, np.inf, 0)
        return evidence

    def _chunk_ends(self, evidence: np.ndarray) -> list[int]:
        """Where among the target words each chunk ends."""
        voters = [number for number, word in enumerate(self._words) if _WORDLIKE.match(word[0])]
        places = [*voters, len(self._words)]
        enclosed = [element.depth > 0 for element in self._chunk_elements]
        # A placeholder may move, but only within its element; and an element of placeholders takes no other word.
        is_barred = np.zeros(evidence.shape, bool)
        for chunk, text in enumerate(self._chunks):
            is_barred[chunk] = enclosed[chunk] and not any(map(str.isalnum, text))
        for column, word in enumerate(self._words):
            if word[0] == WORD:
                own = self._elements[self._slots[word.start()]]
                is_barred[:, column] = [element != own for element in self._chunk_elements]
        ends = chunk_ends(evidence[:, voters], is_barred[:, voters], self._lengths, enclosed)
        return [places[end] for end in ends]

    def _among_punctuation(self, cut: int, gap: int) -> int:
        """Move a cut across the punctuation beside it, to stand as the gap does in the source."""
        first = last = cut
        while first and not _WORDLIKE.match(self._words[first - 1][0]):
            first -= 1
        while last < len(self._words) and not _WORDLIKE.match(self._words[last][0]):
            last += 1
        before, after = self._chunks[gap], self._chunks[gap + 1]
        if not after and last == len(self._words):
            return last
        if not before and not first:
            return 0
        marks_before = len(_WORDLIKE.split(before)[-1].replace(" ", ""))
        if not _WORDLIKE.match(after):
            return min(first + marks_before, last)
        place = self._gaps[gap][0]
        closes = self._sentence.text[place.start : place.stop].lstrip()[0] == CLOSER
        return first if closes and not marks_before else last


def count_words(translation: str) -> int:
    """How many words there are to share among a sentence's elements."""
    return sum(bool(_WORDLIKE.match(word)) for word in re.findall(_TARGET_WORD, translation))


def _open_slots(
    sentence: Masked, placeholders: Placeholders, translation: str, ignored: Collection[int]
) -> tuple[str, dict[int, int]]:
    """The translation with one mask for each placeholder; and, by each mask's offset, its span's number."""
    characters, slots = list(translation), {}

    def delete(match: re.Match[str]) -> None:
        characters[match.start() : match.end()] = _GONE * len(match[0])

    for match in STRAY.finditer(translation):
        delete(match)
    source = sentence.text.lower()
    for text in {span.text for span in sentence.spans}:
        if text.lower() not in source and text.lower() in translation.lower():  # the model wrote the span by itself
            for match in sightings(text, translation):
                delete(match)
    for number, word in placeholders.items():
        for count, match in enumerate(placeholder_sightings(word, translation)):
            delete(match)
            if not count and number not in ignored:
                characters[match.start()], slots[match.start()] = WORD, number
    trailing = sentence.text[len(sentence.text.rstrip(" " + CLOSER)) :].count(CLOSER)
    ends_with_own_stop = trailing and any(span.text and span.text in _STOPS for span in sentence.spans[-trailing:])
    if ends_with_own_stop and characters and characters[-1] in _STOPS:
        characters[-1] = _GONE
    return "".join(characters), {at: number for at, number in slots.items() if characters[at] == WORD}


def _gaps(text: str, placed: set[int]) -> list[tuple[range, list[int]]]:
    """Each run of the other spans, with the spaces in and around it: its offsets, and the spans' numbers."""
    gaps: list[tuple[range, list[int]]] = []
    for number, match in enumerate(MASK.finditer(text)):
        if number in placed:
            continue
        start, end = match.span()
        start -= text[start - 1 : start] == " "
        end += text[end : end + 1] == " "
        numbers: list[int] = []
        if gaps and start <= gaps[-1][0].stop:
            place, numbers = gaps.pop()
            start = place.start
        numbers.append(number)
        gaps.append((range(start, end), numbers))
    return gaps


def _spaced(run: str, only_tags: bool, left: str, spaced: bool, right: str) -> str:
    """A run of masks as it is written between two target words, which had a space between them if ``spaced``."""
    body, lead, trail = run.strip(" "), run.startswith(" "), run.endswith(" ")
    if spaced and " " not in run:
        lead, trail = body[0] == OPENER, body[0] != OPENER
    elif spaced and not only_tags:
        lead, trail = lead or body[0] == OPENER, trail or body[-1] == CLOSER
    elif not spaced:
        inside = only_tags and bool(left and right)
        lead = lead and not inside and not re.match(_UNSPACED, left)
        trail = trail and not inside and not re.match(_UNSPACED, right) and (not left or bool(_WORDLIKE.match(right)))

    def touches(neighbour: str) -> bool:
        return spaced or (bool(_WORDLIKE.match(neighbour)) and not re.match(_UNSPACED, neighbour))

    lead = lead or (body[0] == WORD and touches(left))
    trail = trail or (body[-1] == WORD and touches(right))
    return (" " if lead else "") + body + (" " if trail else "")


def _kept_in_order(spans: Sequence[Span], order: list[int]) -> list[int]:
    """The spans' numbers in the output's order, except that `%s` and `%d`, which are filled by position, never swap."""
    positional = iter([number for number, span in enumerate(spans) if span.is_positional])
    return [next(positional) if spans[number].is_positional else number for number in order]
