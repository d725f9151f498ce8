"""For benchmarks: how much of the processor's int8 peak the native kernels have used. See peak.h."""

import time

import numpy as np

from aan_plugin.engine.kernels.native.layout import Program
from aan_plugin.engine.kernels.native.loader import Core, Machine

_REPEATS, _TRIALS = 200_000, 5  # a trial takes about 10 ms


class ProductMeter:
    """It counts the multiply-adds of the dense int8 products of all engines in this process."""

    def __init__(self, core: Core, instruction_set: str, threads: int) -> None:
        self._machine = Machine(core, instruction_set, threads)
        self._counted = self._total()

    def read(self) -> tuple[float, float]:
        """Those since the last reading, and how many the threads can do in a second when they do nothing else."""
        done = self._total() - self._counted
        peak = max(self._trial() for _ in range(_TRIALS))
        self._counted = self._total()
        return done, peak

    def _trial(self) -> float:
        before, start = self._total(), time.perf_counter()
        self._call("peak_products", repeats=_REPEATS)
        seconds = time.perf_counter() - start
        return (self._total() - before) / seconds

    def _total(self) -> float:
        count = np.zeros(1)
        self._call("count_products", count=count)
        return float(count[0])

    def _call(self, kernel: str, **arguments: object) -> None:
        program = Program()
        self._machine.encode(kernel, arguments, program)
        self._machine.run(program)
