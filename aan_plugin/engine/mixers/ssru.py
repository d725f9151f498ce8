"""The simpler simple recurrent unit."""

from aan_plugin.engine.activations import Activations
from aan_plugin.engine.buffers import Array
from aan_plugin.engine.mixers import MixerState, StepMixer
from aan_plugin.engine.reading import WeightReader
from aan_plugin.engine.search_state import RowIndex
from aan_plugin.engine.spec import ModelSpec, Shapes, affine_shapes


class SSRUStep(StepMixer):
    def __init__(self, reader: WeightReader, prefix: str) -> None:
        super().__init__(reader, prefix)
        self.forget_and_value = reader.linear(prefix, "forget", "value")

    @classmethod
    def shapes(cls, spec: ModelSpec) -> Shapes:
        dim = spec.decoder.dim
        return affine_shapes("forget", dim, dim) | {"value.weight": (dim, dim)}

    def step(self, buffers: Activations, state: MixerState, rows: RowIndex) -> Array:
        both, out = buffers.project_inner(buffers.y, self.forget_and_value), buffers.result(self.dim)
        forget, value = both[:, : self.dim], both[:, self.dim :]
        buffers.kernels.recur(out, value, forget, None, state.past, rows)
        return out
