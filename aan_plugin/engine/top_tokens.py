"""A greedy search that also notes each step's likeliest tokens: a teacher's translation and distributions at once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.search_state import STEP, Shape
from aan_plugin.engine.spec import EOS, PAD
from aan_plugin.engine.weights import Weights
from aan_plugin.engine.workspace import Sentence, Workspace

TOP = 16


class TopTokens(NamedTuple):
    """``tokens`` ends with EOS. The others are tokens x ``TOP``, best first; a spare place holds PAD and -inf."""

    tokens: np.ndarray
    ids: np.ndarray
    log_probabilities: np.ndarray


class WideGreedy(SearchOptions):
    """One beam, for which the kernels find ``TOP`` candidates."""

    @property
    def window(self) -> int:
        return TOP


class TopTokensWorkspace(Workspace):
    """The host chooses each next token: the prefix's, or else the best."""

    def __init__(self, kernels: Kernels, weights: Weights, shape: Shape, options: SearchOptions) -> None:
        super().__init__(kernels, weights, shape, options)
        self._steps_taken: dict[int, list[tuple[int, np.ndarray, np.ndarray]]] = {}  # by slot

    def admit(self, sentences: Sequence[Sentence], slots: np.ndarray) -> None:
        super().admit(sentences, slots)
        self._steps_taken |= {slot: [] for slot in slots.tolist()}

    def step(self, slots: np.ndarray) -> dict[int, TopTokens]:
        kernels = self.kernels
        positions = np.array([len(self._steps_taken[slot]) for slot in slots.tolist()], np.int32)
        self.search.status[kernels.upload(slots), STEP] = kernels.upload(positions)
        self._run_decoder(slots)
        scores, ids = map(kernels.download, self.decoder.candidates(len(slots)))
        best_first = np.argsort(-scores, axis=1, kind="stable")[:, :TOP]
        scores, ids = (np.take_along_axis(values, best_first, 1) for values in (scores, ids))
        ids[scores == -np.inf] = PAD

        chosen, results = ids[:, 0].copy(), {}
        for row, (slot, position) in enumerate(zip(slots.tolist(), positions.tolist(), strict=True)):
            sentence = self.sentences[slot]
            if position == sentence.max_len:
                chosen[row] = EOS
            elif position < len(sentence.prefix):
                chosen[row] = sentence.prefix[position]
            self._steps_taken[slot].append((chosen[row], ids[row], scores[row]))
            if chosen[row] == EOS:
                del self.sentences[slot]
                results[slot] = TopTokens(*map(np.array, zip(*self._steps_taken.pop(slot), strict=True)))
        if (goes_on := chosen != EOS).any():
            cells = kernels.upload(slots[goes_on]), kernels.upload(positions[goes_on] + 1), 0
            self.search.tokens[cells] = kernels.upload(chosen[goes_on])
        return results

    def _record_step(self, width: int, room: int) -> Callable[[], None]:
        return self.kernels.record(partial(self.decoder.propose, width, room))
