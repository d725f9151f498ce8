"""The engine's front: checks requests, sizes the workspace, and backs off when memory runs out."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from aan_plugin.engine.kernels import choose_kernels
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions, require_count
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.spec import ModelSpec
from aan_plugin.engine.weights import Weights
from aan_plugin.engine.workspace import Workspace
from aan_plugin.errors import InputError

logger = logging.getLogger(__name__)

_SMALLEST_ROOM = 64  # room grows by doubling from here, so that few workspaces serve all lengths
_TYPICAL_SOURCE = 256  # longer sentences get fewer slots


class Engine:
    """Beam search and scoring with one model. Calls from several threads take turns.

    Args:
        spec: the model's sizes and options.
        weights: its tensors, by fairseq's names. Build a new engine after changing them.
        device: "cpu", "cuda" or "cuda:N".
        precision: "fp32", "fp16", "bf16", "int8" (CPU only), or "auto" for the fastest on the device.
        threads: how many CPU threads to use; by default, as many as torch does.
        kernels: overrides the three before it.
    """

    def __init__(
        self,
        spec: ModelSpec,
        weights: Mapping[str, Tensor],
        device: str | torch.device = "cpu",
        precision: str = "auto",
        threads: int | None = None,
        kernels: TorchKernels | None = None,
    ) -> None:
        self.spec = spec
        self.kernels = kernels or choose_kernels(device, precision, threads)
        self.description = self.kernels.describe()
        with self.kernels.session():
            self._weights = Weights(spec, weights, self.kernels)
        self._workspace: Workspace | None = None
        self._reported_batches: set[int] = set()
        self._lock = threading.Lock()

    def search(
        self, requests: Sequence[Request], options: SearchOptions, batch_size: int | None = None
    ) -> list[list[Hypothesis]]:
        """Return each request's best hypotheses, best first. ``batch_size`` sentences are in flight at a time."""
        beam = min(options.beam, self.spec.decoder.vocabulary - 1)
        options = replace(options, beam=beam, nbest=min(options.nbest, beam))
        longest = self.spec.decoder.max_positions - 1
        requests = [request._replace(max_len=min(request.max_len, longest)) for request in requests]
        self._check(requests, options)
        results: dict[int, list[Hypothesis]] = {}

        def work(workspace: Workspace, group: list[int], slots: int) -> None:
            workspace.decode([requests[i] for i in group], slots, lambda n, found: results.update({group[n]: found}))

        self._in_groups(requests, options, batch_size, work, results)
        return [results[i] for i in range(len(requests))]

    def score(
        self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]], batch_size: int | None = None
    ) -> list[np.ndarray]:
        """Return the log-probability of each token of each target. Sources and targets end with EOS."""
        options = SearchOptions(beam=1, min_len=0)
        requests = [Request(source, len(target) - 1) for source, target in zip(sources, targets, strict=True)]
        self._check(requests, options)
        _check_ids("target", targets, self.spec.decoder.vocabulary, self.spec.decoder.max_positions)
        results: dict[int, np.ndarray] = {}

        def work(workspace: Workspace, group: list[int], slots: int) -> None:
            group = sorted(group, key=lambda i: -len(targets[i]))
            for batch in (group[start : start + slots] for start in range(0, len(group), slots)):
                found = workspace.score([requests[i] for i in batch], [np.asarray(targets[i]) for i in batch])
                results.update(zip(batch, found, strict=True))

        self._in_groups(requests, options, batch_size, work, results)
        return [results[i] for i in range(len(requests))]

    def state_bytes(self, beam: int, length: int) -> int:
        """The memory that decoder self-attention needs for one sentence of ``length`` output tokens."""
        decoder = self.spec.decoder
        per_channel = 2 * length * self.kernels.memory_dtype.itemsize if self.spec.mixer == "attention" else 2 * 4
        return decoder.layers * beam * decoder.dim * per_channel

    def _check(self, requests: Sequence[Request], options: SearchOptions) -> None:
        encoder, vocabulary = self.spec.encoder, self.spec.decoder.vocabulary
        _check_ids("source", [request.source for request in requests], encoder.vocabulary, encoder.max_positions)
        if any(request.max_len < options.min_len for request in requests):
            raise InputError("the length limit is below --min-len; raise --max-len-b")
        if any(request.shortlist is not None for request in requests):
            if len({np.shape(request.shortlist) for request in requests}) > 1:  # type: ignore[arg-type]
                raise InputError("all the shortlists of one search must have one size")
            lists = np.array([request.shortlist for request in requests])
            if (
                lists[0, :4].size < 4
                or (lists[:, :4] != range(4)).any()
                or lists.min() < 0
                or lists.max() >= vocabulary
            ):
                raise InputError("a shortlist must start 0, 1, 2, 3 and hold ids of the target vocabulary")

    def _in_groups(
        self,
        requests: Sequence[Request],
        options: SearchOptions,
        batch_size: int | None,
        work: Callable[[Workspace, list[int], int], None],
        results: Mapping[int, object],
    ) -> None:
        """Call ``work`` until every request has a result. The longest go first, so that the batch empties together."""
        if batch_size is None:
            batch_size = max(1, self.kernels.batch_rows // options.beam)
        require_count("--batch-size", batch_size, 1)
        pending = sorted(range(len(requests)), key=lambda i: -len(requests[i].source))
        most_slots = batch_size  # lower only for a group that has run out of memory: the next may need less
        with self._lock, self.kernels.session():
            while pending:
                room, group = _room(len(requests[pending[0]].source)), pending
                slots = most_slots
                if room > _TYPICAL_SOURCE:
                    slots = min(slots, max(1, batch_size * _TYPICAL_SOURCE // room))
                    group = [i for i in pending if _room(len(requests[i].source)) == room]
                slots = min(slots, len(group))
                shortlist = requests[0].shortlist
                positions = _room(max(requests[i].max_len for i in group) + 1)
                shape = Shape(slots, room, positions, 0 if shortlist is None else len(shortlist))
                try:
                    work(self._workspace_for(shape, options, most_slots), group, slots)
                    most_slots = batch_size
                except (MemoryError, RuntimeError) as error:
                    self._workspace = None
                    if not _out_of_memory(error):
                        raise
                    if slots == 1:
                        raise InputError("out of memory on one sentence; lower --beam or the length limit") from None
                    most_slots = slots // 2
                    if most_slots not in self._reported_batches:
                        self._reported_batches.add(most_slots)
                        logger.warning("out of memory at %d sentences a batch; going on with %d", slots, most_slots)
                pending = [i for i in pending if i not in results]

    def _workspace_for(self, need: Shape, options: SearchOptions, most_slots: int) -> Workspace:
        old = self._workspace
        if old is not None and old.options == options and old.shape.shortlist == need.shortlist:
            if all(have >= wanted for have, wanted in zip(old.shape, need, strict=True)):
                return old
            if max(old.shape.source, need.source) <= _TYPICAL_SOURCE:
                need = Shape(*map(max, old.shape, need))
        slots = max(need.slots, min(1 << (need.slots - 1).bit_length(), most_slots))
        self._workspace = old = None  # its memory is free before the new one asks for any
        self._workspace = Workspace(self.kernels, self._weights, need._replace(slots=slots), options)
        return self._workspace


def _room(length: int) -> int:
    return max(_SMALLEST_ROOM, 1 << (length - 1).bit_length())


def _check_ids(side: str, sentences: Sequence[Sequence[int] | np.ndarray], vocabulary: int, positions: int) -> None:
    for number, sentence in enumerate(sentences, 1):
        if not 1 <= len(sentence) <= positions:
            raise InputError(f"{side} {number} has {len(sentence)} tokens; the model takes from 1 to {positions}")
    ids = np.concatenate([[0], *sentences])
    if ids.min() < 0 or ids.max() >= vocabulary:
        raise InputError(f"a {side} id is outside the model's vocabulary of {vocabulary}")


def _out_of_memory(error: Exception) -> bool:
    words = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(word in str(error) for word in words)
