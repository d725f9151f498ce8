"""Continuous batching: sentences enter free slots, step together whatever their positions, and leave as they end."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.network import Decoder, Encoder
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions
from aan_plugin.engine.search_state import DONE, KEPT, LIMIT, SOURCE_LENGTH, STEP, SearchState, Shape
from aan_plugin.engine.spec import PAD
from aan_plugin.engine.weights import Weights
from aan_plugin.errors import InputError

# An encoder pass up to this size costs little beside its launches, so it is recorded too.
_RECORDED_TOKENS, _RECORDED_SENTENCES = 256, 4


class Workspace:
    """A search, the buffers of both passes, and their recordings. Reused from call to call."""

    def __init__(self, kernels: TorchKernels, weights: Weights, shape: Shape, options: SearchOptions) -> None:
        self.kernels, self.shape, self.options = kernels, shape, options
        self.search = SearchState(shape, options, weights.spec.mixer == "attention", kernels.device)
        self.encoder = Encoder(kernels, weights, self.search)
        self.decoder = Decoder(kernels, weights, self.search, self.encoder.memory)
        self._steps: dict[int, Callable[[], None]] = {}
        self._encodings: dict[tuple[int, int], Callable[[], None]] = {}

    def decode(self, requests: Sequence[Request], slots: int, deliver: Callable[[int, list[Hypothesis]], None]) -> None:
        """Decode in the given order, at most ``slots`` at once, and deliver each result with its request's index."""
        owner = np.full(slots, -1)
        admitted = 0
        refill = max(1, slots // 8)  # the encoder is wasteful on fewer
        while True:
            free = np.flatnonzero(owner < 0)[: len(requests) - admitted]
            if len(free) and len(free) >= min(refill, len(requests) - admitted):
                owner[free] = np.arange(admitted, admitted + len(free))
                self._admit(requests[admitted : admitted + len(free)], free)
                admitted += len(free)
            active = np.flatnonzero(owner >= 0)
            if not len(active):
                return
            step = self._activate(active)
            ended = active[:0]
            while not len(ended):
                step()
                status = self.search.status.cpu().numpy()
                ended = active[status[active, DONE] > 0]
            for index, found in zip(owner[ended].tolist(), self._collect(ended, status[ended]), strict=True):
                deliver(index, found)
            owner[ended] = -1

    def score(self, sources: Sequence[Request], targets: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The log-probability of each token of each target. Needs a beam of 1, and the longest target first."""
        search, count = self.search, len(targets)
        lengths = np.array([len(target) for target in targets])
        padded = np.full((count, lengths[0]), PAD, np.int32)
        padded[np.arange(lengths[0]) < lengths[:, None]] = np.concatenate(targets)
        forced = self._upload(padded)
        self._admit(sources, np.arange(count))
        search.active[:count] = torch.arange(count)
        search.tokens[:count, 1 : lengths[0], 0] = forced[:, :-1]
        scores = torch.zeros_like(forced, dtype=torch.float32)
        logits = self.decoder.zeros(count, self.decoder.output.outputs)
        for position in range(lengths[0]):
            n = int((lengths > position).sum())
            search.status[:n, STEP] = position
            self.kernels.linear(logits[:n], self.decoder.features(n), self.decoder.output, "linear")
            lprobs = logits[:n].log_softmax(1, dtype=torch.float32)
            scores[:n, position] = lprobs.gather(1, forced[:n, position, None].long())[:, 0]
        return [row[:length] for row, length in zip(scores.cpu().numpy(), lengths, strict=True)]

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.kernels.device)

    def _admit(self, requests: Sequence[Request], slots: np.ndarray) -> None:
        lengths = np.array([len(request.source) for request in requests])
        status = np.zeros((len(slots), 5), np.int32)
        status[:, LIMIT], status[:, SOURCE_LENGTH] = [request.max_len for request in requests], lengths
        self.search.status[self._upload(slots)] = self._upload(status)
        if self.decoder.shortlists is not None:
            ids = np.array([request.shortlist for request in requests], np.int32)
            self.kernels.select(self.decoder.shortlists, self._upload(slots.astype(np.int32)), self._upload(ids))
        ends, start = lengths.cumsum(), 0
        while start < len(requests):
            stop = int(np.searchsorted(ends, ends[start] - lengths[start] + self.encoder.capacity, "right"))
            self._encode(requests[start:stop], slots[start:stop], lengths[start:stop])
            start = stop

    def _encode(self, requests: Sequence[Request], slots: np.ndarray, lengths: np.ndarray) -> None:
        total, starts = int(lengths.sum()), lengths.cumsum() - lengths
        size = tokens, sentences = self.kernels.bucket(total), self.kernels.bucket(len(slots))
        recorded = tokens <= _RECORDED_TOKENS and sentences <= _RECORDED_SENTENCES
        if not recorded:
            tokens, sentences = total, len(slots)
        inputs = np.zeros((3, tokens), np.int32)
        inputs[0, :total] = np.concatenate([request.source for request in requests])
        inputs[1, :total] = np.arange(total) - starts.repeat(lengths)
        inputs[2, :total] = inputs[1, :total] + slots.repeat(lengths) * self.shape.source
        inputs[2, total:] = self.search.idle * self.shape.source
        segments = np.zeros((sentences, 4), np.int32)
        segments[: len(slots)] = np.stack([starts, lengths, starts, lengths], 1)
        self.encoder.inputs[:, :tokens] = torch.from_numpy(inputs)
        self.encoder.segments[:sentences] = torch.from_numpy(segments)
        if not recorded:
            self.kernels.run(lambda: self.encoder.encode(tokens, sentences))
            return
        if size not in self._encodings:
            encoder = self.encoder  # not self: a cycle would keep the buffers after the workspace is dropped
            self._encodings[size] = self.kernels.record(lambda: encoder.encode(*size))
        self._encodings[size]()

    def _activate(self, slots: np.ndarray) -> Callable[[], None]:
        """Make these the active slots, and return what takes them one or more steps on."""
        width = min(self.kernels.bucket(len(slots)), self.shape.slots)
        if width not in self._steps:
            self.search.active.fill_(self.search.idle)  # recording may take a trial step
            decoder = self.decoder
            self._steps[width] = self.kernels.record(lambda: decoder.step(width), repeat=True)
        padded = np.full(width, self.search.idle, np.int32)
        padded[: len(slots)] = slots
        self.search.active[:width] = torch.from_numpy(padded)
        return self._steps[width]

    def _collect(self, slots: np.ndarray, status: np.ndarray) -> list[list[Hypothesis]]:
        search, kept = self.search, status[:, KEPT]
        if not kept.all():
            raise InputError("the model gave no hypothesis a finite score; if it runs in fp16, try bf16 or fp32")
        size = (len(slots), search.beam, int(status[:, STEP].max()) + 1)
        tokens, sums = self.decoder.zeros(*size, dtype=torch.int32), self.decoder.zeros(*size, dtype=torch.float32)
        on_device = self._upload(slots.astype(np.int32))
        self.kernels.backtrack(tokens, sums, search, on_device)
        ids, steps = tokens.cpu().numpy(), np.diff(sums.cpu().numpy(), prepend=np.float32(0))
        scores = search.kept_scores[on_device, :, 1].cpu().numpy()
        ends = search.kept_at[on_device, :, 0].cpu().numpy()
        ranks = np.where(np.arange(search.beam) < kept[:, None], -scores, np.inf).argsort(1, kind="stable")
        return [
            [
                Hypothesis(ids[i, j, : end[j] + 1], score[j], steps[i, j, : end[j] + 1], end[j] == limit)
                for j in best[:n]
            ]
            for i, (best, n, end, score, limit) in enumerate(
                zip(
                    ranks[:, : self.options.nbest].tolist(),
                    kept.tolist(),
                    ends.tolist(),
                    scores.tolist(),
                    status[:, LIMIT].tolist(),
                    strict=True,
                )
            )
        ]
