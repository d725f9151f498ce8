"""A long job that has the engine to itself runs in lanes: smaller batches side by side, each on threads of its own.

Threads that share a batch hand rows to each other after every kernel, and all wait while Python runs. Lanes do
neither, but each reads all the weights. So there are only as many as have enough rows to keep their threads busy.

A lane has half as many slots again as it decodes. It encodes into those when they are all free, so the encoder gets
large passes, and a sentence that ends is replaced at once.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from aan_plugin.engine.batch import Batch, Job
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.weights import Weights

_FEWEST_SLOTS, _FEWEST_ROWS = 4, 16  # in a lane


class Lanes:
    """The last job's ``batches`` are kept for the next, with their kernels. Between runs, the driver steps them."""

    def __init__(self, kernels: Kernels, weights: Weights) -> None:
        self._kernels, self._weights = kernels, weights
        self.batches: list[Batch] = []

    def suit(self, job: Job) -> bool:
        """Whether it is yet to start, and long and wide enough. One with a budget cannot afford more workspaces."""
        is_long = len(job.waiting) == len(job.sentences) >= 2 * job.need.slots
        return is_long and job.token_budget is None and self._count(job) > 1

    def run(self, job: Job, may_go_on: Callable[[], bool]) -> None:
        """Return when a lane is out of work, or they may not go on. Sentences may then still be in flight."""
        self._make_batches(job)
        stop = threading.Event()

        def work(batch: Batch) -> None:
            try:
                with batch.workspace.kernels.session():
                    while not stop.is_set() and may_go_on():
                        batch.fill_ahead(job)
                        if not batch.owners:
                            return
                        batch.step()
            finally:
                stop.set()

        with ThreadPoolExecutor(len(self.batches) - 1) as helpers:
            try:
                others = [helpers.submit(work, batch) for batch in self.batches[1:]]
                work(self.batches[0])
            finally:
                stop.set()
        for other in others:
            other.result()

    def _count(self, job: Job) -> int:
        """The most that divide the threads evenly."""
        slots, threads = job.need.slots, self._kernels.divisible_threads
        most = min(slots // _FEWEST_SLOTS, slots * job.key.options.beam // _FEWEST_ROWS, threads)
        return next((count for count in range(most, 1, -1) if threads % count == 0), 1)

    def _make_batches(self, job: Job) -> None:
        count = self._count(job)
        width = job.need.slots // count
        shape = job.need._replace(slots=width + width // 2)
        if len(self.batches) == count and self.batches[0].key == job.key:
            kept = self.batches[0].wanted
            shape = Shape(*map(max, kept, shape))._replace(slots=shape.slots)
            if shape == kept:
                return
        self.batches = []  # which frees their memory first
        for _ in range(count):
            workspace = job.key.workspace(self._kernels.lane(count), self._weights, shape, job.key.options)
            self.batches.append(Batch(job.key, workspace, shape, width))
