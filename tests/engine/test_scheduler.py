"""Concurrent calls share a batch. The tests count steps and hold the driver still; none looks at a clock."""

import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from aan_plugin.engine.batch import Batch
from aan_plugin.engine.cancelling import Cancelled, cancelled_by
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.scheduler import Scheduler
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.spec import EOS
from aan_plugin.engine.workspace import Workspace
from tests.engine.checks import build_case
from tests.helpers import assert_same_hypotheses, kernel_names, make_kernels


class Watched:
    """An engine whose steps wait for `go`, and are logged as the number of sentences in each."""

    def __init__(self, monkeypatch, case=0, sentences=40):
        spec, weights, self.requests, self.options = build_case(case, sentences)
        self.engine = Engine(spec, weights, kernels=make_kernels(kernel_names()[-1], threads=1))
        self.expected = Engine(spec, weights, kernels=make_kernels(kernel_names()[-1], threads=1)).search(
            self.requests, self.options
        )
        self.go, self.widths, self.pool = threading.Event(), [], ThreadPoolExecutor(20)
        self.before_step, step = lambda: None, Batch.step

        def watched_step(batch):
            assert self.go.wait(60)
            self.before_step()
            self.widths.append(len(batch.owners))
            step(batch)

        monkeypatch.setattr(Batch, "step", watched_step)

    def start(self, requests, batch_size=None, signal=None):
        """Returns once the engine has the call's sentences."""

        def call():
            with cancelled_by(signal or threading.Event()):
                return self.engine.search(requests, self.options, batch_size)

        jobs = len(self.engine._scheduler._jobs)
        future = self.pool.submit(call)
        while (len(self.engine._scheduler._jobs) == jobs or not self.engine.load().in_flight) and not future.done():
            time.sleep(0.001)
        return future


@pytest.fixture
def watched(monkeypatch):
    watched = Watched(monkeypatch)
    yield watched
    watched.go.set()
    watched.pool.shutdown()


def test_single_sentences_from_many_threads_share_steps(watched):
    futures = [watched.start([request]) for request in watched.requests[:16]]
    watched.go.set()
    assert_same_hypotheses([future.result(60)[0] for future in futures], watched.expected[:16])
    assert max(watched.widths) >= 15 and watched.engine.load() == (0, 0)


def test_a_short_call_does_not_wait_for_a_long_one(watched):
    long = watched.start(watched.requests * 10, batch_size=4)
    short, still_waiting = watched.start(watched.requests[:1], batch_size=4), []
    (job,) = [job for job in watched.engine._scheduler._jobs if len(job.sentences) == 1]
    watched.before_step = lambda: job.is_over or still_waiting.append(watched.engine.load().waiting)
    watched.go.set()
    assert_same_hypotheses(short.result(60) + long.result(60), watched.expected[:1] + watched.expected * 10)
    assert min(still_waiting) > 360


def test_long_calls_share_the_slots_evenly(watched):
    futures, gaps = [watched.start(watched.requests * 3, batch_size=8) for _ in range(4)], []
    jobs = list(watched.engine._scheduler._jobs)
    watched.before_step = lambda: gaps.append(np.ptp([len(job.results) for job in jobs]))
    watched.go.set()
    for future in futures:
        assert_same_hypotheses(future.result(60), watched.expected * 3)
    assert max(gaps) <= 24 and max(watched.widths) <= 16


@pytest.mark.parametrize("leaver", [0, 1])
def test_a_cancelled_call_frees_its_slots_whether_or_not_it_drives(watched, leaver):
    signals = [threading.Event(), threading.Event()]
    futures = [watched.start(watched.requests * (50 if i == leaver else 1), 8, signals[i]) for i in (0, 1)]
    signals[leaver].set()
    watched.go.set()
    with pytest.raises(Cancelled):
        futures[leaver].result(60)
    assert_same_hypotheses(futures[1 - leaver].result(60), watched.expected)
    assert sum(watched.widths) < 500 and watched.engine.load() == (0, 0)


def test_an_interrupted_driver_costs_the_others_nothing(watched):
    def interrupt_once():
        if len(watched.widths) == 5:
            watched.before_step = lambda: None
            raise KeyboardInterrupt

    driver, other = (watched.start(watched.requests, 4) for _ in range(2))
    watched.before_step = interrupt_once
    watched.go.set()
    assert isinstance(driver.exception(60), KeyboardInterrupt)
    assert_same_hypotheses(other.result(60), watched.expected)


def test_a_timeout_from_a_signal_handler_reaches_only_the_main_thread(watched):
    others = []

    def time_out_in_company():
        if others:
            watched.before_step = lambda: None
            raise TimeoutError
        others.append(watched.start(watched.requests, 4))

    watched.before_step = time_out_in_company
    watched.go.set()
    with pytest.raises(TimeoutError):
        watched.engine.search(watched.requests, watched.options, 4)
    assert_same_hypotheses(others[0].result(60), watched.expected)


def test_an_interrupt_while_a_job_is_struck_off_leaves_nobody_asleep(watched, monkeypatch):
    driver, other = watched.start(watched.requests * 10, 4), watched.start(watched.requests[:1], 4)
    sleeper, remove = watched.engine._scheduler._jobs[1], Scheduler._remove

    def interrupted(scheduler, job):
        remove(scheduler, job)
        if job is sleeper and threading.get_ident() == watched.driver:
            raise KeyboardInterrupt

    watched.before_step = lambda: setattr(watched, "driver", threading.get_ident())
    monkeypatch.setattr(Scheduler, "_remove", interrupted)
    watched.go.set()
    assert isinstance(driver.exception(60), KeyboardInterrupt)
    was_woken = sleeper.wake.is_set()
    sleeper.wake.set()
    assert was_woken
    assert_same_hypotheses(other.result(60), watched.expected[:1])


def test_memory_that_an_idle_batch_holds_fails_no_call(watched, monkeypatch):
    engine, admit = watched.engine, Workspace.admit

    def scarce(workspace, *arguments):
        if len(engine._scheduler.batches) > 1:
            raise MemoryError
        admit(workspace, *arguments)

    monkeypatch.setattr(Workspace, "admit", scarce)
    watched.go.set()
    engine.score([[7, EOS]], [[7, EOS]])
    assert_same_hypotheses(engine.search(watched.requests[:1], watched.options), watched.expected[:1])


def test_a_shared_batch_that_is_too_large_fails_no_call(watched, monkeypatch):
    admit = Workspace.admit

    def scarce(workspace, *arguments):
        if workspace.shape.slots > 2:
            raise MemoryError
        admit(workspace, *arguments)

    monkeypatch.setattr(Workspace, "admit", scarce)
    futures = [watched.start([request]) for request in watched.requests[:9]]
    watched.go.set()
    assert_same_hypotheses([future.result(60)[0] for future in futures], watched.expected[:9])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_in_the_middle_of_a_call_translates(watched):
    watched.start(watched.requests)
    if not (child := os.fork()):
        try:
            watched.go = threading.Event()
            watched.go.set()
            threading.Timer(60, os._exit, [2]).start()
            assert_same_hypotheses(watched.engine.search(watched.requests, watched.options), watched.expected)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_frees_no_buffer_since_a_child_may_not_call_cuda(watched):
    watched.go.set()
    watched.engine.search(watched.requests[:1], watched.options)
    workspace = weakref.ref(watched.engine._scheduler.batches[0].workspace)
    if not (child := os.fork()):
        os._exit(workspace() is None)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", kernel_names()[1:])
@pytest.mark.parametrize("case", [0, 1])
def test_results_are_the_same_to_the_bit_in_any_company(name, case):
    spec, weights, requests, _ = build_case(case, sentences=30)
    requests += [Request([7] * 100 + [EOS], 80), Request([8] * 300 + [EOS], 5)]
    engine, rng = Engine(spec, weights, kernels=make_kernels(name, "int8")), np.random.default_rng(0)
    calls = [(rng.choice(len(requests), rng.integers(1, 12)), *rng.integers(0, 3, 3).tolist()) for _ in range(120)]

    def call(arguments):
        chosen, beam, nbest, batch = arguments
        sources = [requests[i].source for i in chosen]
        if not beam:
            return [scores.tobytes() for scores in engine.score(sources, sources, 1 + 5 * batch)]
        found = engine.search([requests[i] for i in chosen], SearchOptions(2 + beam, 1 + nbest), 1 + 5 * batch)
        return [[(h.tokens.tobytes(), h.score) for h in hypotheses] for hypotheses in found]

    with ThreadPoolExecutor(12) as pool:
        together = list(pool.map(call, calls))
    assert together == list(map(call, calls))
    assert len(engine._scheduler.batches) <= 2
