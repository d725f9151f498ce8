"""The paper's gated running mean, and the mean that forgets at a learned rate."""

import numpy as np

from aan_plugin.engine.activations import Activations
from aan_plugin.engine.buffers import Array
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.mixers import MixerState, StepMixer
from aan_plugin.engine.reading import WeightReader
from aan_plugin.engine.search_state import RowIndex, SearchState
from aan_plugin.engine.spec import ModelSpec, Shapes, affine_shapes


class AverageStep(StepMixer):
    def __init__(self, reader: WeightReader, prefix: str) -> None:
        super().__init__(reader, prefix)
        self.ffn = [reader.linear(prefix, name) for name in ("fc1", "fc2")] if reader.spec.mixer_ffn_dim else None
        self.gate = reader.linear(prefix, "gate") if reader.spec.gate else None
        self.gated = reader.spec.gate

    @classmethod
    def shapes(cls, spec: ModelSpec) -> Shapes:
        dim, inner = spec.decoder.dim, spec.mixer_ffn_dim
        ffn = affine_shapes("fc1", inner, dim) | affine_shapes("fc2", dim, inner) if inner else {}
        return ffn | (affine_shapes("gate", 2 * dim, 2 * dim) if spec.gate else {})

    def new_state(self, kernels: Kernels, search: SearchState) -> MixerState:
        """The table is the newest input's share of the mean at each position."""
        rates = np.empty((search.shape.positions, self.dim), np.float32)
        rates[:] = 1 / self._weights_by_age(search.shape.positions).cumsum(0)
        return super().new_state(kernels, search)._replace(table=kernels.upload(rates))

    def step(self, buffers: Activations, state: MixerState, rows: RowIndex) -> Array:
        mean = buffers.pair[:, self.dim :]
        buffers.kernels.recur(mean, buffers.y, None, state.table, state.past, rows)
        if self.ffn is not None:
            fc1, fc2 = self.ffn
            buffers.kernels.linear(mean, buffers.project_inner(mean, fc1, "relu"), fc2, "linear")
        return mean if self.gate is None else buffers.project_result(buffers.pair, self.gate)

    def _weights_by_age(self, positions: int) -> np.ndarray:
        return np.ones((positions, 1))


class DecayStep(AverageStep):
    def __init__(self, reader: WeightReader, prefix: str) -> None:
        super().__init__(reader, prefix)
        logits = reader.array(f"{prefix}.decay").astype(np.float64)
        self.keep = np.exp(-np.logaddexp(0, -logits))  # a sigmoid that cannot overflow

    @classmethod
    def shapes(cls, spec: ModelSpec) -> Shapes:
        return {"decay": (spec.decoder.dim,), **super().shapes(spec)}

    def _weights_by_age(self, positions: int) -> np.ndarray:
        return self.keep ** np.arange(positions)[:, None]
