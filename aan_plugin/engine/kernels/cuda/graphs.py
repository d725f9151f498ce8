"""CUDA graphs that share one pool of memory, and give it back when the last of them is dropped.

The design follows from these rules of torch's:

- Graphs in one pool overwrite each other's temporaries. They may be replayed in any order only if none leaves a result
  in the pool and no two run at once. Our passes write to buffers that were made beforehand, and an engine runs one at a
  time. Two engines may run at once, so each has its own pool.
- A pool dies with its last graph, and to capture into it then is an error. Its memory stays reserved until the cache
  is emptied.
- Memory is reused only on the stream that first asked for it, so all of a pool's captures share a stream.
- cuBLAS gets scratch memory for each stream, and recent versions of torch free it when any graph of that stream is
  destroyed, though others still use its address. That is harmless only if it lies in their pool. So nothing but
  captures runs on a pool's stream, and a stream serves one pool at a time.
- A capture fails if another begins, if memory goes back to the driver, or if its thread destroys a graph, as the
  garbage collector may at any moment. So all of those take one lock.
"""

import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_lock = threading.Lock()
_dropped: deque[tuple["GraphPool", torch.cuda.CUDAGraph]] = deque()  # they wait for the lock
# Streams are used again, because older versions of torch keep cuBLAS's scratch memory for each one for good.
_spare_streams: defaultdict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


class GraphPool:
    """One engine's graphs. It has a stream, and memory, only while it has any."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._stream: torch.cuda.Stream | None = None

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Do ``work`` once, and return what replays it. The graph is destroyed when that is dropped."""
        work()  # compiling kernels and starting cuBLAS cannot happen during a capture
        with _exclusively():
            if self._stream is None:
                spare = _spare_streams[self._device]
                self._stream = spare.pop() if spare else torch.cuda.Stream(self._device)
            pool = self._graphs[0].pool() if self._graphs else None
            graph = torch.cuda.CUDAGraph()
            self._graphs.append(graph)

            def replay() -> None:
                graph.replay()

            drop = weakref.finalize(replay, _drop, self, graph)
            drop.atexit = False
            try:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    graph.capture_begin(pool=pool, capture_error_mode="thread_local")
                    try:
                        work()
                    finally:
                        graph.capture_end()
                torch.cuda.current_stream().wait_stream(self._stream)
            except BaseException:
                drop()  # now, since the traceback keeps `replay`
                raise
        return replay

    def empty_cache(self) -> None:
        """Give the driver all that torch has cached, such as the buffers of dropped workspaces."""
        with _exclusively():
            self._empty_cache()

    def _empty_cache(self) -> None:
        with torch.cuda.device(self._device):  # or torch would start a context on the first GPU
            torch.cuda.empty_cache()

    def _destroy(self, graph: torch.cuda.CUDAGraph) -> None:
        self._graphs.remove(graph)
        graph.reset()
        if not self._graphs and self._stream is not None:
            _spare_streams[self._device].append(self._stream)
            self._stream = None
            self._empty_cache()


@contextmanager
def _exclusively() -> Iterator[None]:
    try:
        with _lock:
            _destroy_dropped()
            yield
    finally:
        _tidy()


def _drop(pool: GraphPool, graph: torch.cuda.CUDAGraph) -> None:
    _dropped.append((pool, graph))
    _tidy()


def _tidy() -> None:
    """It never waits, since this very thread may hold the lock. Whoever does comes here after letting go."""
    while _dropped and _lock.acquire(blocking=False):
        try:
            _destroy_dropped()
        finally:
            _lock.release()


def _destroy_dropped() -> None:
    while _dropped:
        pool, graph = _dropped.popleft()
        pool._destroy(graph)
