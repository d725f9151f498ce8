"""Puts a sentence's spans into a translation of it: each exactly once, whatever the model wrote."""

import re
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from aan_plugin.text.pipeline.masks import BREAK, CLOSER, MASK, OPENER, UNSPACED, WORD, Masked, Span
from aan_plugin.translating.aligning import chunk_ends
from aan_plugin.translating.stand_ins import STRAY, shown, sightings, stand_in_sightings

_MOST_CHUNKS = 24  # each costs a pass of the model; beyond this, spans are placed by their share of the sentence
_GONE = "\x05"  # takes a deleted character's place, so that offsets hold
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u0e31-\u0e3a\u0e47-\u0e4e\u200c\u200d"
_LETTERS = rf"(?:[^\W{UNSPACED}][{_MARKS}]*)+"
# These two take milliseconds to compile, so they wait until a sentence has a span.
_TARGET_WORD = rf"{_LETTERS}(?:[-'’.,]{_LETTERS})*|[^ {_GONE}][{_MARKS}]*"
_UNSPACED = rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]"
_WORDLIKE = re.compile(rf"[\w{WORD}]")
_STOPS = ".!?…。！？"


class Placement:
    """One translation, and the spans that it needs.

    A span whose stand-in is there takes its place. The others, with the spaces around them, are the source's gaps,
    which cut it into chunks; they go between the target words of one chunk and those of the next.

    Attributes:
        probes: the source without each of its chunks, for the model to score the translation against. There are
            none if every gap is at an end of the sentence.
    """

    def __init__(self, sentence: Masked, stand_ins: dict[int, str], translation: str) -> None:
        self._sentence = sentence
        self._text, self._slots = _open_slots(sentence, stand_ins, translation)
        self._words = list(re.finditer(_TARGET_WORD, self._text))
        self._gaps = _gaps(sentence.text, set(self._slots.values()))
        edges = [0, *(edge for place, _ in self._gaps for edge in (place.start, place.stop)), len(sentence.text)]
        chunks = [range(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True)]
        self._chunks = [sentence.text[chunk.start : chunk.stop] for chunk in chunks]
        self._lengths = [len(_WORDLIKE.findall(chunk)) for chunk in self._chunks]
        worded = [number for number, length in enumerate(self._lengths) if length]
        self._probed = worded if 1 < len(worded) <= _MOST_CHUNKS else []
        self.probes = [shown(sentence, stand_ins, chunks[number]) for number in self._probed]

    def finish(self, piece_ends: Sequence[int] = (), losses: Sequence[np.ndarray] = ()) -> str:
        """The translation with its spans.

        Args:
            piece_ends: where in the translation each of its pieces ends.
            losses: for each probe, how much log-probability each piece loses.
        """
        words, source = self._words, self._sentence.text
        ends = self._chunk_ends(piece_ends, losses)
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
            out.append(right)
            if right == WORD:
                order.append(self._slots[words[cut].start()])
        return Masked(" ".join("".join(out).split()), _kept_in_order(self._sentence.spans, order)).restored()

    def _chunk_ends(self, piece_ends: Sequence[int], losses: Sequence[np.ndarray]) -> list[int]:
        """Where among the target words each chunk ends. Punctuation has no say."""
        evidence = np.zeros((len(self._chunks), len(self._words)))
        if self._words:
            starts = [word.start() for word in self._words]
            owners = [max(bisect_left(starts, end) - 1, 0) for end in piece_ends]
            for chunk, loss in zip(self._probed, losses, strict=True):
                evidence[chunk] = np.bincount(owners, loss[: len(owners)], len(starts))
        voters = [number for number, word in enumerate(self._words) if _WORDLIKE.match(word[0])]
        places = [*voters, len(self._words)]
        return [places[end] for end in chunk_ends(evidence[:, voters], self._lengths, self._outside_tags())]

    def _outside_tags(self) -> list[bool]:
        depths = [0]
        for _, numbers in self._gaps:
            depth = depths[-1]
            for span in (self._sentence.spans[number] for number in numbers):
                if span.tag and span.mask != BREAK and not span.lone:
                    depth = max(0, depth + (1 if span.mask == OPENER else -1))
            depths.append(depth)
        return [depth == 0 for depth in depths]

    def _among_punctuation(self, cut: int, gap: int) -> int:
        """Move a cut across the punctuation beside it, to stand as the gap does in the source."""
        first = last = cut
        while first and not _WORDLIKE.match(self._words[first - 1][0]):
            first -= 1
        while last < len(self._words) and not _WORDLIKE.match(self._words[last][0]):
            last += 1
        before, after = self._chunks[gap], self._chunks[gap + 1]
        if not after:
            return len(self._words)
        if not before:
            return 0
        marks_before = len(_WORDLIKE.split(before)[-1].replace(" ", ""))
        if not _WORDLIKE.match(after):
            return min(first + marks_before, last)
        place = self._gaps[gap][0]
        closes = self._sentence.text[place.start : place.stop].lstrip()[0] == CLOSER
        return first if closes and not marks_before else last


def _open_slots(sentence: Masked, stand_ins: dict[int, str], translation: str) -> tuple[str, dict[int, int]]:
    """The translation with a mask for each stand-in and no repeats; and, by each mask's offset, its span's number."""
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
    for number, word in stand_ins.items():
        for count, match in enumerate(stand_in_sightings(word, translation)):
            delete(match)
            if not count:
                characters[match.start()], slots[match.start()] = WORD, number
    trailing = sentence.text[len(sentence.text.rstrip(" " + CLOSER)) :].count(CLOSER)
    ends_with_own_stop = trailing and any(span.text in _STOPS for span in sentence.spans[-trailing:])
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


def _kept_in_order(spans: Sequence[Span], order: list[int]) -> tuple[Span, ...]:
    """The spans in the output's order, except that `%s` and `%d`, which are filled by position, never swap."""
    positional = iter([span for span in spans if span.is_positional])
    return tuple(next(positional) if spans[number].is_positional else spans[number] for number in order)
