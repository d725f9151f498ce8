"""The decoding options, each declared once.

The flags of `aan translate` and `aan serve`, the keywords of ``Translator``, the record of `--resume` and the fields
of the server's requests are all made from these declarations. A name is spelt as its flag: `max_len_a` is --max-len-a.
"""

import difflib
import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, Literal, get_args

from aan_plugin.engine.search import MAX_BEAM, RULES, require_count
from aan_plugin.errors import OptionError

SPLITS = ("sentences", "none")
SHORTLIST_SIZE = 2048
SMALLEST_SHORTLIST = 8


@dataclass(frozen=True)
class Option:
    """What `option` declares beside a field's name, type and default.

    Attributes:
        group: its heading in --help.
        help: may name other options in backticks.
        low, high, choices: the values that it may have. The search checks how its own options go together.
        aliases: its other flags.
        request: what a server's client may set it to: "any" value, or one that is "lower" than the server's or equal.
            Requests that differ in a field of `SearchOptions` share no batch, and each batch takes memory. So such an
            option may be offered only if it has few values. Nor may a value raise a request's work without bound.
    """

    group: str
    help: str
    metavar: str | None = None
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] | None = None
    aliases: tuple[str, ...] = ()
    request: Literal["any", "lower"] | None = None
    name: str = ""
    annotation: Any = None
    default: Any = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def types(self) -> tuple[type, ...]:
        """The first is the flag's."""
        return get_args(self.annotation) or (self.annotation,)

    def check(self, value: Any) -> None:
        name, types = self.name, self.types
        if (value is None and type(None) in types) or (bool in types and value in (True, False)):
            return
        if int in types:
            require_count(name, value, int(self.low) if self.low > -math.inf else 0, self.high)
        elif not self._allows(value):
            raise OptionError(f"`{name}` must be {self._allowed()}, not {value!r}")

    def _allows(self, value: Any) -> bool:
        if float in self.types:
            return isinstance(value, Real) and self.low <= float(value) <= self.high and abs(float(value)) < math.inf
        if isinstance(value, os.PathLike):
            return os.PathLike in self.types
        return str in self.types and isinstance(value, str) and (self.choices is None or value in self.choices)

    def _allowed(self) -> str:
        if float in self.types:
            if self.high < math.inf:
                return f"a number from {self.low} to {self.high}"
            return f"a number, at least {self.low}" if self.low > -math.inf else "a finite number"
        if str in self.types:
            return " or ".join(self.choices or ["a string"])
        return "True or False"


def option(default: Any, group: str, help: str, metavar: str | None = None, **details: Any) -> Any:
    """Declares a field of the two classes below. ``details`` are those of `Option`."""
    return field(default=default, metadata={"group": group, "help": help, "metavar": metavar, **details})


# fmt: off
@dataclass(frozen=True, kw_only=True)
class PlainOptions:
    """The options that are used as they are given. `Settings` inherits them, so code reads ``settings.NAME``."""

    source: str | None = option(
        None, "text", "a multilingual model's source language, such as en", "LANG", aliases=("-s", "--source-lang"))
    target: str | None = option(
        None, "text", "a multilingual model's target language, such as de", "LANG", aliases=("-t", "--target-lang"))
    split: str | None = option(
        None, "text", "none keeps each line whole (default: sentences, or the model folder's choice)",
        choices=SPLITS, request="any")
    carry: bool | None = option(
        None, "text", "keep layout, addresses, tags and variables from the model, and check and repair its "
        "translations (default: on, unless the model folder says that it does not translate)", request="any")
    fast: bool = option(
        False, "search", "drop hopeless beams, and use a calibrated folder's selector and int4 weights; not exact")
    seed: int = option(
        1, "sampling", "with a line's number, it decides the samples (default: 1)", "N", low=0, request="any")

    def __post_init__(self) -> None:
        for name in _names(PlainOptions):
            OPTIONS[name].check(getattr(self, name))


@dataclass(frozen=True, kw_only=True)
class DecodingOptions(PlainOptions):
    """All the options. Those added here go to the search, by way of `Settings.from_options`.

    One that is None takes the model folder's default of the same name, if there is one. It then sets the field of
    `SearchOptions` that has its name.
    """

    glossary: str | os.PathLike | None = option(  # noqa: RUF009
        None, "text", "rows of a source term, a tab and the target term that the translation must have", "FILE")
    beam: int | None = option(
        None, "search", "the beam's width (default: 4)", "N", low=1, high=MAX_BEAM, request="lower")
    lenpen: float | None = option(
        None, "search", "the length penalty: higher favours longer output (default: 1)", "X", low=-10, high=10)
    search: str = option(
        "fairseq", "search", "the length penalty's form and the stopping rule (default: fairseq)", choices=RULES)
    max_len_a: float | None = option(
        None, "search", "write at most `max_len_a` x source pieces + `max_len_b` pieces (default: 2)", "A", low=0)
    max_len_b: int | None = option(
        None, "search", "see `max_len_a` (default: 10)", "B", low=0)
    no_repeat_ngram_size: int | None = option(
        None, "search", "no run of this many pieces occurs twice in a sentence (default: 0, which allows any)", "N")
    shortlist: bool | int = option(
        False, "search", "choose from the model's lexical shortlist only: faster, not exact", low=SMALLEST_SHORTLIST)
    shortlist_size: int | None = option(
        None, "search", f"implies `shortlist` (default: {SHORTLIST_SIZE})", "N", low=SMALLEST_SHORTLIST)
    sampling: bool = option(
        False, "sampling", "draw each piece at random from the model's distribution, with no beam")
    sampling_topk: int | None = option(
        None, "sampling", "draw only from this many of the likeliest pieces", "K", low=1)
    sampling_topp: float | None = option(
        None, "sampling", "draw only from the fewest pieces that reach this probability", "P")
    temperature: float = option(
        1.0, "sampling", "divides the logits, so lower favours the likeliest pieces (default: 1)", "T")

    def __post_init__(self) -> None:
        for declared in OPTIONS.values():
            declared.check(getattr(self, declared.name))
# fmt: on


OPTIONS = {
    each.name: Option(**each.metadata, name=each.name, annotation=each.type, default=each.default)
    for each in fields(DecodingOptions)
}
REQUEST_OPTIONS = {name: declared for name, declared in OPTIONS.items() if declared.request}


def read_options(given: Mapping[str, Any]) -> DecodingOptions:
    """From a caller's keywords. An unknown one is a `TypeError`, as it is for any Python function."""
    for name in given:
        if name not in OPTIONS:
            close = difflib.get_close_matches(name, OPTIONS, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(OPTIONS)}"
            raise TypeError(f"{name!r} is not a decoding option; {hint}")
    return DecodingOptions(**given)


def values_for(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are named like a field of the dataclass ``kind``."""
    names = _names(kind)
    return {name: value for name, value in values.items() if name in names}


def _names(kind: type) -> Collection[str]:
    return [each.name for each in fields(kind)]
