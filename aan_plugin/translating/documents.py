"""Lines of text in, translations out. ``Translator`` and `aan translate` both stand on it."""

import heapq
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from aan_plugin.engine.sampling import mixed_seed
from aan_plugin.text.pipeline.masks import BREAK, Masked
from aan_plugin.text.pipeline.spans import mask_spans
from aan_plugin.text.pipeline.splitting import cut_to_fit, sentence_gap, split_sentences
from aan_plugin.text.pipeline.unknown import mask_unknown, unknown_letters, unwritable_signs
from aan_plugin.translating.carrying import Carrier, Part
from aan_plugin.translating.direction import Direction
from aan_plugin.translating.model import Model
from aan_plugin.translating.results import Result, Translation
from aan_plugin.translating.settings import Settings
from aan_plugin.translating.stand_ins import shown

_LONGEST_PART = 100  # pieces; few models have seen longer sentences
_MOST_DIRECTIONS = 256  # that are kept ready


class _Line(NamedTuple):
    """A part with no ids is copied, not translated. ``touching`` numbers the parts that follow a tag with no space."""

    parts: list[Part]
    touching: set[int]
    unknown_letters: int
    has_cut_sentence: bool


class Documents:
    """Translates lines in any of a model's directions."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._one_way = lru_cache(_MOST_DIRECTIONS)(partial(_OneWay, model))

    def direction(self, settings: Settings) -> Direction:
        return self._one_way(settings.source, settings.target).direction

    def translate(
        self, lines: Sequence[str], settings: Settings, batch_size: int | None, first: int = 1
    ) -> list[Result]:
        """The result for each cleaned line. ``first`` is the first one's number in the whole input."""
        return self._one_way(settings.source, settings.target).translate(lines, settings, batch_size, first)


class _OneWay:
    """Cuts lines into parts that the model can translate, and joins the parts' translations."""

    def __init__(self, model: Model, source: str | None, target: str | None) -> None:
        self.direction = direction = Direction(model, source, target)
        self._folder, self._carrier = model.folder, Carrier(model, direction)
        self._positions = direction.positions
        self._gap = sentence_gap(direction.langs[1])
        self._longest = direction.positions  # the most ids of a sentence, unless lines are kept whole
        self._room = max(1, min(_LONGEST_PART, self._positions - 1, self._folder.spec.decoder.max_positions // 2))
        if own_limit := self._folder.defaults.max_len:
            # An imported model reads far more than it ever writes, and would end early without a word.
            comfortable = max(_LONGEST_PART, own_limit // 2)
            self._longest, self._room = min(self._longest, comfortable), min(self._room, comfortable // 2)

    def translate(self, lines: Sequence[str], settings: Settings, batch_size: int | None, first: int) -> list[Result]:
        cut = [self._cut(line, settings) for line in lines]
        if settings.search.sampling:
            for number, line in enumerate(cut, first):
                for place, part in enumerate(line.parts):
                    part.seed = mixed_seed(settings.seed, number, place)
        self._carrier.translate([part for line in cut for part in line.parts if part.ids], settings, batch_size)
        return [self._join(line, settings) for line in cut]

    def _cut(self, text: str, settings: Settings) -> _Line:
        line = mask_spans(Masked(text)) if settings.carry else Masked(text)
        is_whole = (settings.split or self._folder.split) == "none"
        longest = self._positions if is_whole else self._longest
        if is_whole and len(self._encode(line)) <= longest:
            sentences = [line]
        else:
            sentences = line.share(split_sentences(line.text, self.direction.langs[0]))
        source, target = self._carrier.source, self._carrier.target
        parts: list[Part] = []
        touching, unknown, previous, has_cut_sentence = set(), 0, " ", False
        for sentence in sentences:
            if previous == BREAK and sentence.text[0] != " ":
                touching.add(len(parts))
            previous = sentence.text[-1:]
            sentence = sentence.stripped()
            ids = self._encode(sentence)
            is_known = source.knows_ids(ids)
            if not is_known:
                unknown += unknown_letters(sentence.text, source)
            has_unknown = not is_known or unwritable_signs(sentence.text, target)
            if settings.carry and has_unknown and sentence.has_letters:
                sentence = mask_unknown(sentence, source, target)
                ids = self._encode(sentence)
            fitting = list(self._fitting(sentence, ids, settings.carry, longest, self._room))
            has_cut_sentence |= len(fitting) > 1
            parts += fitting
        return _Line(parts, touching, unknown, has_cut_sentence)

    def _encode(self, sentence: Masked) -> list[int]:
        return self._carrier.source.encode(shown(sentence, {}) if sentence.spans else sentence.text)

    def _fitting(self, sentence: Masked, ids: list[int], carry: bool, longest: int, room: int) -> Iterator[Part]:
        if carry and sentence.text and not sentence.has_letters:
            yield Part(sentence, [], translations=[Translation(sentence.restored(), 0.0, False, 0)])
        elif len(ids) > longest and room:
            texts = cut_to_fit(sentence.text, lambda text: len(self._carrier.source.encode(text)) - 1, room)
            for part in sentence.share(texts):
                # Words may have more pieces together than apart, so a part may need cutting again.
                yield from self._fitting(part.stripped(), self._encode(part), carry, longest, room // 2)
        elif len(ids) > 1 or sentence.spans:
            yield Part(sentence, ids)

    def _join(self, line: _Line, settings: Settings) -> Result:
        parts, search = line.parts, settings.search
        translated = sum(bool(part.ids) for part in parts)
        if len(parts) == translated == 1:
            translations = parts[0].translations
        else:
            translations = []
            rows_of = _sampled_rows if search.sampling else _best_rows
            for row in rows_of([part.translations for part in parts], search.nbest):
                score = sum(found.score for found in row) / max(translated, 1)
                text = self._joined([found.text for found in row], line.touching)
                truncated = any(found.truncated for found in row)
                translations.append(Translation(text, score, truncated, translated or min(len(parts), 1)))
        if search.sampling and settings.scored:
            translations = sorted(translations, key=lambda found: -found.score)
        carried = [text for part in parts for text in _carried(part)]
        pieces = sum(len(part.ids) - 1 for part in parts if part.ids)
        too_long = translated > 1 and (line.has_cut_sentence or pieces >= self._positions)
        return Result(translations, carried, too_long, line.unknown_letters)

    def _joined(self, texts: list[str], touching: set[int]) -> str:
        out: list[str] = []
        for number, text in enumerate(texts):
            if text and out and number not in touching:
                out.append(" " if out[-1][-1].isascii() and text[0].isascii() else self._gap)
            if text:
                out.append(text)
        return "".join(out)


def _carried(part: Part) -> list[str]:
    spans = [span.text for span in part.sentence.spans]
    return spans if spans or part.ids else [part.sentence.text]


def _sampled_rows(choices: list[list[Translation]], n: int) -> list[list[Translation]]:
    """Each part's first sample, each one's second, and so on. A part that is copied has one for all."""
    return [[samples[number % len(samples)] for samples in choices] for number in range(n)]


def _best_rows(choices: list[list[Translation]], n: int) -> list[list[Translation]]:
    """The ``n`` best ways to take one translation of each part, best first."""
    chains: list[tuple[float, Any]] = [(0.0, None)]  # a total, and a linked list of the choices, last first
    for translations in choices:
        longer = (
            (total + found.score, (found, chain))
            for rank, (total, chain) in enumerate(chains, 1)
            for found in translations[: n // rank]
        )
        chains = heapq.nlargest(n, longer, key=lambda entry: entry[0])
    rows = []
    for _, chain in chains:
        row = []
        while chain:
            found, chain = chain
            row.append(found)
        rows.append(row[::-1])
    return rows
