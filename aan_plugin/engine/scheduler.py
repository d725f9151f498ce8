"""Lets the calls of many threads share batches.

There is no thread of its own. One of the waiting callers, the *driver*, steps every batch until its own job is over,
and then wakes another to go on. A lone caller pays for no hand-over, and Ctrl-C and forks find no hidden thread.
A lone job may run in lanes (lanes.py), whose Python threads end with its call.
"""

import threading
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from aan_plugin.engine.batch import Batch, BatchKey, Job
from aan_plugin.engine.cancelling import Cancelled
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.lanes import Lanes
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.sizing import fitted
from aan_plugin.engine.weights import Weights

_IDLE_BATCHES = 2  # kept for the next calls: searching and scoring often alternate
_SHARED_GROWTH = 2  # times the largest batch size, so that a job that fills its share leaves room for others


class Load(NamedTuple):
    """Counts of sentences."""

    waiting: int
    in_flight: int


class BatchTooLarge(Exception):
    """Memory ran out in a batch of ``slots`` sentences."""

    def __init__(self, slots: int) -> None:
        super().__init__(slots)
        self.slots = slots


class Scheduler:
    def __init__(self, kernels: Kernels, weights: Weights) -> None:
        self._kernels, self._weights = kernels, weights
        self._lock = threading.Lock()  # guards the next two; all else is the driver's alone
        self._jobs: list[Job] = []
        self._driver: Job | None = None
        self.batches: list[Batch] = []  # the most recently used last; only a key's last takes new sentences
        self.lanes = Lanes(kernels, weights)

    def run(self, job: Job) -> None:
        """Return when the job is over: it has all its results, or an ``error``."""
        try:
            with self._lock:
                self._jobs.append(job)
                self._driver = self._driver or job
            if self._driver is not job:
                job.wake.wait()
            if not job.is_over:
                self._drive(job)
        finally:
            with self._lock:
                self._remove(job)
                if self._driver is job:
                    self._driver = self._jobs[-1] if self._jobs else None  # the newest will stay the longest
                    if self._driver is not None:
                        self._driver.wake.set()

    def load(self) -> Load:
        with self._lock:
            return Load(sum(len(job.waiting) for job in self._jobs), sum(job.in_flight for job in self._jobs))

    def _drive(self, own: Job) -> None:
        try:
            with self._kernels.session():
                while not own.is_over:
                    self._take_turn()
        except BaseException:
            # Ctrl-C may have struck anywhere, so the others' sentences start again.
            self.batches, self.lanes.batches = [], []
            with self._lock:
                for job in self._jobs:
                    job.restart()
            raise

    def _take_turn(self) -> None:
        """Every key fills its free slots, and takes a few steps."""
        keys = self._jobs_by_key()
        for key, jobs in keys.items():
            error = self._serve(key, jobs)
            for job in jobs:
                if error is not None or len(job.results) == len(job.sentences):
                    self._finish(job, error)
        self._drop_idle_batches(keys_in_use=set(keys))

    def _jobs_by_key(self) -> dict[BatchKey, list[Job]]:
        """Those that were given up are left out, and lose their slots."""
        with self._lock:
            jobs = list(self._jobs)
        keys = defaultdict(list)
        for job in jobs:
            if job.cancelled is not None and job.cancelled.is_set():
                self._finish(job, Cancelled())
            else:
                keys[job.key].append(job)
        for batch in self.batches + self.lanes.batches:
            batch.evict()
        return keys

    def _serve(self, key: BatchKey, jobs: list[Job]) -> Exception | None:
        """Returns an error that all of the key's jobs must share."""
        shape = wanted = self._shape_for(key, jobs)
        try:
            if self._is_undisturbed(jobs[0]) and self.lanes.suit(jobs[0]):
                self.batches = [batch for batch in self.batches if batch.key != key]
                self.lanes.run(jobs[0], partial(self._is_undisturbed, jobs[0]))
            if any(job.waiting for job in jobs):
                if (current := self._reused_batch(key, wanted)) is None:
                    shape = self._make_room(key, wanted)
                    current = Batch(key, key.workspace(self._kernels, self._weights, shape, key.options), wanted)
                self.batches.append(current)
                shape = current.workspace.shape
                current.fill(jobs)
            for batch in self.batches + self.lanes.batches:
                if batch.owners and batch.key == key:
                    shape = batch.workspace.shape
                    batch.step()
        except Exception as error:
            others_were_idle = any(not batch.owners and batch.key != key for batch in self.batches + self.lanes.batches)
            self.lanes.batches = [batch for batch in self.lanes.batches if batch.owners and batch.key != key]
            self.batches = [batch for batch in self.batches if batch.owners and batch.key != key]
            if not self._kernels.is_out_of_memory(error):
                if threading.current_thread() is threading.main_thread():
                    raise  # it may be a signal handler's, such as a timeout, which is meant for this caller alone
                return error
            if not others_were_idle:
                return BatchTooLarge(shape.slots)
            for job in jobs:  # the memory that those held may be enough
                job.restart()
        return None

    def _is_undisturbed(self, job: Job) -> bool:
        return self._jobs == [job] and not (job.cancelled is not None and job.cancelled.is_set())

    def _newest(self, key: BatchKey) -> Batch | None:
        return next((batch for batch in reversed(self.batches) if batch.key == key), None)

    def _shape_for(self, key: BatchKey, jobs: list[Job]) -> Shape:
        """Room only grows, and by doubling, so that few workspaces are ever made."""
        demand = sum(job.in_flight + job.wanted_slots for job in jobs)
        most_slots = max(job.batch_size for job in jobs) * (_SHARED_GROWTH if len(jobs) > 1 else 1)
        slots = min(1 << (demand - 1).bit_length(), key.most_slots or most_slots)
        shapes = [job.need._replace(slots=slots) for job in jobs]
        if (newest := self._newest(key)) is not None:
            shapes.append(newest.wanted)
        return Shape(*map(max, zip(*shapes, strict=True)))

    def _reused_batch(self, key: BatchKey, wanted: Shape) -> Batch | None:
        """Takes the key's newest off the list, unless a larger one is due. That leaves it to finish its sentences."""
        batch = self._newest(key)
        if batch is None or batch.wanted != wanted:
            return None
        slots = batch.workspace.shape.slots
        if slots < wanted.slots and slots < self._affordable(key, wanted).slots:
            return None
        self.batches.remove(batch)
        return batch

    def _make_room(self, key: BatchKey, wanted: Shape) -> Shape:
        """Frees the key's idle batches, and all others that are idle if memory is short. Returns what then fits."""
        self.batches = [batch for batch in self.batches if batch.owners or batch.key != key]
        if self._affordable(key, wanted) != wanted:
            self.batches = [batch for batch in self.batches if batch.owners]
        self._kernels.release_memory()
        return self._affordable(key, wanted)

    def _affordable(self, key: BatchKey, wanted: Shape) -> Shape:
        kernels = self._kernels
        itemsize = 2 if kernels.precision in ("fp16", "bf16") else 4
        return fitted(self._weights.spec, wanted, key.options, itemsize, kernels.encoder_tokens, kernels.free_memory())

    def _drop_idle_batches(self, keys_in_use: set[BatchKey]) -> None:
        """Keep those that are at work, and the newest of the last few keys."""
        idle = [batch for batch in self.batches if not batch.owners]
        outgrown = [batch for batch in idle if batch is not self._newest(batch.key)]
        unused = [batch for batch in idle if batch.key not in keys_in_use and batch not in outgrown]
        spare_places = max(0, _IDLE_BATCHES - len(keys_in_use))
        for batch in outgrown + unused[: max(0, len(unused) - spare_places)]:
            self.batches.remove(batch)

    def _finish(self, job: Job, error: Exception | None) -> None:
        job.error, job.is_over = error, True
        job.wake.set()  # while it is still listed: Ctrl-C must not leave it asleep where no driver looks
        with self._lock:
            self._remove(job)

    def _remove(self, job: Job) -> None:
        job.is_over = True
        if job in self._jobs:
            self._jobs.remove(job)
