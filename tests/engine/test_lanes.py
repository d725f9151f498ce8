"""A lone job in lanes: the same results, and nothing lost when it is disturbed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from aan_plugin.engine.batch import Batch, BatchKey, Job
from aan_plugin.engine.cancelling import Cancelled, cancelled_by
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.workspace import SearchWorkspace, Sentence
from tests.engine.checks import build_case
from tests.helpers import kernel_names, make_kernels

pytestmark = pytest.mark.skipif(len(kernel_names()) < 2, reason="only the native kernels have lanes")

BATCH = 32


def bits(found):
    return [[(each.tokens.tobytes(), each.token_scores.tobytes()) for each in hypotheses] for hypotheses in found]


class Laned:
    """An engine with 100 sentences, and their results on one thread."""

    def __init__(self, case=5, threads=2):
        spec, weights, self.requests, self.options = build_case(case, 100, layers=1, longest=12, prefixed=True)
        self.engine, alone = (
            Engine(spec, weights, kernels=make_kernels(kernel_names()[-1], "int8", n)) for n in (threads, 1)
        )
        self.expected = bits(alone.search(self.requests, self.options, 3))

    def search(self):
        return bits(self.engine.search(self.requests, self.options, BATCH))


def in_a_helper_lane(monkeypatch, action):
    """Runs `action` once, before the second step of a lane on a thread of its own. The first lane waits for it."""
    step, caller, steps, done = Batch.step, threading.current_thread(), [], threading.Event()

    def watched(batch):
        if threading.current_thread() is caller:
            assert done.wait(60)
        elif not done.is_set():
            steps.append(batch)
            if len(steps) == 2:
                try:
                    action()
                finally:
                    done.set()
        step(batch)

    monkeypatch.setattr(Batch, "step", watched)


@pytest.mark.parametrize(("case", "threads", "lanes"), [(0, 2, 2), (5, 6, 3), (2, 4, 4), (8, 4, 2), (1, 3, 0)])
def test_lanes_change_no_result_and_leave_no_python_thread(case, threads, lanes):
    laned, before = Laned(case, threads), threading.active_count()
    assert laned.search() == laned.search() == laned.expected
    assert len(laned.engine._scheduler.lanes.batches) == lanes
    assert threading.active_count() == before and laned.engine.load() == (0, 0)


def test_no_more_sentences_take_steps_than_the_batch_size(monkeypatch):
    laned, widths = Laned(), []
    workspace_class = type(laned.search() and laned.engine._scheduler.lanes.batches[0].workspace)
    step = workspace_class.step
    monkeypatch.setattr(workspace_class, "step", lambda self, slots: widths.append(len(slots)) or step(self, slots))
    laned.search()
    assert max(widths) == BATCH // 2


def test_a_newcomer_does_not_wait_for_the_lanes_to_finish(monkeypatch):
    laned, futures, left = Laned(), [], []
    scheduler = laned.engine._scheduler
    finish = scheduler._finish
    monkeypatch.setattr(scheduler, "_finish", lambda *given: left.append(sum(scheduler.load())) or finish(*given))
    with ThreadPoolExecutor(1) as pool:

        def arrive():
            futures.append(pool.submit(laned.engine.search, [laned.requests[1]._replace(max_len=1)], laned.options))
            while len(scheduler._jobs) < 2:
                threading.Event().wait(0.001)

        in_a_helper_lane(monkeypatch, arrive)
        assert laned.search() == laned.expected
    assert len(futures[0].result()) == 1 and left[0] > 20


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_error_in_one_lane_reaches_the_caller_and_the_engine_goes_on(monkeypatch, error):
    def fail():
        raise error

    laned = Laned()
    in_a_helper_lane(monkeypatch, fail)
    with pytest.raises(error):
        laned.search()
    assert laned.engine.load() == (0, 0) and laned.search() == laned.expected


def test_a_lane_that_runs_out_of_memory_loses_no_sentence(monkeypatch):
    def fail():
        raise MemoryError

    laned = Laned()
    in_a_helper_lane(monkeypatch, fail)
    assert laned.search() == laned.expected


def test_a_cancelled_job_leaves_its_lanes(monkeypatch):
    laned, signal = Laned(), threading.Event()
    in_a_helper_lane(monkeypatch, signal.set)
    with cancelled_by(signal), pytest.raises(Cancelled):
        laned.search()
    assert laned.search() == laned.expected


def test_a_job_that_was_given_up_does_not_take_the_lanes_from_another():
    laned = Laned()
    scheduler, key = laned.engine._scheduler, BatchKey(SearchWorkspace, laned.options, 0, 0, 0, None)
    given_up, other = (Job(key, [Sentence([5, 2], 3)] * 100, Shape(BATCH, 64, 64), BATCH) for _ in range(2))
    scheduler._jobs.append(other)
    scheduler._serve(key, [given_up])
    assert scheduler.lanes.batches == []
