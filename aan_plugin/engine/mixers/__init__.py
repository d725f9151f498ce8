"""Each mixer's decoding step. aan_plugin/mixers.py registers them, and aan_plugin/modules has their equations."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from aan_plugin.engine.activations import Activations
from aan_plugin.engine.buffers import Array, BufferKind
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.reading import WeightReader
from aan_plugin.engine.search_state import RowIndex, SearchState
from aan_plugin.engine.spec import ModelSpec, Shapes


class MixerState(NamedTuple):
    """One layer's buffers in one workspace: what it remembers, and a table that it looks things up in."""

    past: Array
    table: Array | None = None


class StepMixer(ABC):
    """One layer's packed weights. The defaults are for a state of one fp32 vector for each hypothesis.

    Attributes:
        looks_back: whether it needs ``SearchState.lineage``.
        gated: whether ``step`` returns the logits of gates for ``Activations.pair``, and not the output itself.
        state_dim: the width of that vector.
    """

    looks_back = False
    gated = False

    def __init__(self, reader: WeightReader, prefix: str) -> None:
        self.dim = self.state_dim = reader.spec.decoder.dim

    @classmethod
    @abstractmethod
    def shapes(cls, spec: ModelSpec) -> Shapes:
        """Its weights, by their names under a layer's ``self_attn``."""

    @abstractmethod
    def step(self, buffers: Activations, state: MixerState, rows: RowIndex) -> Array:
        """Mix each row of ``buffers.y`` with its past, by kernel calls alone."""

    def new_state(self, kernels: Kernels, search: SearchState) -> MixerState:
        return MixerState(kernels.zeros(BufferKind.FP32, search.state_rows, self.state_dim))

    def state_bytes(self, kernels: Kernels, length: int) -> int:
        """For one hypothesis of ``length`` tokens."""
        return 2 * self.state_dim * 4  # it is double-buffered
