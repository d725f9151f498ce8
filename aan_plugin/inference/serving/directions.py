"""The models of a server, each found by the languages that it translates between."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.serving.offers import AUTO, Offer, OfferedPair
from aan_plugin.inference.serving.served import Served
from aan_plugin.text.directions import listed, nearest
from aan_plugin.text.languages import matching, standard_code


class _Match(NamedTuple):
    """``source`` and ``target`` are the pair's standard codes."""

    served: Served
    pair: OfferedPair
    source: str
    target: str


class ServedDirections:
    """Where models share a direction, the one with the fewest directions serves it, and then the first.

    ``targets`` has each language's target languages. A language that is only a target has none.
    """

    def __init__(
        self,
        paths: Sequence[StrPath],
        load: Callable[[StrPath], Served],
        source: str | None = None,
        target: str | None = None,
    ) -> None:
        """``source`` and ``target`` limit what is served. Every folder is checked before any is loaded."""
        offers = [Offer(ModelFolder.open(path), source, target) for path in paths]
        by_pairs: dict[frozenset[tuple[str, str]], StrPath] = {}
        targets: dict[str, set[str]] = {}
        for path, offer in zip(paths, offers, strict=True):
            pairs = frozenset((pair.source, pair.target) for pair in offer.pairs())
            if pairs in by_pairs:
                raise InputError(f"{by_pairs[pairs]} and {path} both translate {offer}; give only one")
            by_pairs[pairs] = path
            for one, other in pairs:
                targets.setdefault(one, set()).add(other)
                targets.setdefault(other, set())
        self._sources = [code for code in targets if targets[code]]
        self.targets = {code: sorted(targets[code]) for code in sorted(targets.keys() - {AUTO})}
        self.offers, self.all = offers, [load(path) for path in paths]
        for offer, served in zip(self.offers, self.all, strict=True):
            served.try_out(offer.usual.own)

    def find(self, source: str, target: str) -> tuple[Served, OfferedPair]:
        """``source`` is "auto" only for a model that reads any language."""
        models = sorted(zip(self.offers, self.all, strict=True), key=lambda entry: entry[0].size)
        found = [
            _Match(served, pair, *offer.standard(pair))
            for offer, served in models
            for pair in offer.matches(source, target)
        ]
        if not found:
            raise InputError(f"{source!r} to {target!r} is not supported; {self._instead(source, target)}")
        found = [match for match in found if match.pair.target == standard_code(target)] or found
        found = [match for match in found if match.pair.source == standard_code(source)] or found
        targets = matching(target, {match.target for match in found})
        found = [match for match in found if match.target in targets] or found
        sources = matching(source, {match.source for match in found})
        found = [match for match in found if match.source in sources] or found
        if len(meant := {str(match.pair) for match in found}) > 1:
            raise InputError(f"{source!r} to {target!r} is ambiguous; name one of {listed(meant)}")
        return found[0].served, found[0].pair

    def sources_for(self, target: str) -> list[str]:
        """The languages that are translated to ``target``. "auto" is among them if a model reads any."""
        sources = sorted({source for offer in self.offers for source in offer.sources_for(target)})
        if not sources:
            raise InputError(f"{AUTO!r} to {target!r} is not supported; {self._instead(AUTO, target)}")
        return sources

    def _instead(self, source: str, target: str) -> str:
        if all(offer.size == 1 for offer in self.offers):
            return f"this server translates {', '.join(map(str, self.offers))}"
        sources = matching(source, self._sources)
        if not sources and source.lower() != AUTO and AUTO not in self._sources:
            return f"the source {nearest(source, self._sources)}"
        targets = {code for one in sources or self._sources for code in self.targets.get(one, ())}
        return f"the target {nearest(target, targets or self.targets)}"
