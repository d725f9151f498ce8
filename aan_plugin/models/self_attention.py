"""Fits the mixers into the self-attention slot of fairseq's decoder layer."""

from typing import Any

from fairseq.incremental_decoding_utils import FairseqIncrementalState
from fairseq.modules.quant_noise import quant_noise
from torch import Tensor, nn

from aan_plugin.errors import InputError
from aan_plugin.mixers import AAN_MIXERS, mixer_kind
from aan_plugin.modules.mixer import Mixer, MixerOptions, State

IncrementalState = dict[str, State]


class SelfAttentionSlot(FairseqIncrementalState):
    """Gives a mixer the call signature of ``MultiheadAttention`` and keeps its state in fairseq's incremental state."""

    num_heads: int
    head_dim: int

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        incremental_state: IncrementalState | None = None,
        need_weights: bool = False,
        attn_mask: Tensor | None = None,
    ) -> tuple[Tensor, None]:
        if attn_mask is None and incremental_state is None:
            raise InputError("full_context_alignment needs self-attention: an AAN decoder cannot see later positions")
        output, state = super().forward(query, key_padding_mask, self._get_input_buffer(incremental_state) or None)
        self._set_input_buffer(incremental_state, state)
        return output, None

    def reorder_incremental_state(self, incremental_state: IncrementalState, new_order: Tensor) -> IncrementalState:
        state = self._get_input_buffer(incremental_state)
        self._set_input_buffer(incremental_state, {name: x.index_select(0, new_order) for name, x in state.items()})
        return incremental_state

    def _get_input_buffer(self, incremental_state: IncrementalState | None) -> State:
        # fairseq's lookup reads this layer's unique key even in training, which would compile each layer by itself.
        return {} if incremental_state is None else self.get_incremental_state(incremental_state, "mixer") or {}

    def _set_input_buffer(self, incremental_state: IncrementalState | None, state: State) -> None:
        if incremental_state is not None:
            self.set_incremental_state(incremental_state, "mixer", state)


def _in_slot(name: str) -> Any:
    """The mixer's class with the slot's mixed in: AverageSelfAttention, say. Pickle finds it here by that name."""
    mixer = mixer_kind(name).model_class()
    class_name = f"{mixer.__name__.removesuffix('Attention')}SelfAttention"
    globals()[class_name] = type(class_name, (SelfAttentionSlot, mixer), {"__module__": __name__})
    return globals()[class_name]


_CLASSES = {name: _in_slot(name) for name in AAN_MIXERS}


def mixer_in_slot(name: str, options: MixerOptions) -> Any:
    return _CLASSES[name].from_options(options)


def build_mixer(dim: int, cfg: Any) -> Mixer:
    """Build the mixer that a model's configuration asks for."""
    if cfg.aan_mixer not in _CLASSES:
        raise InputError(f"--aan-mixer must be one of {', '.join(_CLASSES)}, not {cfg.aan_mixer!r}")
    ffn_dim = cfg.decoder.ffn_embed_dim if cfg.aan_ffn else None
    dropout = float(cfg.activation_dropout or cfg.relu_dropout or 0)
    heads = cfg.decoder.attention_heads
    options = MixerOptions(dim, ffn_dim, dropout, gate=cfg.aan_gate, mask=cfg.aan_average == "mask", heads=heads)
    mixer = mixer_in_slot(cfg.aan_mixer, options)
    # A mixer has no heads, but the decoder layer reads these.
    mixer.num_heads, mixer.head_dim = heads, dim // heads
    for layer in mixer.children():
        if isinstance(layer, nn.Linear):
            quant_noise(layer, cfg.quant_noise.pq, cfg.quant_noise.pq_block_size)
    return mixer
