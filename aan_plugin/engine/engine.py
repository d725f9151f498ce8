"""The engine's front: checks requests, groups them by length, and backs off when memory runs out."""

import logging
import os
import weakref
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from aan_plugin.engine.batch import BatchKey, Job
from aan_plugin.engine.buffers import BufferKind
from aan_plugin.engine.choosing import choose_kernels
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.sampling import mixed_seed
from aan_plugin.engine.scheduler import BatchTooLarge, Load, Scheduler
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions, require_count
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.selector import Selector
from aan_plugin.engine.sizing import has_cache, likely_positions, room
from aan_plugin.engine.spec import EOS, ModelSpec
from aan_plugin.engine.top_tokens import TopTokens, TopTokensWorkspace, WideGreedy
from aan_plugin.engine.weights import Weights
from aan_plugin.engine.workspace import ScoringWorkspace, SearchWorkspace, Sentence, StatesWorkspace, Workspace
from aan_plugin.errors import InputError, OptionError

logger = logging.getLogger(__name__)

_TYPICAL_SOURCE = 256  # longer sentences get fewer slots
_TYPICAL_OUTPUT = 128  # and so do longer outputs, where room for them costs memory

_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()
_inherited: list[Scheduler] = []  # never freed: that would call CUDA, which fails in a forked child


class Engine:
    """Beam search, sampling and scoring with one model. The sentences of concurrent calls share batches.

    Args:
        spec: the model's sizes and options.
        weights: its numpy arrays or torch tensors, by fairseq's names. Build a new engine after changing them.
        device: "cpu", "cuda", "cuda:N" or a torch device.
        precision: "fp32", "fp16", "bf16", "int8" (CPU only), or "auto" for the fastest on the device.
        threads: how many CPU threads to use; by default, one for each core that the process may use.
        kernels: overrides the three before it.
        selector: what a ``selects`` search previews the output layer with.

    Attributes:
        cache_budget: about how many bytes of keys and values one search may hold, unless it names a batch size.
            It applies to models with a cache, on the native kernels.
        matrices: the layers' packed weights, by the names that a `Rounding` has for them.
    """

    def __init__(
        self,
        spec: ModelSpec,
        weights: Mapping[str, Any],
        device: Any = "cpu",
        precision: str = "auto",
        threads: int | None = None,
        kernels: Kernels | None = None,
        selector: Selector | None = None,
    ) -> None:
        self.spec = spec
        self.kernels = kernels or choose_kernels(device, precision, threads, spec.fits_fp16)
        self.description = self.kernels.describe()
        with self.kernels.session():
            self._weights = Weights(spec, weights, self.kernels, selector)
        self.matrices = self._weights.matrices
        self._scheduler = Scheduler(self.kernels, self._weights)
        self._rations_positions = has_cache(spec) and not self.kernels.has_lazy_buffers
        self.cache_budget: int | None = None
        self._reported_batches: set[int] = set()
        _engines.add(self)

    def search(
        self, requests: Sequence[Request], options: SearchOptions, batch_size: int | None = None
    ) -> list[list[Hypothesis]]:
        """Return each request's best hypotheses, best first, or its samples.

        ``batch_size`` requests are in flight at a time, or that many samples.
        """
        beam, longest = min(options.beam, self.spec.decoder.vocabulary - 1), self.spec.decoder.max_positions - 1
        sentences = [_sentence_of(request, longest, options.nbest) for request in requests]
        if options.sampling:  # each sample is a search of its own
            sentences = [
                sentence._replace(seed=mixed_seed(request.seed, sample))
                for request, sentence in zip(requests, sentences, strict=True)
                for sample in range(options.nbest)
            ]
        results = self._run(SearchWorkspace, sentences, replace(options, beam=beam, nbest=1), batch_size)
        if not all(results):
            raise InputError("the model gave no hypothesis a finite score; if it runs in fp16, try bf16 or fp32")
        if options.sampling:
            samples = (sample for (sample,) in results)
            return [list(islice(samples, options.nbest)) for _ in requests]
        return results

    def score(
        self,
        sources: Sequence[Sequence[int]],
        targets: Sequence[Sequence[int]],
        batch_size: int | None = None,
        start: int = EOS,
    ) -> list[np.ndarray]:
        """Return the log-probability of each token of each target. Targets end with EOS, and follow ``start``."""
        return self._feed(ScoringWorkspace, sources, targets, batch_size, start)

    def final_states(
        self,
        sources: Sequence[Sequence[int]],
        targets: Sequence[Sequence[int]],
        start: int = EOS,
        rounded: bool = False,
    ) -> list[np.ndarray]:
        """As ``score``, but return what the output layer reads to predict each token: tokens x d, in fp32."""
        return self._feed(StatesWorkspace, sources, targets, None, start, rounded)

    def top_tokens(self, requests: Sequence[Request], batch_size: int | None = None) -> list[TopTokens]:
        """Search greedily from each request's prefix, and return every step's likeliest tokens too."""
        sentences = [_sentence_of(request, self.spec.decoder.max_positions - 1, 1) for request in requests]
        return self._run(TopTokensWorkspace, sentences, WideGreedy(beam=1, min_len=0), batch_size)

    def drop_workspaces(self) -> None:
        """No call may be under way."""
        self._scheduler = Scheduler(self.kernels, self._weights)

    def load(self) -> Load:
        """How many sentences, of all calls, are waiting and in flight."""
        return self._scheduler.load()

    def state_bytes(self, beam: int, length: int) -> int:
        """The memory that decoder self-attention needs for one sentence of ``length`` output tokens."""
        return beam * sum(layer.mixer.state_bytes(self.kernels, length) for layer in self._weights.decoder_layers)

    def _feed(
        self,
        workspace: type[Workspace],
        sources: Sequence[Sequence[int]],
        targets: Sequence[Sequence[int]],
        batch_size: int | None,
        start: int,
        rounded: bool = False,
    ) -> list[np.ndarray]:
        _check_ids("target", targets, self.spec.decoder.vocabulary, self.spec.decoder.max_positions)
        pairs = zip(sources, targets, strict=True)
        sentences = [Sentence(source, len(target) - 1, target=target, start=start) for source, target in pairs]
        return self._run(workspace, sentences, SearchOptions(beam=1, min_len=0, rounded=rounded), batch_size)

    def _run(
        self, workspace: type[Workspace], sentences: list[Sentence], options: SearchOptions, batch_size: int | None
    ) -> list[Any]:
        """The longest sentences go first, so that the batch empties together.

        Where a cache costs memory, a search first gets the room that it is likely to need. One that outgrows that
        starts again with room for its limit.
        """
        token_budget = None
        if batch_size is None:
            token_budget = self._token_budget(options.beam)
            batch_size = max(1, self.kernels.batch_rows // options.beam)
        require_count("batch_size", batch_size, 1)
        self._check(sentences, options)
        shortlist = 0 if not sentences or sentences[0].shortlist is None else len(sentences[0].shortlist)
        key = BatchKey(workspace, options, shortlist, long_source=0, long_output=0, most_slots=None)
        pending = dict(sorted(enumerate(sentences), key=lambda item: -len(item[1].source)))
        results: dict[int, Any] = {}
        if self._rations_positions and workspace is SearchWorkspace:
            likely = [
                likely_positions(len(sentence.source), max(len(sentence.prefix), options.min_len), sentence.max_len)
                for sentence in sentences
            ]
            results = self._run_by_length(key, pending, likely, batch_size, token_budget)
            pending = {i: sentence for i, sentence in pending.items() if results[i] is None}
        results |= self._run_by_length(
            key, pending, [sentence.max_len + 1 for sentence in sentences], batch_size, token_budget
        )
        return [results[i] for i in range(len(sentences))]

    def _token_budget(self, beam: int) -> int | None:
        """How many source tokens, with outputs a quarter longer, fill ``cache_budget``."""
        if self.cache_budget is None or not has_cache(self.spec):
            return None
        if not isinstance(self.kernels.zeros(BufferKind.KEYS_AND_VALUES, 1), np.ndarray):
            return None
        cell_bytes = self.state_bytes(beam=1, length=1)
        return int(self.cache_budget / (cell_bytes * (1 + 1.25 * beam)))

    def _run_by_length(
        self,
        key: BatchKey,
        pending: dict[int, Sentence],
        positions: Sequence[int],
        batch_size: int,
        token_budget: int | None,
    ) -> dict[int, Any]:
        """Unusually long sentences go apart, in fewer slots. ``positions`` is the room that each sentence gets."""
        groups: defaultdict[tuple[int, int], dict[int, Sentence]] = defaultdict(dict)
        for i, sentence in pending.items():
            long_output = _unusual_room(positions[i], _TYPICAL_OUTPUT) if self._rations_positions else 0
            groups[_unusual_room(len(sentence.source), _TYPICAL_SOURCE), long_output][i] = sentence
        results: dict[int, Any] = {}
        for (long_source, long_output), group in groups.items():
            excess = max(1, long_source // _TYPICAL_SOURCE, long_output // _TYPICAL_OUTPUT)
            own_key = key._replace(long_source=long_source, long_output=long_output)
            results |= self._run_group(own_key, group, positions, max(1, batch_size // excess), token_budget)
        return results

    def _run_group(
        self,
        key: BatchKey,
        pending: dict[int, Sentence],
        positions: Sequence[int],
        batch_size: int,
        token_budget: int | None,
    ) -> dict[int, Any]:
        """Halves the batch until memory suffices. That holds for this group alone: the next may need less."""
        results: dict[int, Any] = {}
        if token_budget is not None and sum(len(sentence.source) for sentence in pending.values()) <= token_budget:
            token_budget = None  # short calls keep their pages for the next
        while pending:
            numbers, sentences = list(pending), list(pending.values())
            need = Shape(
                slots=min(batch_size, len(sentences)),
                source=room(len(sentences[0].source)),
                positions=room(max(positions[i] for i in numbers)),
                shortlist=key.shortlist,
                limit=room(max(sentence.max_len for sentence in sentences) + 1),
            )
            job = Job(key, sentences, need, batch_size, token_budget)
            self._scheduler.run(job)
            for index, result in job.results.items():
                results[numbers[index]] = result
                del pending[numbers[index]]
            if isinstance(job.error, BatchTooLarge):
                key = key._replace(most_slots=self._halved(job.error.slots))
            elif job.error is not None:
                raise job.error
        return results

    def _halved(self, slots: int) -> int:
        if slots == 1:
            raise OptionError("out of memory on one sentence; lower `beam` or the length limit")
        if slots not in self._reported_batches:
            self._reported_batches.add(slots)
            logger.warning("out of memory at %d sentences a batch; going on with %d", slots, slots // 2)
        return slots // 2

    def _check(self, sentences: Sequence[Sentence], options: SearchOptions) -> None:
        encoder = self.spec.encoder
        _check_ids("source", [sentence.source for sentence in sentences], encoder.vocabulary, encoder.max_positions)
        if any(sentence.max_len < options.min_len and EOS not in sentence.prefix for sentence in sentences):
            raise OptionError("the length limit is below `min_len`; raise `max_len_b`")
        if any(sentence.shortlist is not None for sentence in sentences):
            _check_shortlists([sentence.shortlist for sentence in sentences], self.spec.decoder.vocabulary)
        for number, sentence in enumerate(sentences, 1):
            choices = range(self.spec.decoder.vocabulary) if sentence.shortlist is None else sentence.shortlist
            if not all(token in choices for token in sentence.prefix):
                raise InputError(f"prefix {number} has an id outside the model's vocabulary, or its shortlist")
            if not 0 <= sentence.start < self.spec.decoder.vocabulary:
                raise InputError(f"sentence {number} starts from an id outside the model's vocabulary")


def _forget_other_threads() -> None:
    """A forked child has only the thread that forked. The others' jobs, locks and half-taken steps must go."""
    for engine in _engines:
        _inherited.append(engine._scheduler)
        engine._scheduler = Scheduler(engine.kernels, engine._weights)


os.register_at_fork(after_in_child=_forget_other_threads)


def _sentence_of(request: Request, longest: int, nbest: int) -> Sentence:
    max_len = min(request.max_len, longest)
    prefix = [int(token) for token in request.prefix[:max_len]]
    if EOS in prefix:
        max_len = prefix.index(EOS)
    return Sentence(request.source, max_len, request.shortlist, prefix[: max_len + 1], nbest, start=request.start)


def _unusual_room(length: int, typical: int) -> int:
    return room(length) if length > typical else 0


def _check_ids(side: str, sentences: Sequence[Sequence[int] | np.ndarray], vocabulary: int, positions: int) -> None:
    for number, sentence in enumerate(sentences, 1):
        if not 1 <= len(sentence) <= positions:
            raise InputError(f"{side} {number} has {len(sentence)} tokens; the model takes from 1 to {positions}")
    ids = np.concatenate([[0], *sentences])
    if ids.min() < 0 or ids.max() >= vocabulary:
        raise InputError(f"a {side} id is outside the model's vocabulary of {vocabulary}")


def _check_shortlists(shortlists: list[Any], vocabulary: int) -> None:
    if len({np.shape(ids) for ids in shortlists}) > 1:
        raise InputError("all the shortlists of one search must have one size")
    lists = np.array(shortlists)
    starts_with_specials = lists.shape[1] >= 4 and (lists[:, :4] == range(4)).all()
    if not starts_with_specials or lists.min() < 0 or lists.max() >= vocabulary:
        raise InputError("a shortlist must start 0, 1, 2, 3 and hold ids of the target vocabulary")
