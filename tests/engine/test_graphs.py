"""The CUDA graphs' memory: against a stand-in for torch.cuda that enforces its rules, and on a GPU."""

import contextlib
import gc
import threading
import weakref
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest
import torch

from aan_plugin.engine.choosing import parse_device
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.workspace import Workspace
from tests.engine.checks import build_case
from tests.helpers import CPU, assert_same_hypotheses

graphs = pytest.importorskip("aan_plugin.engine.kernels.cuda.graphs", reason="needs triton")
TritonKernels = pytest.importorskip("aan_plugin.engine.kernels.cuda").TritonKernels


class Stream:
    def wait_stream(self, other):
        pass


class Pool:
    users = 0


class Graph:
    def __init__(self, cuda):
        self.cuda, self.calls, self.memory = cuda, [], None

    def capture_begin(self, pool, capture_error_mode):
        self.cuda.check(self.cuda.capturing is None, "two captures at once")
        self.cuda.check(pool is None or pool.users > 0, "a capture into a dead pool")
        self.memory, self.stream, self.cuda.capturing = pool or Pool(), self.cuda.current_stream(), self
        self.memory.users += 1
        self.cuda.reserved.add(self.memory)

    def capture_end(self):
        self.cuda.capturing = None

    def pool(self):
        return self.memory

    def replay(self):

        self.cuda.check(self.scratch is self.memory, "cuBLAS's scratch memory lies outside the graph's pool")
        self.cuda.check(self.scratch in self.cuda.reserved, "a replay in memory that was given back")
        for call in self.calls:
            call()

    def reset(self):
        self.cuda.check(self.cuda.capturing is None, "a graph was destroyed during a capture")
        self.cuda.scratch.pop(self.stream, None)
        self.memory.users -= 1
        self.calls = None


class Cuda:
    """``reserved`` has the pools that hold memory, and ``scratch`` the pool of each stream's memory for cuBLAS."""

    def __init__(self):
        self.capturing, self.reserved, self.scratch, self.streams, self.faults = None, set(), {}, [], []
        self.emptied, self.local, self.default = 0, threading.local(), Stream()

    def check(self, kind, fault):
        """Faults are noted, because an error in a finaliser would be swallowed."""
        if not kind:
            self.faults.append(fault)

    def launch(self, call=lambda: None):
        stream, graph = self.current_stream(), self.capturing
        if graph is not None and graph.stream is stream:
            graph.scratch = self.scratch.setdefault(stream, graph.memory)
            graph.calls.append(call)
        else:
            self.scratch.setdefault(stream, None)
            call()

    def empty_cache(self):
        self.check(self.capturing is None, "the cache was emptied during a capture")
        self.reserved = {pool for pool in self.reserved if pool.users}
        self.emptied += 1

    def current_stream(self):
        return getattr(self.local, "stream", self.default)

    @contextlib.contextmanager
    def stream(self, stream):
        self.local.stream = stream
        try:
            yield
        finally:
            del self.local.stream

    def device(self, device):
        return contextlib.nullcontext()

    def Stream(self, device):
        self.streams.append(Stream())
        return self.streams[-1]

    def CUDAGraph(self):
        return Graph(self)


@pytest.fixture
def cuda(monkeypatch):
    """The collector is off, so memory must come back as soon as it is dropped."""
    fake = Cuda()
    monkeypatch.setattr(graphs, "torch", SimpleNamespace(cuda=fake))
    monkeypatch.setattr(graphs, "_spare_streams", defaultdict(list))
    gc.disable()
    yield fake
    gc.collect(0)  # a traceback may still hold a graph
    gc.enable()
    assert not fake.reserved
    assert not fake.faults


def graphed(cuda):
    """Torch's arithmetic, recorded as the Triton kernels record theirs."""

    class Graphed(TorchKernels):
        _graphs = graphs.GraphPool(CPU)
        bucket, release_memory, _capture = TritonKernels.bucket, TritonKernels.release_memory, TritonKernels._capture

        def record(self, work, most_repeats=1):
            return TritonKernels.record(self, lambda: cuda.launch(work), most_repeats)

    return Graphed(CPU, "fp32")


def test_an_engines_graphs_share_one_pool_which_goes_back_with_the_engine(cuda):
    spec, weights, requests, options = build_case(0, layers=1, max_len=4)
    expected = Engine(spec, weights, kernels=TorchKernels(CPU, "fp32")).search(requests, options)
    for _ in range(2):  # as at each --eval-bleu
        engine = Engine(spec, weights, kernels=graphed(cuda))
        engine.score([requests[0].source], [requests[1].source])
        for count in (1, 5):  # the second outgrows the first's workspace, whose graphs are dropped
            assert_same_hypotheses(engine.search(requests[:count], options), expected[:count])
        engine.score([requests[0].source], [requests[1].source])
        assert [pool.users > 2 for pool in cuda.reserved] == [True]
        del engine
        assert not cuda.reserved
    assert len(cuda.streams) == 1


def test_the_cache_is_emptied_between_dropping_a_workspace_and_making_the_next(cuda, monkeypatch):
    spec, weights, requests, options = build_case(0, layers=1, max_len=3)
    engine, alive, seen = Engine(spec, weights, kernels=graphed(cuda)), weakref.WeakSet(), []
    make, release = Workspace.__init__, engine.kernels.release_memory

    def making(workspace, *arguments):
        seen.append("make")
        alive.add(workspace)
        make(workspace, *arguments)

    def releasing():
        before = cuda.emptied
        release()
        seen.append((len(alive), cuda.emptied - before))

    monkeypatch.setattr(Workspace, "__init__", making)
    monkeypatch.setattr(engine.kernels, "release_memory", releasing)
    for count in (1, 1, 4, 2):
        engine.search(requests[:count], options)
    assert seen == [(0, 1), "make"] * 2


def test_engines_that_live_together_share_neither_pool_nor_stream(cuda):
    pools = [graphs.GraphPool(CPU) for _ in range(3)]
    first, second = (pool.capture(cuda.launch) for pool in pools[:2])
    assert len(cuda.reserved) == len(cuda.streams) == 2
    del first
    for replay in (second, pools[2].capture(cuda.launch), pools[0].capture(cuda.launch)):
        replay()
    assert len(cuda.streams) == 3


@pytest.mark.parametrize("has_others", [False, True])
def test_a_failed_capture_keeps_nothing_and_the_next_one_works(cuda, has_others):
    def short_of_memory():
        cuda.launch()
        if cuda.capturing:
            raise MemoryError

    pool = graphs.GraphPool(CPU)
    others = [pool.capture(cuda.launch)] if has_others else []
    with pytest.raises(MemoryError) as held:
        pool.capture(short_of_memory)
    assert held.traceback
    assert [memory.users for memory in cuda.reserved] == [1] * has_others
    for replay in (*others, pool.capture(cuda.launch)):
        replay()


def test_a_graph_that_is_dropped_during_a_capture_is_destroyed_after_it(cuda):
    garbage = [graphs.GraphPool(CPU).capture(cuda.launch)]

    def collecting():
        cuda.launch()
        if cuda.capturing:
            garbage.clear()

    replay = graphs.GraphPool(CPU).capture(collecting)
    assert len(cuda.reserved) == 1
    replay()


@pytest.mark.parametrize("action", ["capture", "empty_cache"])
def test_another_thread_waits_for_a_capture_to_end(cuda, action):
    other, futures = graphs.GraphPool(CPU), []
    arguments = [cuda.launch] if action == "capture" else []

    def interrupted():
        cuda.launch()
        if cuda.capturing:
            futures.append(threads.submit(getattr(other, action), *arguments))
            assert not wait(futures, 0.1).done

    with ThreadPoolExecutor(1) as threads:
        graphs.GraphPool(CPU).capture(interrupted)()
    futures.pop().result()


def many_sentences():
    spec, weights, requests, options = build_case(0, sentences=64)
    return spec, weights, requests, options, Engine(spec, weights, precision="fp32").search(requests[:8], options)


@pytest.mark.gpu
def test_a_gpu_gets_its_memory_back_from_each_engine():
    spec, weights, requests, options, _ = many_sentences()
    gpu, reserved = parse_device("cuda"), []
    for _ in range(5):
        engine = Engine(spec, weights, kernels=TritonKernels(gpu, "fp32"))
        for some in (requests, requests[:1]):
            engine.search(some, options)
        pools = {graph.pool() for graph in engine.kernels._graphs._graphs}
        assert len(pools) == 1 < len(engine.kernels._graphs._graphs)
        del engine
        reserved.append(torch.cuda.memory_reserved(gpu))
    assert max(reserved[2:]) <= reserved[1], reserved


@pytest.mark.gpu
def test_graphs_on_a_gpu_outlive_their_neighbours_in_any_order_and_thread():
    spec, weights, requests, options, expected = many_sentences()
    gpu = parse_device("cuda")

    def churn(engine):
        for count in (1, 2, 8):
            assert_same_hypotheses(engine.search(requests[:count], options), expected[:count])
            for others in (1, 3, 8 * count):  # these workspaces are outgrown and dropped, beside the one that stays
                engine.search(requests[:others], SearchOptions(options.beam, lenpen=count))
            assert_same_hypotheses(engine.search(requests[:count], options), expected[:count])

    engines = [Engine(spec, weights, kernels=TritonKernels(gpu, "fp32")) for _ in range(2)]
    churn(engines[0])
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(churn, [*engines, engines[1]]))
