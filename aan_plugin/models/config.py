"""The model's options: their flags, their defaults, and the combinations that are refused."""

import argparse
from dataclasses import fields
from typing import Any

from fairseq.models.transformer import TransformerConfig
from omegaconf import DictConfig, OmegaConf

from aan_plugin.errors import InputError
from aan_plugin.mixers import STOCK, mixer_kind, mixer_names

AVERAGE_FORMS = ("cumsum", "mask")
OPTIONS: tuple[str, ...] = ("aan_mixer", "aan_ffn", "aan_gate", "aan_average")
_GROUPS = ("encoder", "decoder", "quant_noise")


def add_arguments(parser: argparse.ArgumentParser, takes_attention: bool = False) -> None:
    """Add our flags. They have no defaults here, because each architecture has its own."""

    def add(flag: str, **settings: Any) -> None:
        parser.add_argument(flag, default=argparse.SUPPRESS, **settings)

    mixers = mixer_names() + [STOCK] * takes_attention  # fairseq has imported the --user-dir by now
    add("--aan-mixer", choices=mixers, help="what replaces decoder self-attention (default: average, the paper's)")
    add("--aan-ffn", action="store_true", help="pass the mean through a feed-forward network, as in the paper")
    add("--no-aan-ffn", action="store_false", dest="aan_ffn", help="leave that network out, as the authors now advise")
    add("--no-aan-gate", action="store_false", dest="aan_gate", help="leave the input and forget gates out")
    add(
        "--aan-average",
        choices=AVERAGE_FORMS,
        help="take the mean by a cumulative sum (default) or by the paper's triangular mask; the result is the same",
    )


def mixer_flags(options: argparse.Namespace) -> list[str]:
    """The flags that give these options under an architecture that has no FFN by default."""
    switches = ["--aan-ffn"] * (options.aan_ffn is True) + ["--no-aan-gate"] * (options.aan_gate is False)
    return ["--aan-mixer", options.aan_mixer, *switches]


def flat_options(cfg: argparse.Namespace | DictConfig) -> argparse.Namespace:
    """Return the options under their command-line names. A hydra config may also nest them: ``decoder.layers``."""
    if not isinstance(cfg, DictConfig):
        return cfg
    given: Any = OmegaConf.to_container(cfg, resolve=True, enum_to_str=True)
    nested = {f"{group}_{name}": value for group in _GROUPS for name, value in (given.pop(group, None) or {}).items()}
    options = {**nested, **given}
    # A config with "arch" began as a command line, and carries the flags of every other component too.
    unknown = [] if "arch" in options else sorted(set(options) - _known_options())
    if unknown:
        raise InputError(f"unknown options under model: {', '.join(unknown)}")
    return argparse.Namespace(**options)


def _known_options() -> set[str]:
    stock = TransformerConfig()
    nested = {f"{group}_{field.name}" for group in _GROUPS for field in fields(getattr(stock, group))}
    return {*OPTIONS, *nested, *(field.name for field in fields(stock))}


def resolve(args: argparse.Namespace, ffn: bool, takes_attention: bool = False) -> None:
    """Fill in our options, given the architecture's default for the FFN, and refuse what cannot be honoured.

    This runs again when a checkpoint is loaded, so an option that does not apply to the mixer stays None.
    """
    for name in OPTIONS:
        setattr(args, name, getattr(args, name, None))
    args.aan_mixer = args.aan_mixer or "average"
    problems = _problems(args, takes_attention)
    if problems:
        raise InputError("; ".join(problems))
    defaults = {"aan_ffn": ffn, "aan_gate": True, "aan_average": "cumsum"}
    for name in mixer_kind(args.aan_mixer).options:
        if getattr(args, name) is None:
            setattr(args, name, defaults[name])


def _problems(args: argparse.Namespace, takes_attention: bool) -> list[str]:
    problems, applicable = [], mixer_kind(args.aan_mixer).options
    if args.aan_mixer == STOCK and not takes_attention:
        problems.append(f"--aan-mixer must be one of {', '.join(mixer_names())}; for {STOCK}, use --arch transformer")
    if args.aan_average not in (None, *AVERAGE_FORMS):
        problems.append(f"--aan-average must be one of {', '.join(AVERAGE_FORMS)}, not {args.aan_average!r}")
    elif args.aan_average and "aan_average" not in applicable:
        problems.append(f"--aan-average does not apply to --aan-mixer {args.aan_mixer}")
    for name, part in (("aan_ffn", "FFN"), ("aan_gate", "gate")):
        value = getattr(args, name)
        if value is not None and not isinstance(value, bool):
            problems.append(f"{name} must be true or false, not {value!r}")
        elif value is not None and name not in applicable:
            flag = ("--" if value else "--no-") + name.replace("_", "-")
            problems.append(f"{flag} does not apply to --aan-mixer {args.aan_mixer}, which has no {part} to switch")
    for name in ("cross_self_attention", "decoder_xformers_att_config", "scale_heads"):
        if getattr(args, name, None):
            problems.append(f"--{name.replace('_', '-')} needs decoder self-attention, which an AAN model replaces")
    return problems
