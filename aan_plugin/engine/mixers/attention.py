"""The stock Transformer's self-attention, whose state is a key and a value for every position."""

from aan_plugin.engine.activations import Activations
from aan_plugin.engine.buffers import Array, BufferKind
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.mixers import MixerState, StepMixer
from aan_plugin.engine.reading import WeightReader
from aan_plugin.engine.search_state import RowIndex, SearchState
from aan_plugin.engine.spec import ModelSpec, Shapes, attention_shapes


class AttentionStep(StepMixer):
    looks_back = True

    def __init__(self, reader: WeightReader, prefix: str) -> None:
        super().__init__(reader, prefix)
        self.qkv = reader.queries(prefix, reader.spec.decoder, "k_proj", "v_proj")
        self.out, self.bias = reader.linear(prefix, "out_proj"), reader.relative_bias("decoder", reader.self_heads)
        self.heads = reader.spec.decoder.heads
        self.cell_width = 2 * reader.spec.decoder.heads_dim  # a key and a value
        self.grid = reader.grid(prefix, self.cell_width)

    @classmethod
    def shapes(cls, spec: ModelSpec) -> Shapes:
        return attention_shapes(spec.decoder, spec.decoder.dim)

    def new_state(self, kernels: Kernels, search: SearchState) -> MixerState:
        grid = self.grid if search.options.rounded else None
        return MixerState(kernels.keys_and_values(search.cells, self.cell_width, grid), search.lineage)

    def state_bytes(self, kernels: Kernels, length: int) -> int:
        return length * kernels.zeros(BufferKind.KEYS_AND_VALUES, self.cell_width).nbytes

    def step(self, buffers: Activations, state: MixerState, rows: RowIndex) -> Array:
        qkv, context = buffers.project_inner(buffers.y, self.qkv), buffers.context(self.cell_width // 2)
        buffers.kernels.attend_cache(context, qkv, state.past, state.table, rows, self.heads, self.bias)
        return buffers.project_result(context, self.out)
