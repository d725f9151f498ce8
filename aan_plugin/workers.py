"""How many cores to use, and worker processes whose results come back in order, with few jobs in flight."""

import atexit
import gc
import logging
import math
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aan_plugin.cgroups import cpu_quota

logger = logging.getLogger(__name__)

WAIT: Any = object()
"""Not a job: it asks for every result so far, because the next job may be long in coming."""

_CPUS = Path("/sys/devices/system/cpu")

_state: dict[str, Any] = {}


def available_cores() -> int:
    """The cores that this process may run on, lowered to its container's CPU quota, which is rounded up."""
    return math.ceil(min(_visible_cores(), cpu_quota()))


def default_workers() -> int:
    """One for each available core, or fewer if OMP_NUM_THREADS asks for fewer."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # a list has one for each nested level
    if asked.isdecimal() and int(asked):
        return min(available_cores(), int(asked))
    return available_cores()


def threads_per_worker(workers: int) -> int:
    """An equal share of the cores, but no more than a single process would take."""
    return max(1, min(available_cores() // workers, default_threads()))


def default_threads() -> int:
    """One for each available physical core, or fewer if OpenMP, or a torch that is loaded, was asked for fewer."""
    limits = [default_workers(), _physical_cores()]
    if torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        limits.append(torch_threads())
    return min(limits)


def hold_libraries_to_quota() -> None:
    """torch and BLAS count the machine's cores, whatever the quota. Call this before they load."""
    if (cores := available_cores()) < _visible_cores():
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _physical_cores() -> int:
    """Hyperthreads share one core's multipliers, so a second thread on it would only spin."""
    try:
        cpus = os.sched_getaffinity(0)
        return len({(_CPUS / f"cpu{cpu}/topology/thread_siblings_list").read_text() for cpu in cpus})
    except (AttributeError, OSError):
        return _visible_cores()


def usable_workers(asked: int) -> int:
    """More processes than cores would add nothing but memory."""
    cores = available_cores()
    if asked > cores:
        logger.warning("--workers is lowered to %d, the number of cores", cores)
    return min(asked, cores)


@contextmanager
def starting_up() -> Iterator[None]:
    """For a process of our own: imports and loading make a great many objects and no garbage, so collect none."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.freeze()
            gc.enable()
            if "triton" in sys.modules:  # or, at exit, its bindings would list what is frozen as leaks
                atexit.register(gc.unfreeze)


def ordered_map(makers: Sequence[Callable[[], Callable[[Any], Any]]], jobs: Iterable[Any]) -> Iterator[Any]:
    """Each maker builds, in a process of its own, the function that does a job. A single one works in this process."""
    if len(makers) == 1:
        work = makers[0]()
        yield from (work(job) for job in jobs if job is not WAIT)
        return
    # Imported here, since a job of one process should start quickly.
    import multiprocessing
    from concurrent.futures import Future
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")
    numbers, others = context.Value("i", 0), set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(len(makers), context, _start, (makers, numbers))
    pending: deque[Future[Any]] = deque()
    try:
        for job in jobs:
            if job is not WAIT:
                pending.append(pool.submit(_work, job))
            while pending and (job is WAIT or len(pending) > 2 * len(makers) or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise OSError("a worker process died, perhaps for want of memory; try fewer --workers") from None
    except BaseException:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start(makers: Sequence[Callable[[], Any]], numbers: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C does
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with numbers.get_lock():
        _state["maker"] = makers[numbers.value]
        numbers.value += 1


def _work(job: Any) -> Any:
    if "work" not in _state:  # made here, so that an error in making it reaches the parent
        _state["work"] = _state["maker"]()
    return _state["work"](job)


def _exit_with_parent() -> None:
    import multiprocessing

    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
