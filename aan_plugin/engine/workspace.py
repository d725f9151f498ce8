"""The buffers and recorded passes for some slots: sentences enter, step together whatever their positions, and end."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aan_plugin.engine.buffers import BufferKind
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.memory import give_back
from aan_plugin.engine.network import Decoder, Encoder
from aan_plugin.engine.sampling import uniforms
from aan_plugin.engine.search import Hypothesis, SearchOptions
from aan_plugin.engine.search_state import (
    DONE,
    KEPT,
    LIMIT,
    LIVE,
    NO_PREFIX,
    SOURCE_LENGTH,
    STATUS_COLUMNS,
    STEP,
    SearchState,
    Shape,
)
from aan_plugin.engine.sizing import MOST_STEPS
from aan_plugin.engine.spec import EOS
from aan_plugin.engine.weights import Weights

# An encoder pass up to this size costs little beside its launches, so it is recorded too.
_RECORDED_TOKENS, _RECORDED_SENTENCES = 256, 4
# Newcomers and Ctrl-C are seen only between calls to the kernels, so a wide batch takes fewer steps in one.
_NARROW_BATCH, _WIDE_STEPS = 8, 4


class Sentence(NamedTuple):
    """A slot's work: the ``nbest`` translations of ``source``, or the scores of ``target``."""

    source: Sequence[int] | np.ndarray
    max_len: int
    shortlist: np.ndarray | None = None
    prefix: Sequence[int] = ()
    nbest: int = 1
    target: Sequence[int] | np.ndarray = ()
    start: int = EOS
    seed: int = 0


class Workspace(ABC):
    """Reused from call to call. A slot is emptied by leaving it out of ``step``."""

    def __init__(self, kernels: Kernels, weights: Weights, shape: Shape, options: SearchOptions) -> None:
        self.kernels, self.weights, self.shape = kernels, weights, shape
        looks_back = any(layer.mixer.looks_back for layer in weights.decoder_layers)
        self.search = SearchState(kernels, shape, options, looks_back)
        self.encoder = Encoder(kernels, weights, shape, options.rounded)
        self.decoder = Decoder(kernels, weights, self.search, self.encoder.memory)
        self.sentences: dict[int, Sentence] = {}  # by slot
        # Recordings never refer to self: a cycle would keep the buffers after the workspace is dropped.
        self._steps: dict[tuple[int, int], Callable[[], None]] = {}
        self._encodings: dict[tuple[int, int], Callable[[], None]] = {}

    @abstractmethod
    def step(self, slots: np.ndarray) -> dict[int, Any]:
        """Take these slots one or more positions on. Returns the result of each that has ended."""

    @abstractmethod
    def _record_step(self, width: int, room: int) -> Callable[[], None]: ...

    def admit(self, sentences: Sequence[Sentence], slots: np.ndarray) -> None:
        """Put each sentence in its slot, and encode them. ``slots`` is int32."""
        kernels = self.kernels
        self.sentences.update(zip(slots.tolist(), sentences, strict=True))
        lengths = np.array([len(sentence.source) for sentence in sentences])
        status = np.zeros((len(slots), STATUS_COLUMNS), np.int32)
        status[:, LIMIT], status[:, SOURCE_LENGTH] = [sentence.max_len for sentence in sentences], lengths
        status[:, LIVE] = 1
        self.search.status[kernels.upload(slots)] = kernels.upload(status)
        starts = np.array([[sentence.start] for sentence in sentences], np.int32)
        self.search.tokens[kernels.upload(slots), 0] = kernels.upload(starts)
        if self.decoder.shortlists is not None:
            ids = np.array([sentence.shortlist for sentence in sentences], np.int32)
            kernels.select(self.decoder.shortlists, self.weights.output, kernels.upload(slots), kernels.upload(ids))

        ends, start = lengths.cumsum(), 0
        while start < len(sentences):
            tokens_before = ends[start] - lengths[start]
            stop = int(np.searchsorted(ends, tokens_before + self.encoder.capacity, "right"))
            self._encode(sentences[start:stop], slots[start:stop], lengths[start:stop])
            start = stop

    def release(self, slot: int) -> None:
        """Give back the pages of a free slot's keys and values. It is for models with a cache, in numpy buffers."""
        sources = (memory for memory in self.encoder.memory if memory is not None)
        for buffer in (*sources, *(state.past for state in self.decoder.states)):
            rows = len(buffer) // (self.shape.slots + 1)
            give_back(buffer[slot * rows : (slot + 1) * rows])

    def _encode(self, sentences: Sequence[Sentence], slots: np.ndarray, lengths: np.ndarray) -> None:
        kernels, encoder = self.kernels, self.encoder
        total, starts = int(lengths.sum()), lengths.cumsum() - lengths
        tokens, count = kernels.bucket(total), kernels.bucket(len(slots))
        is_recorded = tokens <= _RECORDED_TOKENS and count <= _RECORDED_SENTENCES
        if kernels.skips_spare_rows:  # one recording then serves every pass
            tokens, count, is_recorded = encoder.capacity, len(encoder.segments), True
        elif not is_recorded:
            tokens, count = total, len(slots)

        ids, positions, destinations = inputs = np.zeros((3, tokens), np.int32)
        ids[:total] = np.concatenate([sentence.source for sentence in sentences])
        positions[:total] = np.arange(total) - starts.repeat(lengths)
        destinations[:total] = slots.repeat(lengths).astype(np.int64) * self.shape.source + positions[:total]
        destinations[total:] = self.search.idle * self.shape.source
        segments = np.zeros((count, 4), np.int32)
        segments[: len(slots)] = np.array([starts, lengths, starts, lengths]).T
        encoder.inputs[:, :tokens] = kernels.upload(inputs)
        encoder.segments[:count] = kernels.upload(segments)

        work = partial(encoder.encode, tokens, count)
        if not is_recorded:
            kernels.run(work)
            return
        if (tokens, count) not in self._encodings:
            self._encodings[tokens, count] = kernels.record(work)
        self._encodings[tokens, count]()

    def _run_decoder(self, slots: np.ndarray, rows: int | None = None) -> None:
        """Make these the active slots, and replay the step that was recorded for as many, and about that many rows."""
        search = self.search
        width = self.kernels.bucket(len(slots))
        if self.kernels.skips_spare_rows:  # two recordings then serve every step
            width = _NARROW_BATCH if width <= _NARROW_BATCH else self.shape.slots
        width = min(width, self.shape.slots)
        room = width * search.beam if rows is None else min(width * search.beam, self.kernels.bucket(rows))
        if (width, room) not in self._steps:
            search.active[:] = search.idle  # recording may take a self-test step
            self._steps[width, room] = self._record_step(width, room)
        padded = np.full(width, search.idle, np.int32)
        padded[: len(slots)] = slots
        search.active[:width] = self.kernels.upload(padded)
        self._steps[width, room]()


class SearchWorkspace(Workspace):
    def __init__(self, kernels: Kernels, weights: Weights, shape: Shape, options: SearchOptions) -> None:
        super().__init__(kernels, weights, shape, options)
        self._has_had_prefixes = False
        self._live = np.zeros(shape.slots, np.int32)  # on the host: the rows that each slot is expected to need

    def admit(self, sentences: Sequence[Sentence], slots: np.ndarray) -> None:
        super().admit(sentences, slots)
        self._live[slots] = self.search.beam
        if self.search.options.sampling:
            numbers = uniforms([sentence.seed for sentence in sentences], self.shape.positions)
            self.search.uniforms[self.kernels.upload(slots)] = self.kernels.upload(numbers)
        self._has_had_prefixes |= any(sentence.prefix for sentence in sentences)
        if self._has_had_prefixes:
            columns = np.full((len(slots), self.shape.positions), NO_PREFIX, np.int32)
            for row, sentence in zip(columns, sentences, strict=True):
                prefix = sentence.prefix
                if sentence.shortlist is not None:
                    prefix = [sentence.shortlist.tolist().index(token) for token in prefix]
                row[: len(prefix)] = prefix
            self.search.prefixes[self.kernels.upload(slots)] = self.kernels.upload(columns)

    def step(self, slots: np.ndarray) -> dict[int, list[Hypothesis] | None]:
        """A result is empty if no hypothesis had a finite score, and None if the sentence needs more positions.

        The kernels see each sentence's own limit, so the room that it has changes nothing in its search.
        """
        self._run_decoder(slots, self._expected_rows(slots))
        status = self.kernels.download(self.search.status)
        self._live[slots] = status[slots, LIVE]
        ended = slots[status[slots, DONE] > 0]
        results: dict[int, list[Hypothesis] | None] = {}
        if self.shape.limit > self.shape.positions:
            furthest = np.minimum(status[slots, STEP] + MOST_STEPS, status[slots, LIMIT])
            for slot in slots[(furthest >= self.shape.positions) & (status[slots, DONE] == 0)].tolist():
                del self.sentences[slot]
                results[slot] = None
        if len(ended):
            results.update(self._collect(ended, status[ended]))
        return results

    def _expected_rows(self, slots: np.ndarray) -> int | None:
        """With room to grow, since a step is replayed several times. None where room for every beam is as good."""
        if self.kernels.skips_spare_rows or self.search.options.threshold == math.inf:
            return None
        return int(self._live[slots].sum()) * 9 // 8 + self.search.beam

    def _record_step(self, width: int, room: int) -> Callable[[], None]:
        most_steps = MOST_STEPS if width <= _NARROW_BATCH else _WIDE_STEPS
        return self.kernels.record(partial(self.decoder.extend, width, room), most_steps)

    def _collect(self, slots: np.ndarray, status: np.ndarray) -> dict[int, list[Hypothesis]]:
        kernels, search = self.kernels, self.search
        size = len(slots), search.beam, int(status[:, STEP].max()) + 1
        tokens, sums, on_device = (
            kernels.zeros(BufferKind.INT32, *size),
            kernels.zeros(BufferKind.FP32, *size),
            kernels.upload(slots),
        )
        kernels.backtrack(tokens, sums, search, on_device)

        # All four are slot x finished hypothesis, and the first two then x position.
        tokens, sums = kernels.download(tokens), kernels.download(sums)
        scores = kernels.download(search.kept_scores[on_device, :, 1]).tolist()
        last_steps = kernels.download(search.kept_at[on_device, :, 0]).tolist()
        token_scores = sums.copy()
        token_scores[:, :, 1:] -= sums[:, :, :-1]

        if not search.options.scored:
            token_scores[:], scores = np.nan, [[math.nan]] * len(slots)

        results: dict[int, list[Hypothesis]] = {}
        for i, (slot, kept) in enumerate(zip(slots.tolist(), status[:, KEPT].tolist(), strict=True)):
            sentence, results[slot] = self.sentences.pop(slot), []
            best_first = sorted(range(kept), key=scores[i].__getitem__, reverse=True)
            for j in best_first[: sentence.nbest]:
                length = last_steps[i][j] + 1
                is_cut = length > sentence.max_len and EOS not in sentence.prefix
                results[slot].append(
                    Hypothesis(tokens[i, j, :length], scores[i][j], token_scores[i, j, :length], is_cut)
                )
        return results


class ScoringWorkspace(Workspace):
    """Feeds each slot its target, and notes each token's log-probability. The beam is 1."""

    def __init__(self, kernels: Kernels, weights: Weights, shape: Shape, options: SearchOptions) -> None:
        super().__init__(kernels, weights, shape, options)
        self._logits = kernels.zeros(BufferKind.ACTIVATIONS, shape.slots, weights.output.outputs)
        self._step_scores = kernels.zeros(BufferKind.FP32, shape.slots)
        # These stay on the host, by slot.
        self._positions, self._lengths = np.zeros((2, shape.slots), np.int32)
        self._targets = np.zeros((shape.slots, shape.positions), np.int32)
        self._notes = np.zeros((shape.slots, shape.positions, *self._note_shape()), np.float32)

    def admit(self, sentences: Sequence[Sentence], slots: np.ndarray) -> None:
        super().admit(sentences, slots)
        for slot, sentence in zip(slots, sentences, strict=True):
            self._positions[slot], self._lengths[slot] = 0, len(sentence.target)
            self._targets[slot, : len(sentence.target)] = sentence.target
        self.search.tokens[self.kernels.upload(slots), 1:, 0] = self.kernels.upload(self._targets[slots, :-1])

    def step(self, slots: np.ndarray) -> dict[int, np.ndarray]:
        kernels, positions = self.kernels, self._positions[slots]
        self.search.status[kernels.upload(slots), STEP] = kernels.upload(positions)
        self._run_decoder(slots)
        self._notes[slots, positions] = self._note(self._targets[slots, positions])
        self._positions[slots] += 1
        ended = slots[positions + 1 == self._lengths[slots]]
        return {slot: self._notes[slot, : self._lengths[slot]].copy() for slot in ended.tolist()}

    def _note_shape(self) -> tuple[int, ...]:
        return ()

    def _note(self, tokens: np.ndarray) -> np.ndarray:
        scores, logits = self._step_scores[: len(tokens)], self._logits[: len(tokens)]
        self.kernels.log_probabilities(scores, logits, self.kernels.upload(tokens))
        return self.kernels.download(scores)

    def _record_step(self, width: int, room: int) -> Callable[[], None]:
        return self.kernels.record(partial(self.decoder.predict, self._logits, width, room))


class StatesWorkspace(ScoringWorkspace):
    """Notes each token's final decoder state instead."""

    def _note_shape(self) -> tuple[int, ...]:
        return (self.weights.spec.decoder.dim,)

    def _note(self, tokens: np.ndarray) -> np.ndarray:
        states = self.kernels.zeros(BufferKind.FP32, len(tokens), *self._note_shape())
        states[:] = self.decoder.final_states(len(tokens))
        return self.kernels.download(states)
