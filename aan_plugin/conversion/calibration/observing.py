"""Native int8 kernels that note what each product reads and writes, and that try parts of a rounding one by one."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from aan_plugin.conversion.calibration.int4 import InputMoments
from aan_plugin.engine.kernels.native import NativeKernels
from aan_plugin.engine.kernels.native.loader import Core
from aan_plugin.engine.kernels.native.structures import Packed
from aan_plugin.engine.rounding import Grid
from aan_plugin.engine.search_state import RowIndex, SearchState

_QUERIES = 1  # the column of the segments that counts rows


@dataclass
class Observed:
    """A layer, and what is known of its inputs and of each output's range."""

    weight: np.ndarray
    bias: np.ndarray
    inputs: InputMoments
    lowest: np.ndarray
    highest: np.ndarray


class ObservingKernels(NativeKernels):
    """Nothing is recorded, so Python sees every product. They hold all the layers in fp32 until ``watch`` is called."""

    def __init__(self, threads: int, core: Core) -> None:
        super().__init__("int8", threads, core)
        self.divisible_threads = 1
        self._layers: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._watched: dict[int, Observed] = {}
        self._rows = 0

    def watch(self, matrices: Mapping[str, Any]) -> dict[str, Observed]:
        """The results grow with each later pass."""
        for matrix in matrices.values():
            extreme = np.full(matrix.outputs, np.inf, np.float32)
            layer = self._layers[id(matrix)]
            self._watched[id(matrix)] = Observed(*layer, InputMoments(matrix.inputs), extreme, -extreme)
        self._layers.clear()
        return {name: self._watched[id(matrix)] for name, matrix in matrices.items()}

    def pack(self, weight: np.ndarray, bias: np.ndarray | None) -> Packed:
        matrix = super().pack(weight, bias)
        if bias is not None:  # the output layer may have none, and is never watched
            self._layers[id(matrix)] = weight, bias
        return matrix

    def record(self, work: Callable[[], None], most_repeats: int = 1) -> Callable[[], None]:
        return work

    def use_rows_of(self, segments: np.ndarray) -> None:
        self._rows = int(segments[:, _QUERIES].sum())

    def locate(self, rows: RowIndex, segments: np.ndarray, search: SearchState) -> None:
        super().locate(rows, segments, search)
        self.use_rows_of(segments)

    def linear(self, out: np.ndarray, x: np.ndarray, matrix: Packed, activation: str) -> None:
        out, x = out[: self._rows], x[: self._rows]
        super().linear(out, x, matrix, activation)
        if observed := self._watched.get(id(matrix)):
            observed.inputs.add(x)
            np.minimum(observed.lowest, out.min(0), out=observed.lowest)
            np.maximum(observed.highest, out.max(0), out=observed.highest)


class TrialKernels(NativeKernels):
    """In a new workspace, only the matrices and grids that were last chosen are rounded."""

    def __init__(self, threads: int, core: Core) -> None:
        super().__init__("int8", threads, core)
        self._chosen: set[int] = set()

    def choose(self, parts: Collection[object]) -> None:
        self._chosen = set(map(id, parts))

    def as_int4(self, matrix: Packed) -> Packed:
        return super().as_int4(matrix) if id(matrix) in self._chosen else matrix

    def keys_and_values(self, rows: int, width: int, grid: Grid | None) -> np.ndarray:
        return super().keys_and_values(rows, width, grid if id(grid) in self._chosen else None)
