"""The one place where text that is being translated reaches the engine."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aan_plugin.engine.fast import guarded_search, with_fast_search
from aan_plugin.engine.sampling import mixed_seed
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.inference.model import Model
from aan_plugin.inference.selection import uses_selector
from aan_plugin.inference.settings import Settings
from aan_plugin.text.framing import Frame
from aan_plugin.text.pipeline.parts import Found, Opening, Query

_CONTINUATIONS = 12
_FEWEST_SCORED = 16  # at once, whatever the batch size: one sentence may have several trials


class EngineSearcher:
    """The pipeline's `Searcher`. It adds a direction's tags or prompt, and takes the forced ones off the results."""

    def __init__(self, model: Model, frame: Frame, settings: Settings, batch_size: int | None = None) -> None:
        self._model, self._frame, self._settings, self._batch_size = model, frame, settings, batch_size
        self._selects = uses_selector(model.folder, settings)

    def search(self, queries: Sequence[Query]) -> list[list[Found]]:
        by_bans = defaultdict(list)
        for number, query in enumerate(queries):
            by_bans[query.ban_unknown, query.no_repeat_ngram_size].append(number)
        found: dict[int, list[Found]] = {}
        skipped = len(self._frame.forced)
        for bans, numbers in by_bans.items():
            requests = [self._request(queries[number]) for number in numbers]
            results = guarded_search(self._model.engine, requests, self._options(*bans), self._batch_size)
            for number, hypotheses in zip(numbers, results, strict=True):
                found[number] = [
                    Found(each.tokens[skipped:].tolist(), each.score, each.truncated) for each in hypotheses
                ]
        if self._model.folder.framing.free_prefix and self._settings.scored:
            self._charge_for_prefixes(queries, found)
        return [found[number] for number in range(len(queries))]

    def score(self, sources: Sequence[list[int]], targets: Sequence[list[int]]) -> list[np.ndarray]:
        frame = self._frame
        framed = [frame.wrap(ids) for ids in sources], [[*frame.forced, *ids] for ids in targets]
        batch_size = self._batch_size and max(self._batch_size, _FEWEST_SCORED)
        if self._selects:
            found = self._selected_scores(*framed, batch_size)
        else:
            found = self._model.engine.score(*framed, batch_size, frame.start)
        return [scores[len(frame.forced) :] for scores in found]

    def continuations(self, openings: Sequence[Opening]) -> list[list[list[int]]]:
        frame, skipped = self._frame, len(self._frame.forced)
        requests = [
            Request(frame.wrap(source), skipped + length, None, [*frame.forced, *prefix], frame.start)
            for source, prefix, length in openings
        ]
        options = SearchOptions(_CONTINUATIONS, _CONTINUATIONS, min_len=0, selects=self._selects, rounded=self._selects)
        found = self._model.engine.search(requests, options)
        return [[each.tokens[skipped:-1].tolist() for each in own if each.truncated] for own in found]

    def _charge_for_prefixes(self, queries: Sequence[Query], found: dict[int, list[Found]]) -> None:
        """The search took each prefix as certain. All hypotheses lose what the first does, to keep their order."""
        numbers = [number for number, query in enumerate(queries) if query.prefix and found[number]]
        if not numbers:
            return
        firsts = [found[number][0].ids for number in numbers]
        scored = self.score([queries[number].ids for number in numbers], firsts)
        for number, scores in zip(numbers, scored, strict=True):
            penalty = self._settings.search.penalties(len(self._frame.forced) + len(scores))[-1]
            forced = len(self._request(queries[number]).prefix) - len(self._frame.forced)
            loss = float(scores[:forced].sum() / penalty)
            found[number] = [each._replace(score=each.score + loss) for each in found[number]]

    def _selected_scores(
        self, sources: list[list[int]], targets: list[list[int]], batch_size: int | None
    ) -> list[np.ndarray]:
        """By a fast search that is forced to say each target, which spares most of the output layer."""
        pairs = zip(sources, targets, strict=True)
        requests = [Request(source, len(target), prefix=target, start=self._frame.start) for source, target in pairs]
        options = SearchOptions(beam=1, min_len=0, selects=True, rounded=True)
        return [best.token_scores for (best,) in self._model.engine.search(requests, options, batch_size)]

    def _options(self, ban_unknown: bool, no_repeat_ngram_size: int) -> SearchOptions:
        folder, settings = self._model.folder, self._settings
        asked = settings.search
        options = replace(
            asked,
            min_len=asked.min_len + len(self._frame.forced),
            unkpen=math.inf if ban_unknown else asked.unkpen,
            no_repeat_ngram_size=min(filter(None, [asked.no_repeat_ngram_size, no_repeat_ngram_size]), default=0),
            free_prefix=folder.framing.free_prefix,
            scored=settings.scored or asked.beam > 1 or asked.rule != "fairseq",
        )
        return with_fast_search(options, asked.nbest, self._selects) if settings.fast else options

    def _request(self, query: Query) -> Request:
        frame, settings = self._frame, self._settings
        limit, forced = len(frame.forced) + settings.length_limit(len(query.ids)), (*frame.forced, *query.prefix)
        shortlist = None
        if settings.shortlist is not None:
            size = min(settings.shortlist, len(self._model.target))
            forced = forced[: len(frame.forced) + size // 2]  # they must all be on the list
            shortlist = self._model.shortlist.choose(query.ids, size, forced)
        seed = mixed_seed(settings.seed, *query.key) if settings.search.sampling else 0
        return Request(frame.wrap(query.ids), limit, shortlist, forced[:limit], frame.start, seed)
