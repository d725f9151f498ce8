"""Keeps each system in a process of its own, so that its memory and its threads are its own."""

import ctypes
import gc
import multiprocessing
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import torch

from aan_plugin.workflow.bench.contract import BenchBatch, LoadedSystem, Setup


class Timing(NamedTuple):
    seconds: float
    outputs: list[Any]
    peak_bytes: int | None
    state_bytes: int | None
    products: tuple[float, float] | None = None


class SystemFailure(Exception):
    """A system could not load or run."""


class SystemProcess:
    def __init__(self, load: Callable[[Setup], LoadedSystem], setup: Setup) -> None:
        """The process imports the module of ``load`` before it counts memory. Call ``wait`` before ``run``."""
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, load, setup), daemon=True)
        self._process.start()
        theirs.close()
        self.description = ""

    def wait(self) -> None:
        self.description = self._answer()

    def run(self, batches: list[BenchBatch], beam: int) -> Timing:
        with suppress(OSError):  # a process that has died is reported below
            self._pipe.send((batches, beam))
        return self._answer()

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _answer(self) -> Any:
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            raise SystemFailure("its process died") from None
        if isinstance(answer, SystemFailure):
            raise answer
        return answer


def load_system(load: Callable[[Setup], LoadedSystem], setup: Setup) -> LoadedSystem:
    torch.set_num_threads(setup.threads)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape, which would slow the peers
    return load(setup)


def _serve(pipe: Connection, load: Callable[[Setup], LoadedSystem], setup: Setup) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        for module in setup.preload:
            import_module(module)
        memory = _GpuMemory(setup.device) if setup.device != "cpu" else _HostMemory()
        system = load_system(load, setup)
        memory.finish()
        pipe.send(system.description)
    except Exception as error:
        pipe.send(SystemFailure(f"{type(error).__name__}: {error}"))
        return
    with suppress(EOFError):
        while True:
            batches, beam = pipe.recv()
            try:
                memory.start()
                start = time.perf_counter()
                outputs = system.decode(batches, beam)  # lists on the host, so the device has finished
                seconds = time.perf_counter() - start
                state = system.state_bytes(beam, max(map(len, outputs))) if system.state_bytes else None
                pipe.send(
                    Timing(seconds, outputs, memory.finish(), state, system.products() if system.products else None)
                )
            except Exception as error:
                pipe.send(SystemFailure(f"{type(error).__name__}: {error}"))


class _HostMemory:
    """The peak resident size during a run, less the size before the model was loaded. Linux only."""

    def __init__(self) -> None:
        self.empty = self._read("VmRSS")

    def start(self) -> None:
        gc.collect()
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak

    def finish(self) -> int | None:
        return self._read("VmHWM") - self.empty if self.empty else None

    @staticmethod
    def _read(field: str) -> int:
        status = Path("/proc/self/status")
        found = re.search(rf"{field}:\s*(\d+) kB", status.read_text()) if status.exists() else None
        return 1024 * int(found[1]) if found else 0


class _GpuMemory:
    """How much the device's free memory has shrunk during this system's turns. Allocators keep their peak."""

    def __init__(self, device: str) -> None:
        self.device, self.taken = device, 0
        self.start()

    def start(self) -> None:
        self.free = torch.cuda.mem_get_info(self.device)[0]

    def finish(self) -> int:
        self.taken += self.free - torch.cuda.mem_get_info(self.device)[0]
        return self.taken
