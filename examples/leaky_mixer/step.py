import numpy as np

from aan_plugin.engine.mixers import StepMixer
from aan_plugin.mixers import register_step


@register_step("leaky")
class LeakyStep(StepMixer):
    @classmethod
    def shapes(cls, spec):
        dim = spec.decoder.dim
        return {"rate": (dim,), "out.weight": (dim, dim), "out.bias": (dim,)}

    def __init__(self, reader, prefix):
        super().__init__(reader, prefix)
        rate = 1 / (1 + np.exp(-reader.array(f"{prefix}.rate")))
        self.rates = reader.kernels.upload(np.tile(rate, (reader.spec.decoder.max_positions, 1)))
        self.out = reader.linear(prefix, "out")

    def step(self, buffers, state, rows):
        cell = buffers.inner(self.dim)
        buffers.kernels.recur(cell, buffers.y, None, self.rates, state.past, rows)
        return buffers.project_result(cell, self.out)
