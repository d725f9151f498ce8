"""fairseq's beam search over the two graphs, from text to text.

The cache only grows. Each step adds a row for every beam, and a mask hides from a beam the rows that are not its own.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from aan_plugin.engine.kernels.int8 import quantise_table
from aan_plugin.engine.spec import EOS, FIRST_POSITION, PAD, StackSpec
from aan_plugin.engine.weights import sinusoids
from aan_plugin.formats.encoding import Encoding
from aan_plugin.workflow.bench.contract import BenchBatch, LoadedSystem, Setup
from aan_plugin.workflow.bench.exported.graphs import DECODER, ENCODER, FLOAT, write_graphs
from aan_plugin.workflow.bench.subject import Subject

Graph = Callable[[list[np.ndarray]], list[np.ndarray]]
"""From a graph's inputs to its outputs, in their order. The outputs of one call must outlast the next."""

_HIDDEN = np.float32(-1e9)


def export(subject: Subject, setup: Setup, most_workers: int, int8_products: Sequence[str]) -> list[Setup]:
    """The variants have one worker or several, and each way of making products."""
    if setup.device != "cpu" or setup.precision not in ("auto", "int8", "fp32"):
        raise NotImplementedError("only int8 and fp32 on a CPU are set up")
    if subject.search.no_repeat_ngram_size:
        raise NotImplementedError("this model blocks repeated n-grams")
    ways = [FLOAT] if setup.precision == "fp32" else int8_products
    for products in ways:
        write_graphs(*subject.weights(), products, setup.scratch / products)
    return [replace(setup, workers=count, products=way) for count in sorted({1, most_workers}) for way in ways]


def load_graphs(subject: Subject, setup: Setup, open_graph: Callable[[Path], Callable[[], Graph]]) -> LoadedSystem:
    """``open_graph`` loads a graph, and returns what makes one worker's way to run it."""
    encoder, decoder = (open_graph(setup.scratch / setup.products / name) for name in (ENCODER, DECODER))
    idle: SimpleQueue[tuple[Graph, Graph]] = SimpleQueue()
    for _ in range(setup.workers):
        idle.put((encoder(), decoder()))
    model, workers = _GraphSearch(subject, is_int8=setup.products != FLOAT), ThreadPoolExecutor(setup.workers)

    def decode(batches: list[BenchBatch], beam: int) -> list[str]:
        def translate(batch: BenchBatch) -> list[str]:
            graphs = idle.get()
            try:
                return model.translate(batch, beam, *graphs)
            finally:
                idle.put(graphs)

        return [text for texts in workers.map(translate, batches) for text in texts]

    precision = FLOAT if setup.products == FLOAT else f"int8, {setup.products}"
    return LoadedSystem(f"{precision}, {setup.workers} x {setup.threads // setup.workers} threads", decode)


class _Inputs:
    """What one stack's graph is given for its tokens and their positions."""

    def __init__(self, side: str, stack: StackSpec, weights: Mapping[str, np.ndarray], is_int8: bool) -> None:
        self._stack, table = stack, weights[f"{side}.embed_tokens.weight"].astype(np.float32)
        ones = np.ones(len(table), np.float32), np.ones(stack.dim, np.float32)
        stored: tuple[np.ndarray, ...] = quantise_table(table) if is_int8 else (table, *ones)
        self._levels, self._token_scales, self._channel_scales = stored
        self._positions = np.zeros((stack.max_positions, stack.dim), np.float32)
        if stack.positions == "learned":
            self._positions[:] = weights[f"{side}.embed_positions.weight"][FIRST_POSITION:]
        elif stack.positions == "sinusoidal":
            self._positions = sinusoids(stack.max_positions, stack.dim)
        self._bias = np.zeros((1, 1), np.float32)
        if stack.relative_distance:
            self._bias = weights[f"{side}.relative_bias"].astype(np.float32).reshape(stack.heads, -1)

    def embedded(self, tokens: np.ndarray, positions: np.ndarray | int) -> np.ndarray:
        words = self._levels[tokens] * self._token_scales[tokens, None] * self._channel_scales
        return words * np.float32(self._stack.embed_scale) + self._positions[positions]

    def bias(self, distances: np.ndarray) -> np.ndarray:
        """By head, for each ``key - query``."""
        reach = self._stack.relative_distance
        return self._bias[:, distances.clip(-reach, reach) + reach]


class _GraphSearch:
    def __init__(self, subject: Subject, is_int8: bool) -> None:
        folder, (source, target) = subject.folder, subject.langs
        assert folder is not None
        vocabularies, weights = folder.load_vocabularies(), folder.load_weights()
        self._text = Encoding(folder, vocabularies, folder.load_codecs(vocabularies), source or None, target or None)
        self._stack, self._lenpen = folder.spec.decoder, subject.search.lenpen
        self._source = _Inputs("encoder", folder.spec.encoder, weights, is_int8)
        self._target = _Inputs("decoder", folder.spec.decoder, weights, is_int8)

    def translate(self, batch: BenchBatch, beam: int, encoder: Graph, decoder: Graph) -> list[str]:
        text = self._text
        sources = [text.frame.wrap(text.source.encode(line)) for line in batch.sources]
        positions = np.arange(max(map(len, sources)))
        tokens = np.array([[*ids, *[PAD] * (len(positions) - len(ids))] for ids in sources])
        padding = (positions >= np.array([len(ids) for ids in sources])[:, None])[:, None, None] * _HIDDEN
        mask = padding + self._source.bias(positions - positions[:, None])
        memory = encoder([self._source.embedded(tokens, positions), mask])
        return list(map(text.target.decode, self._search(decoder, memory, padding, beam, batch.max_len)))

    def _search(
        self, decoder: Graph, memory: list[np.ndarray], padding: np.ndarray, beam: int, max_len: int
    ) -> list[list[int]]:
        """Each sentence's best translation, without its forced pieces. Arrays are sentences x beams x more."""
        frame, stack, count = self._text.frame, self._stack, len(padding)
        given, ended = [frame.start, *frame.forced], _Ended(count, beam)
        numbers: np.ndarray = np.arange(count)  # of the sentences that go on
        said = np.full((count, beam, 1), frame.start)
        sums = np.tile(np.where(np.arange(beam), -np.inf, 0), (count, 1))
        hidden: np.ndarray = np.zeros((count, beam, 0), np.float32)
        own_row = np.where(np.eye(beam), np.float32(0), _HIDDEN)
        past = [np.zeros((count, stack.heads, 0, stack.head_size), np.float32)] * len(memory)
        wanted = beam + 2  # EOS and PAD may be among them
        last = len(frame.forced) + max_len - 1
        for step in range(last + 1):
            hidden = np.concatenate([hidden, np.broadcast_to(own_row, (len(numbers), beam, beam))], axis=2)
            mask = hidden[:, None] + self._target.bias(np.arange(-step, 1).repeat(beam)[None])
            x = self._target.embedded(said[:, :, -1], step)
            scores, pieces, *past = decoder([x, mask, padding, np.array([wanted]), *memory, *past])
            if step < len(frame.forced):
                said = np.concatenate([said, np.full((count, beam, 1), given[step + 1])], axis=2)
                continue

            banned = (pieces == PAD) | ((pieces == EOS) & (step == len(frame.forced)))
            totals = np.where(banned, -np.inf, sums[:, :, None] + scores).reshape(len(numbers), -1)
            rows, order = np.arange(len(numbers))[:, None], np.argsort(-totals)[:, : 2 * beam]
            totals, parents, pieces = (
                totals[rows, order],
                order // wanted,
                pieces.reshape(totals.shape)[rows, order],
            )
            ends = (pieces == EOS) | (step == last)
            for row, rank in zip(*ends[:, :beam].nonzero(), strict=True):
                ids = [*said[row, parents[row, rank], len(given) :].tolist(), int(pieces[row, rank])]
                ended.add(numbers[row], totals[row, rank] / (step + 1) ** self._lenpen, ids)

            best = np.argsort(ends, kind="stable")[:, :beam]
            sums, parents = totals[rows, best], parents[rows, best]
            said = np.concatenate([said[rows, parents], pieces[rows, best][:, :, None]], axis=2)
            hidden, goes_on = hidden[rows, parents], ended.room[numbers] > 0
            if not goes_on.any():
                break
            if goes_on.mean() <= 7 / 8:  # leaving the batch copies all the rest, so sentences do that together
                numbers, said, sums, hidden, padding = (
                    each[goes_on] for each in (numbers, said, sums, hidden, padding)
                )
                memory, past = ([each[goes_on] for each in arrays] for arrays in (memory, past))
        return ended.best


class _Ended:
    """The best of each sentence's first ``beam`` hypotheses to end."""

    def __init__(self, count: int, beam: int) -> None:
        self.room, self._scores = np.full(count, beam), np.full(count, -np.inf)
        self.best: list[list[int]] = [[]] * count

    def add(self, number: int, score: float, ids: list[int]) -> None:
        if self.room[number] > 0 and score > self._scores[number]:
            self._scores[number], self.best[number] = score, ids
        self.room[number] -= 1
