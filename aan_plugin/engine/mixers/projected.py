"""The gated running average between a value and an output matrix."""

import numpy as np

from aan_plugin.engine.activations import Activations
from aan_plugin.engine.buffers import Array
from aan_plugin.engine.mixers import MixerState, StepMixer
from aan_plugin.engine.reading import WeightReader
from aan_plugin.engine.search_state import RowIndex
from aan_plugin.engine.spec import ModelSpec, Shapes, affine_shapes

_PARTS = ("forget", "v_proj", "output_gate")  # in the order of ``Kernels.gated_recur``


class ProjectedStep(StepMixer):
    """Each channel's value is scaled to about the size of a gate's logit, and ``out_proj`` scales it back.

    int8 fits its grid to the joined matrix's columns, so far larger values would decide that grid for the gates too.
    """

    def __init__(self, reader: WeightReader, prefix: str) -> None:
        super().__init__(reader, prefix)
        self.state_dim = reader.spec.decoder.heads_dim
        weights, biases = (
            {name: reader.array(f"{prefix}.{name}.{kind}") for name in (*_PARTS, "out_proj")}
            for kind in ("weight", "bias")
        )
        sizes = _row_sizes(weights["v_proj"], biases["v_proj"])
        weights["v_proj"], biases["v_proj"] = weights["v_proj"] / sizes[:, None], biases["v_proj"] / sizes
        self.parts = reader.kernels.pack(*(np.concatenate([of[name] for name in _PARTS]) for of in (weights, biases)))
        self.out = reader.kernels.pack(weights["out_proj"] * sizes, biases["out_proj"])
        lags = reader.array(f"{prefix}.lag") if reader.spec.lag else np.zeros(self.state_dim, np.float32)
        self.lags = reader.kernels.upload(lags)

    @classmethod
    def shapes(cls, spec: ModelSpec) -> Shapes:
        dim, inner = spec.decoder.dim, spec.decoder.heads_dim
        shapes = affine_shapes("out_proj", dim, inner)
        for name in _PARTS:
            shapes |= affine_shapes(name, inner, dim)
        return shapes | ({"lag": (inner,)} if spec.lag else {})

    def step(self, buffers: Activations, state: MixerState, rows: RowIndex) -> Array:
        parts, context = buffers.project_inner(buffers.y, self.parts), buffers.context(self.state_dim)
        buffers.kernels.gated_recur(context, parts, self.lags, state.past, rows)
        return buffers.project_result(context, self.out)


def _row_sizes(weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Each row's norm, raised to a power of two so that dividing by it rounds nothing. A row of zeros gets 1."""
    _, exponents = np.frexp(np.hypot(np.linalg.norm(weight, axis=1), bias))
    return np.ldexp(np.float32(1), exponents)
