"""Translates masked sentences, and carries their spans over to each translation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from aan_plugin.caching import cached_property
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.spans import garbled_numbers
from aan_plugin.text.reserved import trained_symbols
from aan_plugin.text.vocabulary import EOS, UNK
from aan_plugin.translating.direction import Direction
from aan_plugin.translating.fast import hastened
from aan_plugin.translating.model import Model
from aan_plugin.translating.placing import Placement
from aan_plugin.translating.results import Translation
from aan_plugin.translating.screening import uses_coarse_weights, uses_screen
from aan_plugin.translating.settings import Settings
from aan_plugin.translating.stand_ins import NAMES, NUMBERS, STRAY, StandIns, shown

_TRIES = 3  # stand-ins for one span, before the sentence is translated without it


@dataclass
class Part:
    """A sentence that fits the model. ``ids`` are its pieces and EOS; ``translations`` are best first, or as drawn."""

    sentence: Masked
    ids: list[int]
    stand_ins: StandIns | None = None
    hypotheses: list[Hypothesis] = field(default_factory=list)
    translations: list[Translation] = field(default_factory=list)
    seed: int = 0


class Carrier:
    """Translates in one direction. Only what it gives the engine is framed; a `Part` holds the sentence alone."""

    def __init__(self, model: Model, direction: Direction) -> None:
        self._model, self._direction, self._frame = model, direction, direction.frame
        self.source, self.target = direction.source, direction.target

    def translate(self, parts: Sequence[Part], settings: Settings, batch_size: int | None) -> None:
        """Give each part its translations. A part with no span and no garbled number is searched once, and no more."""
        if not settings.carry:
            self._search(parts, settings, batch_size)
            return
        for part in parts:
            if part.sentence.spans:
                self._show(part, StandIns(part.sentence, *self._stand_ins))
        pending = parts
        for tries in count(1):
            self._search(pending, settings, batch_size)
            pending = [part for part in pending if self._revise(part, tries)]
            if not pending:
                break
        self._place([part for part in parts if part.stand_ins or _has_strays(part)], batch_size)

    @cached_property
    def _stand_ins(self) -> tuple[list[str], list[str]]:
        words = [word for word in (*NAMES, *NUMBERS) if self.source.knows(word) and self.target.knows(word)]
        return trained_symbols(self._model.source, self._model.target), words

    def _show(self, part: Part, stand_ins: StandIns) -> None:
        part.stand_ins, part.ids = stand_ins, self.source.encode(shown(part.sentence, stand_ins.chosen))
        if len(part.ids) > self._direction.positions:
            stand_ins.chosen.clear()
            part.ids = self.source.encode(shown(part.sentence, {}))

    def _options(self, settings: Settings) -> SearchOptions:
        folder, asked = self._model.folder, settings.search
        options = replace(
            asked,
            min_len=asked.min_len + len(self._frame.forced),
            unkpen=math.inf if settings.carry else asked.unkpen,
            free_prefix=folder.framing.free_prefix,
            scored=settings.scored or asked.beam > 1 or asked.rule != "fairseq",
        )
        if not settings.fast:
            return options
        return hastened(options, asked.nbest, uses_screen(folder, settings), uses_coarse_weights(folder, settings))

    def _search(self, parts: Sequence[Part], settings: Settings, batch_size: int | None) -> None:
        options = self._options(settings)
        found = self._model.engine.search([self._request(part, settings) for part in parts], options, batch_size)
        for part, hypotheses in zip(parts, found, strict=True):
            part.hypotheses = hypotheses
            part.translations = [
                Translation(self._text(self._unforced(tokens).tolist(), settings.carry), score, truncated, 1)
                for tokens, score, _, truncated in hypotheses
            ]

    def _request(self, part: Part, settings: Settings) -> Request:
        frame, shortlist = self._frame, None
        limit = len(frame.forced) + settings.length_limit(len(part.ids))
        if settings.shortlist is not None:
            size = min(settings.shortlist, len(self._model.target))
            shortlist = self._model.shortlist.choose(part.ids, size, frame.forced)
        return Request(frame.wrap(part.ids), limit, shortlist, frame.forced, frame.start, part.seed)

    def _unforced(self, values: np.ndarray) -> np.ndarray:
        """Of a hypothesis's tokens or their scores, those after the forced pieces."""
        return values[len(self._frame.forced) :]

    def _text(self, ids: list[int], carry: bool = True) -> str:
        pieces = self._model.target.decode(piece for piece in ids if piece != UNK or not carry)
        return self._direction.target_codec.decode(pieces)

    def _revise(self, part: Part, tries: int) -> bool:
        """Whether the best translation calls for another search, with what the model reads changed."""
        best = part.translations[0].text
        if garbled := garbled_numbers(part.sentence.text, best):
            part.sentence = part.sentence.hide(garbled)
            self._show(part, StandIns(part.sentence, *self._stand_ins))
            return True
        if part.stand_ins is None or not (lost := part.stand_ins.lost(best)):
            return False
        if tries < _TRIES:
            part.stand_ins.replace(lost)
        else:
            part.stand_ins.drop(lost if tries == _TRIES else list(part.stand_ins.chosen))
        self._show(part, part.stand_ins)
        return True

    def _place(self, parts: Sequence[Part], batch_size: int | None) -> None:
        longest = self._direction.positions
        placements, sources, targets = [], [], []
        for part in parts:
            stand_ins = part.stand_ins.chosen if part.stand_ins else {}
            for rank, hypothesis in enumerate(part.hypotheses):
                placement = Placement(part.sentence, stand_ins, part.translations[rank].text)
                placements.append((part, rank, placement))
                probes = [[*self.source.encode(probe)[:-1][: longest - 1], EOS] for probe in placement.probes]
                # The sentence itself is scored too: the search's own scores may be absent, or of part of the layer.
                for ids in [part.ids, *probes] if probes else []:
                    sources.append(self._frame.wrap(ids))
                    targets.append(hypothesis.tokens.tolist())
        scores = iter(self._model.engine.score(sources, targets, batch_size, self._frame.start) if sources else ())
        for part, rank, placement in placements:
            hypothesis = part.hypotheses[rank]
            baseline = next(scores) if placement.probes else 0
            losses = [self._unforced(baseline - next(scores)) for _ in placement.probes]
            pieces = self._unforced(hypothesis.tokens).tolist()[:-1]
            text = placement.finish(self._piece_ends(pieces) if losses else [], losses)
            part.translations[rank] = part.translations[rank]._replace(text=text)

    def _piece_ends(self, ids: list[int]) -> list[int]:
        """A piece that adds no text, such as a lone space, counts with the piece after it."""
        ends = [len(self._text(ids[:length])) for length in range(1, len(ids) + 1)]
        adds_nothing = [end <= previous for previous, end in zip([0, *ends], ends, strict=False)]
        for index in reversed(range(len(ends) - 1)):
            if adds_nothing[index]:
                ends[index] = ends[index + 1]
        return ends


def _has_strays(part: Part) -> bool:
    return any(STRAY.search(found.text) for found in part.translations)
