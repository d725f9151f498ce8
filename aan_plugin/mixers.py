"""The registry of mixers: what may fill the self-attention slot of a decoder layer. docs/mixers.md is the guide.

Our own classes are named here and imported on demand, because a model needs torch and the engine must do without it.
"""

import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from aan_plugin.errors import InputError

STOCK = "attention"  # the Transformer's own, which the engine runs and fairseq builds
USER_DIR = "AAN_USER_DIR"  # the variable that does for the `aan` command what --user-dir does for fairseq's

Class = TypeVar("Class", bound=type)


class MixerKind(NamedTuple):
    """
    Attributes:
        name: what ``--aan-mixer`` and model folders call it.
        in_model: its ``Mixer``, or the name of one in aan_plugin.modules.
        in_engine: its ``StepMixer``, or the name of one in aan_plugin.engine.mixers.
        options: the model options that apply to it.
        needs_positions: whether it is blind to the order of its inputs.
    """

    name: str
    in_model: type | str | None = None
    in_engine: type | str | None = None
    options: tuple[str, ...] = ()
    needs_positions: bool = False

    def model_class(self) -> Any:
        if self.in_model is None:
            raise InputError(f"the mixer {self.name} has only an engine step; give its layer to register_mixer")
        return _resolve("aan_plugin.modules", self.in_model)

    def engine_class(self) -> Any:
        if self.in_engine is None:
            raise InputError(f"the mixer {self.name} has no engine step; give one to register_step")
        return _resolve("aan_plugin.engine.mixers", self.in_engine)


_FFN_AND_GATE = ("aan_ffn", "aan_gate")
_OURS = (
    MixerKind("average", "average:AverageAttention", "average:AverageStep", (*_FFN_AND_GATE, "aan_average"), True),
    MixerKind("decay", "recurrent:DecayAttention", "average:DecayStep", _FFN_AND_GATE),
    MixerKind("ssru", "recurrent:SSRU", "ssru:SSRUStep"),
    MixerKind("projected", "projected:ProjectedAverage", "projected:ProjectedStep"),
    MixerKind(STOCK, None, "attention:AttentionStep"),
)
MIXERS = {kind.name: kind for kind in _OURS}
BUILT_IN = tuple(MIXERS)
AAN_MIXERS = tuple(name for name in BUILT_IN if name != STOCK)


def register_mixer(name: str) -> Callable[[Class], Class]:
    """Decorate a ``Mixer``, so that ``--aan-mixer NAME`` builds it.

    A subclass of one of ours takes its parent's flags, but never its engine step.
    """
    _check_name(name)

    def register(layer: Class) -> Class:
        from aan_plugin.modules.mixer import Mixer

        if not (isinstance(layer, type) and issubclass(layer, Mixer)):
            raise InputError(f"register_mixer({name!r}) needs a subclass of aan_plugin.modules.Mixer, not {layer!r}")
        kind = MIXERS.get(name, MixerKind(name))
        if kind.in_model is not None:
            raise InputError(f"the mixer {name} is already registered")
        parent = MIXERS.get(getattr(layer, "mixer", name), kind)
        MIXERS[name] = kind._replace(in_model=layer, options=parent.options, needs_positions=parent.needs_positions)
        return layer

    return register


def register_step(name: str) -> Callable[[Class], Class]:
    """Decorate a ``StepMixer``, so that the engine decodes the mixer of that name with it. This needs no torch."""
    _check_name(name)

    def register(step: Class) -> Class:
        kind = MIXERS.get(name, MixerKind(name))
        if kind.in_engine is not None:
            raise InputError(f"the mixer {name} already has an engine step")
        MIXERS[name] = kind._replace(in_engine=step)
        return step

    return register


def mixer_names() -> list[str]:
    """The values of ``--aan-mixer``: ours, and the user's."""
    _import_user_dir()
    return [name for name, kind in MIXERS.items() if kind.in_model is not None]


def mixer_kind(name: str) -> MixerKind:
    if name not in BUILT_IN:
        _import_user_dir()
    if name not in MIXERS:
        raise InputError(
            f"unknown mixer {name!r}; the registered ones are {', '.join(mixer_names())}. For one of your own, give "
            f"the folder that registers it to fairseq as --user-dir, and to `aan` in the variable {USER_DIR}"
        )
    return MIXERS[name]


def _check_name(name: str) -> None:
    if not (isinstance(name, str) and re.fullmatch("[a-z][a-z0-9_]*", name)):
        raise InputError(f"a mixer's name is a lower-case letter and then any of a-z, 0-9 and _, not {name!r}")
    if name in BUILT_IN:
        raise InputError(f"the mixer {name} is built in; choose another name")


def _resolve(package: str, given: type | str) -> Any:
    return pkgutil.resolve_name(f"{package}.{given}") if isinstance(given, str) else given


def _import_user_dir() -> None:
    """By its base name, as fairseq imports a --user-dir, so that a folder given to both is imported once."""
    if not (given := os.environ.get(USER_DIR)):
        return
    folder = Path(os.path.abspath(given))
    if not (folder / "__init__.py").is_file():
        raise InputError(f"{USER_DIR} is {given}, which is not a folder with an __init__.py")
    if folder.name not in sys.modules:
        sys.path.insert(0, str(folder.parent))
    package = importlib.import_module(folder.name)
    if not any(folder.samefile(path) for path in getattr(package, "__path__", ())):
        raise InputError(f"{USER_DIR} is {given}, but another module is called {folder.name}; rename the folder")
