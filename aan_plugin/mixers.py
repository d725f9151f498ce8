"""The registry of mixers: what may fill the self-attention slot of a decoder layer.

Classes are named here and imported on demand, because a model needs fairseq and the engine must do without it.
"""

import pkgutil
from typing import Any, NamedTuple

from aan_plugin.errors import InputError

STOCK = "attention"  # the Transformer's own, which the engine runs and fairseq builds


class MixerKind(NamedTuple):
    """
    Attributes:
        in_model: the name of its ``Mixer`` in aan_plugin.modules.
        in_engine: the name of its ``StepMixer`` in aan_plugin.engine.mixers.
        options: the model options that apply to it.
        needs_positions: whether it is blind to the order of its inputs.
    """

    in_model: str | None
    in_engine: str
    options: tuple[str, ...] = ()
    needs_positions: bool = False

    def model_class(self) -> Any:
        return pkgutil.resolve_name(f"aan_plugin.modules.{self.in_model}")

    def engine_class(self) -> Any:
        return pkgutil.resolve_name(f"aan_plugin.engine.mixers.{self.in_engine}")


MIXERS = {
    "average": MixerKind("average:AverageAttention", "average:Average", ("aan_ffn", "aan_gate", "aan_average"), True),
    "decay": MixerKind("recurrent:DecayAttention", "average:Decay", ("aan_ffn", "aan_gate")),
    "ssru": MixerKind("recurrent:SSRU", "ssru:SSRU"),
    "projected": MixerKind("projected:ProjectedAverage", "projected:Projected"),
    STOCK: MixerKind(None, "attention:CachedAttention"),
}
AAN_MIXERS = tuple(name for name in MIXERS if name != STOCK)


def mixer_kind(name: str) -> MixerKind:
    if name not in MIXERS:
        raise InputError(f"unknown mixer {name!r}; this release has {', '.join(MIXERS)}")
    return MIXERS[name]
