"""Fits the mixers into the self-attention slot of fairseq's decoder layer."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from fairseq.incremental_decoding_utils import FairseqIncrementalState
from fairseq.modules.quant_noise import quant_noise
from torch import Tensor, nn

from aan_plugin.errors import InputError
from aan_plugin.mixers import mixer_kind
from aan_plugin.modules.mixer import Mixer, MixerOptions, State

# fairseq's types, to which TorchScript holds us. The values that we store are never None.
SavedState = dict[str, Tensor | None]
IncrementalState = dict[str, SavedState]

_SUFFIX = "SelfAttention"


class SelfAttentionSlot(FairseqIncrementalState):
    """Gives a mixer the call signature of ``MultiheadAttention`` and keeps its state in fairseq's incremental state.

    It goes before the mixer in a class's bases, so the weights keep their names under ``self_attn``.
    """

    num_heads: int
    head_dim: int

    def __init_subclass__(cls, **options: Any) -> None:
        """TorchScript has no ``super()``, so it gets the mixer's ``forward`` under another name."""
        super().__init_subclass__(**options)
        if forward := getattr(super(), "forward", None):
            cls._mixer_forward = _renamed(forward, "_mixer_forward")

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        incremental_state: IncrementalState | None = None,
        need_weights: bool = False,
        attn_mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        if attn_mask is None and incremental_state is None:
            raise InputError("full_context_alignment needs self-attention: an AAN decoder cannot see later positions")
        before = self._load(incremental_state)
        if torch.jit.is_scripting():
            output, after = self._mixer_forward(query, key_padding_mask, before)
        else:
            output, after = super().forward(query, key_padding_mask, before)
        self._save(incremental_state, after)
        return output, None

    @torch.jit.export
    def reorder_incremental_state(self, incremental_state: IncrementalState, new_order: Tensor) -> IncrementalState:
        state = self._load(incremental_state)
        if state is not None:
            self._save(incremental_state, {name: x.index_select(0, new_order) for name, x in state.items()})
        return incremental_state

    def _load(self, incremental_state: IncrementalState | None) -> State | None:
        state: State = {}
        for name, x in self._get_input_buffer(incremental_state).items():
            assert x is not None
            state[name] = x
        return state if state else None

    def _save(self, incremental_state: IncrementalState | None, state: State) -> None:
        saved: SavedState = {}
        for name, x in state.items():
            saved[name] = x
        self._set_input_buffer(incremental_state, saved)

    def _get_input_buffer(self, incremental_state: IncrementalState | None) -> SavedState:
        # fairseq's lookup reads this layer's unique key even in training, which would compile each layer by itself.
        if incremental_state is not None:
            saved = self.get_incremental_state(incremental_state, "mixer")
            if saved is not None:
                return saved
        nothing: SavedState = {}
        return nothing

    def _set_input_buffer(self, incremental_state: IncrementalState | None, saved: SavedState) -> None:
        if incremental_state is not None:
            self.set_incremental_state(incremental_state, "mixer", saved)


def _renamed(function: Any, name: str) -> Callable[..., Any]:
    twin = FunctionType(function.__code__, function.__globals__, name, function.__defaults__, function.__closure__)
    twin.__annotations__ = function.__annotations__
    return twin


def slot_class(name: str) -> Any:
    """The registered mixer's class with the slot's mixed in: AverageSelfAttention, say."""
    return _in_slot(name, mixer_kind(name).model_class())


@functools.cache
def _in_slot(name: str, mixer: type) -> type:
    return type(name.capitalize() + _SUFFIX, (SelfAttentionSlot, mixer), {"__module__": __name__, "mixer": name})


def __getattr__(name: str) -> Any:
    """Pickle looks here for the classes that ``slot_class`` makes."""
    if not name.endswith(_SUFFIX):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return slot_class(name.removesuffix(_SUFFIX).lower())


def mixer_in_slot(name: str, options: MixerOptions) -> Any:
    return slot_class(name).from_options(options)


def build_mixer(dim: int, cfg: Any) -> Mixer:
    """Build the mixer that a model's configuration asks for."""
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
