"""The directions that a model translates in, and which of them a user means."""

import difflib
from collections.abc import Collection, Mapping

from aan_plugin.errors import OptionError
from aan_plugin.text.framing import Framing
from aan_plugin.text.languages import base_language, is_language, matching, standard_code

ANY = ""  # the source language of a model that reads any, unless the user names one

_MOST_LISTED = 8


class Directions:
    """``targets`` has each source language's target languages, all in the model's own codes.

    ``default`` is the model folder's direction, in which either side may be "".
    """

    def __init__(self, framing: Framing, default: tuple[str, str]) -> None:
        self._default = default
        self.targets = _targets_by_source(framing, default)

    def __len__(self) -> int:
        return sum(map(len, self.targets.values()))

    def __str__(self) -> str:
        targets = self.all_targets()
        sources = "any language" if ANY in self.targets else _summary(self.targets)
        return f"{sources} to {_summary(targets) or 'an unnamed language'}"

    @property
    def names_target(self) -> bool:
        """False for an imported model whose files name no language, such as a summariser."""
        return any(self.all_targets())

    def all_targets(self) -> set[str]:
        return {target for targets in self.targets.values() for target in targets}

    def own_source(self, asked: str) -> str:
        """A model that reads any language takes any code, which then only guides the splitting of sentences."""
        return asked if ANY in self.targets else _own_code("source", asked, self.targets)

    def own_target(self, asked: str) -> str:
        if asked and not self.names_target:
            raise OptionError("the model folder names no target language, so leave `target` out")
        return _own_code("target", asked, self.all_targets())

    def choose(self, source: str | None = None, target: str | None = None) -> tuple[str, str]:
        """In the model's own codes. A side that is not given is the only one possible, or else the folder's."""
        source = None if source is None else self.own_source(source)
        target = None if target is None else self.own_target(target)
        if source is None and ANY in self.targets:
            source = self._default[0]
        if source is None:
            sources = [code for code, targets in self.targets.items() if target is None or target in targets]
            source = _implied("source", self._default[0], sources, other_side=target)
        targets = self.targets[ANY if ANY in self.targets else source]
        if target is None:
            target = _implied("target", self._default[1], targets, other_side=source)
        if target not in targets:
            instead = nearest(target, targets)
            raise OptionError(f"the model does not translate {source} to {target}; from {source}, `target` {instead}")
        return source, target


def _targets_by_source(framing: Framing, default: tuple[str, str]) -> Mapping[str, Collection[str]]:
    if framing.pairs:
        found: dict[str, list[str]] = {}
        for source, target in framing.pairs:
            found.setdefault(source, []).append(target)
        return found
    if framing.prompts:
        return framing.prompts
    sources = [ANY] if framing.any_source else list(filter(is_language, framing.source_tags)) or [default[0]]
    return dict.fromkeys(sources, list(filter(is_language, framing.target_tags)) or [default[1]])


def _own_code(side: str, asked: str, known: Collection[str]) -> str:
    if asked in known:
        return asked
    standard = {code: standard_code(code) for code in known}
    meant = matching(asked, set(standard.values()), to_write=side == "target")
    found = sorted(code for code in known if standard[code] in meant)
    if len(found) > 1:
        raise OptionError(f"`{side}` {asked!r} is ambiguous; name one of {', '.join(found)}")
    if not found:
        raise OptionError(f"`{side}` {asked!r} is not a {side} language of the model; it {nearest(asked, known)}")
    return found[0]


def _implied(side: str, default: str, possible: Collection[str], other_side: str | None) -> str:
    """A default never makes a direction from a language to itself."""
    choices = [code for code in possible if code != other_side] or list(possible)
    if len(choices) == 1:
        return choices[0]
    if default in choices:
        return default
    raise OptionError(f"`{side}` is needed, since the model has several {side} languages: {listed(choices)}")


def nearest(asked: str, known: Collection[str]) -> str:
    """The end of a sentence that tells what a side's language could be."""
    if len(known) <= _MOST_LISTED:
        return f"may be {listed(known)}"

    def likeness(code: str) -> tuple[bool, float]:
        spellings = (code, code.partition("_")[0], base_language(code))
        ratios = (difflib.SequenceMatcher(None, asked.lower(), other.lower()).ratio() for other in spellings)
        return base_language(code) == base_language(asked), max(ratios)

    best = sorted(sorted(known), key=likeness, reverse=True)[: _MOST_LISTED // 2]
    return f"may be one of {len(known)}, of which the nearest are {', '.join(best)}"


def listed(codes: Collection[str]) -> str:
    more = f" and {len(codes) - _MOST_LISTED} more" if len(codes) > _MOST_LISTED else ""
    return ", ".join(sorted(codes)[:_MOST_LISTED]) + more


def _summary(codes: Collection[str]) -> str:
    return next(iter(codes)) if len(codes) == 1 else f"{len(codes)} languages"
