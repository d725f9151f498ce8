"""Fetches a model's weights by fairseq's names, checks them, and hands them to the kernels."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from aan_plugin.engine.buffers import Array
from aan_plugin.engine.kernels.contract import Kernels, Norm, PackedMatrix
from aan_plugin.engine.rounding import Grid, Rounding
from aan_plugin.engine.spec import ModelSpec, StackSpec
from aan_plugin.errors import InputError


class WeightReader:
    """``tensors`` holds numpy arrays or torch tensors. Each is fetched once, so the mapping may make them on demand.

    ``matrices`` has all that it has packed, under the names that a `Rounding` knows them by.
    """

    def __init__(self, spec: ModelSpec, tensors: Mapping[str, Any], kernels: Kernels, rounding: Rounding) -> None:
        self.spec, self.kernels, self._rounding = spec, kernels, rounding
        self.matrices: dict[str, PackedMatrix] = {}
        self._tensors, self._shapes = tensors, spec.shapes()
        self._whole = spec
        self.self_heads: Sequence[int] = ()  # in a mixer's reader, the numbers of its heads

    def for_mixer(self, layer: int) -> "WeightReader":
        """A reader whose ``spec`` has the heads that pruning left to that decoder layer."""
        reader = copy.copy(self)
        reader.spec, reader.self_heads = self.spec.for_mixer(layer), self.spec.decoder.widths_of(layer).self_heads
        return reader

    def has(self, name: str) -> bool:
        """Whether a model of this spec has that weight."""
        return name in self._shapes

    def fetch(self, name: str) -> Any:
        """The mapping's own object, which tied weights share."""
        if name not in self._tensors:
            raise InputError(f"the weight {name} is missing")
        return self._tensors[name]

    def array(self, name: str, fetched: Any = None) -> np.ndarray:
        """In fp32, on the CPU."""
        value = self.fetch(name) if fetched is None else fetched
        if not isinstance(value, np.ndarray):
            value = value.detach().float().cpu().numpy()
        value = np.ascontiguousarray(value, np.float32)
        if value.shape != self._shapes[name]:
            raise InputError(f"the weight {name} has the shape {value.shape}, not {self._shapes[name]}")
        with np.errstate(all="ignore"):
            if not np.isfinite(value.sum()):
                raise InputError(f"the weight {name} holds NaN or infinity; the training run has diverged")
        return value

    def buffer(self, name: str) -> Array:
        return self.kernels.upload(self.array(name))

    def norm(self, name: str) -> Norm | None:
        """None if the model has no such norm."""
        if not self.has(f"{name}.weight"):
            return None
        weight, bias = self.buffer(f"{name}.weight"), self.buffer(f"{name}.bias")
        return Norm(weight, bias, self.spec.norm_epsilon, centred=not self.spec.rms_norm)

    def relative_bias(self, side: str, heads: Sequence[int]) -> Array | None:
        """Heads x distances, for the self-attention of the encoder or the decoder. None if it has none."""
        name = f"{side}.relative_bias"
        if not self.has(name):
            return None
        return self.kernels.upload(self.array(name).reshape(getattr(self._whole, side).heads, -1)[list(heads)])

    def linear(self, prefix: str, *names: str) -> PackedMatrix:
        """Pack one or more layers that share an input as one matrix."""
        return self._pack(prefix, {name: self._layer(f"{prefix}.{name}") for name in names})

    def linear_after_relu(self, name: str) -> PackedMatrix:
        return self.kernels.pack_after_relu(*self._layer(name))

    def queries(self, prefix: str, stack: StackSpec, *others: str) -> PackedMatrix:
        """Pack the query layer, with attention's scale folded into it, and any others that share its input."""
        weight, bias = self._layer(f"{prefix}.q_proj")
        scale = np.float32(stack.head_size**-0.5)
        layers = {name: self._layer(f"{prefix}.{name}") for name in others}
        return self._pack(prefix, {"q_proj": (weight * scale, bias * scale), **layers})

    def grid(self, prefix: str, width: int) -> Grid | None:
        """For the keys and values of that attention sublayer."""
        return self._rounding.grid(prefix, width)

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        weight = self.array(f"{name}.weight")
        return weight, self.array(f"{name}.bias") if self.has(f"{name}.bias") else np.zeros(len(weight), np.float32)

    def _pack(self, prefix: str, layers: dict[str, tuple[np.ndarray, np.ndarray]]) -> PackedMatrix:
        weights, biases = zip(*layers.values(), strict=True)
        weight = np.concatenate(weights) if len(layers) > 1 else weights[0]
        name, matrix = f"{prefix}.{'+'.join(layers)}", self.kernels.pack(weight, np.concatenate(biases))
        if int4 := self._rounding.layer(name, *weight.shape):
            matrix = self.kernels.with_int4(matrix, int4)
        self.matrices[name] = matrix
        return matrix
