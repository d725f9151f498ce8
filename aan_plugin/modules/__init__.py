"""The mixers' equations, in torch alone; it imports no other package of ours."""

from aan_plugin.modules.average import AverageAttention
from aan_plugin.modules.mixer import Mixer, State
from aan_plugin.modules.recurrent import SSRU, DecayAttention

__all__ = ["SSRU", "AverageAttention", "DecayAttention", "Mixer", "State"]
