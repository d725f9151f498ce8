"""The choices that decide a line's translation, once the model folder's defaults have been filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from aan_plugin.engine.search import SearchOptions
from aan_plugin.errors import OptionError
from aan_plugin.formats.folder import Defaults
from aan_plugin.inference.options import (
    OPTIONS,
    SHORTLIST_SIZE,
    DecodingOptions,
    PlainOptions,
    read_options,
    values_for,
)
from aan_plugin.text.pipeline.glossary import Glossary

MOST_PIECES = 1_000_000  # beyond any model's positions


@dataclass(frozen=True)
class Settings(PlainOptions):
    """All that decides a line's translation besides the model.

    Attributes:
        shortlist: its size, or None for no shortlist.
        scored: False says that nobody reads the scores, which may then be NaN.
        token_scores, alignment: whether a `Translation` gets its ``tokens``, and its ``alignment``.
    """

    search: SearchOptions = field(default_factory=SearchOptions)
    max_len_a: float = 2
    max_len_b: int = 10
    shortlist: int | None = None
    scored: bool = True
    glossary: Glossary | None = None
    token_scores: bool = False
    alignment: bool = False

    @classmethod
    def from_options(cls, defaults: Defaults, *, nbest: int = 1, **given: Any) -> "Settings":
        """``given`` are any of the `DecodingOptions`.

        An option that is None takes the model folder's default, or failing that ours. A user's length limit replaces
        both the folder's ``min_len`` and its ``max_len``.
        """
        options = read_options(given)
        if options.max_len_a is not None or options.max_len_b is not None:
            defaults = defaults._replace(min_len=None)
        elif defaults.max_len is not None:
            defaults = defaults._replace(max_len_a=0, max_len_b=defaults.max_len)
        chosen = _without_none(defaults._asdict()) | _without_none(vars(options))
        if options.sampling and options.beam in (None, nbest):
            chosen["beam"] = 1  # fairseq's users give the number of samples as the beam too
        chosen["no_repeat_ngram_size"] = min(chosen.get("no_repeat_ngram_size", 0), MOST_PIECES)
        search = SearchOptions(**values_for(SearchOptions, chosen), rule=options.search, nbest=nbest)
        chosen |= {"search": search, "shortlist": _shortlist_size(options)}
        if options.glossary is not None:
            chosen["glossary"] = Glossary.load(options.glossary)
        return cls(**values_for(cls, chosen))

    def value_of(self, name: str) -> Any:
        """What a decoding option has come to."""
        if name == "search":
            return self.search.rule
        if name == "glossary":
            return self.glossary and self.glossary.digest
        if name == "shortlist_size":
            return self.shortlist
        return getattr(self if hasattr(self, name) else self.search, name)

    def for_request(self, asked: Mapping[str, Any]) -> "Settings":
        """With the options that a server's client has set."""
        for name, value in asked.items():
            if OPTIONS[name].request == "lower" and value > (most := self.value_of(name)):
                raise OptionError(f"{name}: must be at most {most}, which is this server's own")
        search = replace(self.search, **values_for(SearchOptions, asked))
        return replace(self, **values_for(Settings, asked), search=search)

    def record(self) -> dict[str, Any]:
        """By flag, all that must stay the same when a job is resumed."""
        flags = {declared.flag: self.value_of(name) for name, declared in OPTIONS.items()}
        return flags | {"--nbest": self.search.nbest, "least length": self.search.min_len}

    def length_limit(self, source_length: int) -> int:
        """The most pieces that a translation may have. The engine lowers it to the model's positions."""
        limit = min(self.max_len_a, MOST_PIECES) * source_length + min(self.max_len_b, MOST_PIECES)
        return max(self.search.min_len, int(limit))


def _without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _shortlist_size(options: DecodingOptions) -> int | None:
    """In Python, ``shortlist`` may itself be the size."""
    shortlist, size = options.shortlist, options.shortlist_size
    if not shortlist:
        return size
    if shortlist == 1:  # True, of Python or numpy
        return SHORTLIST_SIZE if size is None else size
    if size not in (None, shortlist):
        raise OptionError(f"`shortlist` is {shortlist} but `shortlist_size` is {size!r}; give only one size")
    return shortlist
