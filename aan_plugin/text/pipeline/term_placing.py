"""Takes each translation that lacks a glossary's term through the ways of terms.py, until it has them all."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from aan_plugin.text.pipeline import terms
from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.forcing import Forcer, Start, Way
from aan_plugin.text.pipeline.glossary import Glossary, Term, sighting
from aan_plugin.text.pipeline.nodes import DraftNode
from aan_plugin.text.pipeline.parts import Part
from aan_plugin.text.pipeline.placeholders import Supply
from aan_plugin.text.pipeline.verdicts import TERM

_FORCING_ROUNDS = 16  # each settles one more of a sentence's missing terms
# A model that is forced off its way may end the sentence early. Rewording explains a loss within either of these.
_LOST_SHARE, _LOST_CHARACTERS = 0.3, 10


class TermPlacer:
    """``search`` is the pipeline's, with its checks."""

    def __init__(self, sides: Sides, forcer: Forcer, search: Callable[[Sequence[Part]], list[DraftNode]]) -> None:
        self._sides, self._forcer, self._search = sides, forcer, search

    def place(self, roots: Sequence[DraftNode], glossary: Glossary, supply: Supply | None) -> list[DraftNode]:
        """Without ``supply`` nothing is masked. Returns the new drafts with masked terms, which may need repairs."""
        leaves = _leaves(roots)
        for node in leaves:
            if found := glossary.find(node.draft.part.source.text):
                _set_part(node, terms.with_terms(node.draft.part, found))
        lacks = stubborn = _without_terms(leaves)
        for _ in range(_FORCING_ROUNDS):
            stubborn = _without_terms(self._force(stubborn))
        for node, rival in self._rivals(
            [(node, terms.with_targets_shown(node.draft.part)) for node in _without_terms(lacks)]
        ):
            _keep_if_better(node, rival)
        for node in _leaves(lacks):
            self._show_targets_to_placing(node)
        if supply is None:
            return []
        masked = self._rivals(
            [(node, terms.with_terms_masked(node.draft.part, supply)) for node in _without_terms(lacks)]
        )
        for node, rival in masked:
            node.better = [rival]
        return [rival for _, rival in masked]

    def _force(self, nodes: Sequence[DraftNode]) -> list[DraftNode]:
        """Settles one term of each. Returns those that had one left to try."""
        found = zip(nodes, self._forcer.starts([node.draft for node in nodes]), strict=True)
        starts = [(node, start) for node, start in found if start]
        self._search_from([(node, start) for node, start in starts if start.way is Way.FORCED])
        for node, start in starts:
            part = node.draft.part
            if start.way is Way.INFLECTED:
                _note_placed(node, start.term, start.own)
            elif start.way is Way.SPARED:
                _set_part(node, replace(part, spared=(*part.spared, (start.term, start.own))))
            elif not node.better:
                _set_part(node, replace(part, unforced=(*part.unforced, start.term)))
        return [node for node, _ in starts]

    def _search_from(self, starts: Sequence[tuple[DraftNode, Start]]) -> None:
        by_node = {id(node): start for node, start in starts}
        tries = [
            (node, replace(node.draft.part, prefix=start.ids, edited=(), ban_unknown=False)) for node, start in starts
        ]
        for node, rival in self._rivals(tries):
            start = by_node[id(node)]
            offset = len(self._sides.target.decode(start.ids, mark_unknown=True)) - len(start.term.target)
            _note_placed(rival, start.term, start.form_in(rival.draft.outputs[0].text, offset))
            if not (_is_cut_short(node, rival, start) or _keeps_own_word(node, rival, start)):
                _keep_if_better(node, rival)

    def _rivals(self, tries: Sequence[tuple[DraftNode, Part]]) -> list[tuple[DraftNode, DraftNode]]:
        fitting = [(node, part) for node, part in tries if len(self._source_ids(part)) <= self._sides.positions]
        return list(zip([node for node, _ in fitting], self._search([part for _, part in fitting]), strict=True))

    def _show_targets_to_placing(self, node: DraftNode) -> None:
        """Spans go beside the words that depend on theirs, and a forced term depends on nothing in the source."""
        draft = node.draft
        if draft.part.prefix and draft.part.source.spans:
            part = terms.with_targets_shown(draft.part)
            if len(ids := self._source_ids(part)) <= self._sides.positions:
                node.draft = replace(draft, part=part, ids=ids)

    def _source_ids(self, part: Part) -> list[int]:
        return self._sides.source.encode(part.shown)


def _leaves(nodes: Sequence[DraftNode]) -> list[DraftNode]:
    return [leaf for node in nodes for leaf in node.leaves()]


def _missing(node: DraftNode) -> int:
    draft = node.draft
    return len(terms.missing_terms(draft.part, draft.outputs[0].text)) if draft.outputs else 0


def _without_terms(nodes: Sequence[DraftNode]) -> list[DraftNode]:
    return list(filter(_missing, _leaves(nodes)))


def _set_part(node: DraftNode, part: Part) -> None:
    node.draft = replace(node.draft, part=part)


def _note_placed(node: DraftNode, term: Term, form: str | None) -> None:
    part = node.draft.part
    inflected = (*part.inflected, (form, term.target)) if form else part.inflected
    _set_part(node, replace(part, placed=(*part.placed, term), inflected=inflected))


def _keeps_own_word(node: DraftNode, rival: DraftNode, start: Start) -> bool:
    """Then the term was only put beside it, as in "le type d'homme"."""
    before, after = (len(sighting(start.own, False).findall(each.draft.outputs[0].text)) for each in (node, rival))
    return after >= before and not sighting(start.own, False).search(start.term.target)


def _is_cut_short(node: DraftNode, rival: DraftNode, start: Start) -> bool:
    replaced = max(len(start.own), start.term.end - start.term.start)  # the model may have several words for it
    expected = len(node.draft.outputs[0].text) - replaced + len(start.term.target)
    return expected - len(rival.draft.outputs[0].text) > max(_LOST_SHARE * expected, _LOST_CHARACTERS)


def _keep_if_better(node: DraftNode, rival: DraftNode) -> None:
    """It must lack fewer terms, and fail no new check."""
    if rival.faults.keys() <= {*node.faults, TERM} and _missing(rival) < _missing(node):
        node.better = [rival]
