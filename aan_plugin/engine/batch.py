"""One caller's sentences, and the batch whose slots they share with those of other callers."""

import heapq
import threading
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from aan_plugin.engine.cancelling import current_signal
from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.workspace import Sentence, Workspace


class BatchKey(NamedTuple):
    """What jobs must agree on to share a batch.

    Attributes:
        long_source: the room for each source if they are unusually long, so that other batches stay small; or 0.
        long_output: likewise for the outputs, where room for them costs memory.
        most_slots: set for jobs that have run out of memory.
    """

    workspace: type[Workspace]
    options: SearchOptions
    shortlist: int
    long_source: int
    long_output: int
    most_slots: int | None


class Job:
    """Sentences that enter a batch in the given order. At most ``need.slots`` of them are in flight at once.

    Attributes:
        batch_size: the caller's limit on that number.
        token_budget: if set, fewer are in flight while they are long, so that their sources have about that many
            tokens together, and each gives its pages back when it ends. The longest must come first.
        results: by the sentence's index.
        wake: tells its thread that it is over, or that the thread must now drive the batches.
        lock: guards ``waiting`` and ``in_flight`` while its lanes run.
    """

    def __init__(
        self,
        key: BatchKey,
        sentences: Sequence[Sentence],
        need: Shape,
        batch_size: int,
        token_budget: int | None = None,
    ) -> None:
        self.key, self.sentences, self.need, self.batch_size = key, sentences, need, batch_size
        self.token_budget = token_budget
        self.results: dict[int, Any] = {}
        self.error: Exception | None = None
        self.is_over = False
        self.wake, self.cancelled = threading.Event(), current_signal.get()
        self.lock = threading.Lock()
        self.restart()

    def restart(self) -> None:
        """Queue every sentence that has no result."""
        self.waiting = deque(i for i in range(len(self.sentences)) if i not in self.results)
        self.in_flight = 0

    @property
    def allowed_slots(self) -> int:
        """How many it may have in flight now."""
        if self.token_budget is None or not self.waiting:
            return self.need.slots
        oldest = self.sentences[max(0, self.waiting[0] - self.in_flight)]  # if they end in order
        return max(1, min(self.need.slots, self.token_budget // len(oldest.source)))

    @property
    def wanted_slots(self) -> int:
        """How many more it could fill now."""
        return max(0, min(len(self.waiting), self.allowed_slots - self.in_flight))


class Batch:
    """A workspace, and who has each of its slots. It has fewer than were ``wanted`` if memory was short.

    With ``width``, only so many sentences take steps, and the others wait their turn, encoded.
    """

    def __init__(self, key: BatchKey, workspace: Workspace, wanted: Shape, width: int | None = None) -> None:
        self.key, self.workspace, self.wanted = key, workspace, wanted
        self._width = width or workspace.shape.slots
        self.owners: dict[int, tuple[Job, int]] = {}  # by slot, oldest first: the job, and the sentence's index in it

    def fill(self, jobs: Sequence[Job]) -> None:
        """Give each free slot to the job with the fewest sentences in flight; of equals, to the one that came first."""
        jobs = [job for job in jobs if job.wanted_slots]
        count = min(self.workspace.shape.slots - len(self.owners), sum(job.wanted_slots for job in jobs))
        if not count or not self._worth_encoding(count, jobs):
            return
        slots = self._free_slots()[:count]
        queue = sorted((job.in_flight, arrival) for arrival, job in enumerate(jobs))
        sentences = []
        for slot in slots:
            if not queue:  # a job's allowance follows its sentences, so it may have shrunk
                break
            _, arrival = heapq.heappop(queue)
            job = jobs[arrival]
            index = job.waiting.popleft()
            self.owners[slot] = job, index
            sentences.append(job.sentences[index])
            job.in_flight += 1
            if job.wanted_slots:
                heapq.heappush(queue, (job.in_flight, arrival))
        self.workspace.admit(sentences, np.array(slots[: len(sentences)], np.int32))

    def fill_ahead(self, job: Job) -> None:
        """Once a step would lack sentences, fill all the free slots. Other threads may take from the job too."""
        if len(self.owners) >= self._width:
            return
        with job.lock:
            taken = {slot: job.waiting.popleft() for slot in self._free_slots()[: len(job.waiting)]}
            job.in_flight += len(taken)
        self.owners |= {slot: (job, index) for slot, index in taken.items()}
        if taken:
            self.workspace.admit([job.sentences[index] for index in taken.values()], np.array(list(taken), np.int32))

    def step(self) -> None:
        """Take every sentence on, and hand the results of those that end to their jobs."""
        slots = sorted(islice(self.owners, self._width))
        for slot, result in self.workspace.step(np.array(slots, np.int32)).items():
            job, index = self.owners.pop(slot)
            job.results[index] = result
            with job.lock:
                job.in_flight -= 1
            if job.token_budget is not None:
                self.workspace.release(slot)

    def evict(self) -> None:
        """Free the slots of jobs that were given up."""
        self.owners = {slot: owner for slot, owner in self.owners.items() if not owner[0].is_over}

    def _free_slots(self) -> list[int]:
        return [slot for slot in range(self.workspace.shape.slots) if slot not in self.owners]

    @staticmethod
    def _worth_encoding(count: int, jobs: Sequence[Job]) -> bool:
        """The encoder is wasteful on few sentences, so a job that is under way waits for an eighth of its slots."""
        return any(not job.in_flight or count >= min(job.allowed_slots // 8, len(job.waiting)) for job in jobs)
