"""The directions that one model folder is served in, under the codes that clients see."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from aan_plugin.errors import InputError, OptionError
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.text.directions import ANY
from aan_plugin.text.identification import identifiable, identified_as
from aan_plugin.text.languages import matching, standard_code

AUTO = "auto"
_SEVERAL = "*"


class OfferedPair(NamedTuple):
    """A direction in the codes that clients see. ``own`` has the model's."""

    source: str
    target: str
    own: tuple[str, str]

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"


class Offer:
    """All of a folder's directions, or only those from ``source`` and to ``target``.

    A model that reads any language is offered from each language that it writes or that can be identified,
    and from "auto".
    """

    def __init__(self, folder: ModelFolder, source: str | None = None, target: str | None = None) -> None:
        directions = folder.directions
        if not directions.names_target:
            raise InputError(f"{folder.path} names no language for clients to ask for; import it with -s and -t")
        try:
            if source is not None and target is not None:
                directions.choose(source, target)
            only_source = None if source is None else directions.own_source(source)
            only_target = None if target is None else directions.own_target(target)
        except OptionError as error:
            raise OptionError(f"{folder.path}: {error}") from None
        table = directions.targets
        if ANY in table:
            unwritten = sorted(identifiable() - set(map(identified_as, table[ANY])))
            table = dict.fromkeys([only_source] if only_source else [ANY, *table[ANY], *unwritten], table[ANY])
        codes = {*table, *directions.all_targets()} - {ANY}
        self._standard = {code: standard_code(code) for code in codes}
        self._names = {ANY: AUTO} | (_plain_codes(self._standard) if len(directions) > 1 else self._standard)
        kept = {code: [each for each in table[code] if only_target in (None, each)] for code in table}
        self._table = {code: targets for code, targets in kept.items() if targets and only_source in (None, code)}
        self._targets = {code for targets in self._table.values() for code in targets}
        self.size = sum(map(len, self._table.values()))
        self.usual = min(self.pairs(), key=lambda pair: (pair.own != folder.langs, pair.source in (pair.target, AUTO)))

    def __str__(self) -> str:
        return str(self.usual) if self.size == 1 else f"{self.size:,} directions"

    @property
    def labels(self) -> tuple[str, str]:
        """Its source and its target, each as "*" if it has several."""
        source = self.usual.source if len(self._table) == 1 else _SEVERAL
        return source, self.usual.target if len(self._targets) == 1 else _SEVERAL

    def pairs(self) -> Iterator[OfferedPair]:
        return (self._pair(source, target) for source, targets in self._table.items() for target in targets)

    def sources_for(self, target: str) -> set[str]:
        """Those from which it translates to what a client may mean by ``target``."""
        targets = self._meant(target, self._targets, to_write=True)
        return {self._names[source] for source, own in self._table.items() if any(code in own for code in targets)}

    def matches(self, source: str, target: str) -> list[OfferedPair]:
        """The directions that a client may mean."""
        sources = self._meant(source, self._table.keys() - {ANY})
        if ANY in self._table and len(sources) != 1:
            sources = [ANY]
        targets = self._meant(target, self._targets, to_write=True)
        return [self._pair(one, other) for one in sources for other in targets if other in self._table[one]]

    def standard(self, pair: OfferedPair) -> tuple[str, str]:
        """Its codes in full, with the script or region that its names may leave out."""
        return self._standard.get(pair.own[0], AUTO), self._standard[pair.own[1]]

    def _pair(self, source: str, target: str) -> OfferedPair:
        return OfferedPair(self._names[source], self._names[target], (source, target))

    def _meant(self, asked: str, codes: Collection[str], to_write: bool = False) -> list[str]:
        if asked in codes:
            return [asked]
        meant = matching(asked, {self._standard[code] for code in codes}, to_write)
        return sorted(code for code in codes if self._standard[code] in meant)


def _plain_codes(standard: dict[str, str]) -> dict[str, str]:
    """The shortest spelling that names each code alone: `de` for deu_Latn, but `zh-Hant` beside `zh-Hans`."""
    spellings = {code: (full.partition("-")[0], full) for code, full in standard.items()}
    uses = Counter(bare for bare, _ in spellings.values()), Counter(standard.values())
    return {
        code: bare if uses[0][bare] == 1 else full if uses[1][full] == 1 else code
        for code, (bare, full) in spellings.items()
    }
