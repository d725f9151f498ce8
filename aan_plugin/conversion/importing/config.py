"""A Hugging Face config.json, read so that all its faults can be reported together."""

import math
from collections.abc import Mapping
from typing import Any

# Far above any released model's, and low enough that a config is checked against the weights quickly.
MOST_LAYERS, MOST_POSITIONS, MOST_WIDTH, MOST_PIECES = 256, 2**15, 2**17, 2**20

# By transformers' names.
_ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh"), "gelu_accurate"),
    **dict.fromkeys(("swish", "silu"), "swish"),
    "relu": "relu",
    "relu2": "relu_squared",
    "tanh": "tanh",
    "linear": "linear",
}


class Config:
    """A bad value is noted in ``problems``, and the default is given in its place.

    Defaults are those of transformers' config classes, since a saved config may leave them out.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self.problems: list[str] = []

    def get(self, key: str, default: Any = None) -> Any:
        return default if self.values.get(key) is None else self.values[key]

    def refuse(self, key: str, reason: str) -> None:
        self.problems.append(f"config.json: {key} is {self.values.get(key)!r}, {reason}")

    def size(self, key: str, default: int, least: int = 1, most: int = MOST_WIDTH) -> int:
        value = self.get(key, default)
        if type(value) is int and least <= value <= most:
            return value
        self.refuse(key, f"not a whole number from {least} to {most:,}")
        return default

    def number(self, key: str, default: float) -> float:
        value = self.get(key, default)
        if type(value) in (int, float) and 0 < value < math.inf:
            return value
        self.refuse(key, "not a positive number")
        return default

    def flag(self, key: str, default: bool) -> bool:
        value = self.get(key, default)
        if isinstance(value, bool):
            return value
        self.refuse(key, "not true or false")
        return default

    def heads(self, key: str, dim: int) -> int:
        heads = self.size(key, 16)
        if dim % heads:
            self.refuse(key, f"which does not divide d_model ({dim})")
            return 1
        return heads

    def activation(self, key: str, name: object) -> str:
        """The engine's name for the function that transformers calls ``name``, which came from ``key``."""
        if str(name) not in _ACTIVATIONS:
            self.refuse(key, f"but the engine's activations are {', '.join(_ACTIVATIONS)}")
        return _ACTIVATIONS.get(str(name), "relu")
