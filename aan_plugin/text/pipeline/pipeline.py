"""Takes segments through the pipeline.

    split -> protect -> search -> check -> restore
                ^                   |
                +------ repair -----+

Each stage works on all the segments at once, so that the model always has a full batch.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from aan_plugin.text.pipeline import terms
from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.capitals import raise_capitals
from aan_plugin.text.pipeline.checks import SLIGHT, Faults
from aan_plugin.text.pipeline.forcing import Forcer
from aan_plugin.text.pipeline.glossary import Glossary, lacking
from aan_plugin.text.pipeline.joining import Choice, joined, rows_of, warnings_of
from aan_plugin.text.pipeline.letters import Speller
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.nodes import DraftNode
from aan_plugin.text.pipeline.parts import Draft, Output, Part, Query, Searcher
from aan_plugin.text.pipeline.placeholders import Supply
from aan_plugin.text.pipeline.repairs import Repairs
from aan_plugin.text.pipeline.restoring import restore
from aan_plugin.text.pipeline.sentences import SplitSentence, Splitter
from aan_plugin.text.pipeline.splitting import sentence_gap
from aan_plugin.text.pipeline.term_placing import TermPlacer
from aan_plugin.text.pipeline.verdicts import GLOSSARY, MARKUP, TOO_LONG, TRUNCATED, faults_of, faults_of_all

_ROUNDS = 5  # of repairs; in each, a part that still fails is searched once more


class Options(NamedTuple):
    """The user's choices that the pipeline depends on.

    Attributes:
        protects: whether spans are masked and translations are checked and repaired.
        keeps_whole: whether a segment that fits the model is translated in one piece.
        nbest: how many translations of each segment are wanted.
    """

    protects: bool = True
    keeps_whole: bool = False
    nbest: int = 1
    sampling: bool = False
    glossary: Glossary | None = None


class Translated(NamedTuple):
    """What became of a segment.

    Attributes:
        choices: best first, or as drawn.
        searched: in how many parts the model translated it.
        carried: the texts that were copied from the source, in its order.
    """

    choices: list[Choice]
    searched: int
    carried: list[str]


class Pipeline:
    """One model's pipeline in one direction. Threads may share it."""

    def __init__(self, sides: Sides) -> None:
        self.sides, self.supply, self.speller = sides, Supply(sides), Speller(sides)

    def translate(
        self, segments: Sequence[Masked], keys: Sequence[tuple[int, ...]], searcher: Searcher, options: Options
    ) -> list[Translated]:
        """``keys`` say where each segment stands in the input, which decides its samples."""
        return _Trip(self, searcher, options).translate(segments, keys)


class _Trip:
    def __init__(self, pipeline: Pipeline, searcher: Searcher, options: Options) -> None:
        self._sides, self._speller, self._supply = pipeline.sides, pipeline.speller, pipeline.supply
        self._searcher, self._options = searcher, options
        self._splitter = Splitter(pipeline.sides, pipeline.supply, options.protects, options.keeps_whole)
        self._repairs = Repairs(pipeline.sides, pipeline.supply, may_cut=not options.keeps_whole)

    def translate(self, segments: Sequence[Masked], keys: Sequence[tuple[int, ...]]) -> list[Translated]:
        split = [self._splitter.split(segment) for segment in segments]
        wanted = list(map(self._find_terms, split))
        parts = [
            replace(part, key=(*key, place))
            for key, sentences in zip(keys, split, strict=True)
            for place, part in enumerate(part for sentence in sentences for part in sentence.parts)
        ]
        roots = self._search_and_check(parts)
        if self._options.protects:
            self._repair(roots)
        if self._options.glossary:
            spells = self._options.protects and bool(self._speller.letters)
            placer = TermPlacer(self._sides, Forcer(self._sides, self._searcher, spells), self._search_and_check)
            masked = placer.place(roots, self._options.glossary, self._supply if self._options.protects else None)
            self._repair(masked)
        if self._options.protects and (out_of_order := self._restore(roots)):
            self._repair(out_of_order)
            self._restore(out_of_order)
        choices = map(self._kept, roots)
        return [
            self._join(sentences, [kept for each in sentences for _ in each.parts for kept in next(choices)], targets)
            for sentences, targets in zip(split, wanted, strict=True)
        ]

    def _search_and_check(self, parts: Sequence[Part]) -> list[DraftNode]:
        drafts = [Draft(part, self._source_ids(part), list(part.edited)) for part in parts]
        searched = [draft for draft in drafts if draft.ids and not draft.outputs]
        protects, target = self._options.protects, self._sides.target
        for draft, found in zip(searched, self._searcher.search(list(map(self._query, searched))), strict=True):
            draft.outputs.extend(Output(target.decode(each.ids, mark_unknown=protects), *each) for each in found)
        if not protects:
            return [DraftNode(draft, {}) for draft in drafts]
        self._speller.spell(searched, self._searcher)
        return [DraftNode(draft, faults_of(draft, self._sides.langs)) for draft in drafts]

    def _source_ids(self, part: Part) -> list[int]:
        """A part that is copied has no ids."""
        if self._options.protects and not part.source.has_letters:
            return []
        ids = self._sides.source.encode(part.shown)
        return ids if len(ids) > 1 else []

    def _query(self, draft: Draft) -> Query:
        part = draft.part
        ban_unknown = self._options.protects and (part.ban_unknown or not self._speller.letters)
        return Query(draft.ids, part.key, ban_unknown, part.no_repeat_ngram_size, part.prefix)

    def _repair(self, nodes: Sequence[DraftNode]) -> None:
        """Search all the parts that failed again, together, and keep what checks better."""
        for _ in range(_ROUNDS):
            tries = [(node, parts) for node in nodes if node.faults and (parts := self._next_try(node))]
            if not tries:
                return
            found = iter(self._search_and_check([part for _, parts in tries for part in parts]))
            for node, parts in tries:
                rivals = [next(found) for _ in parts]
                if sum(self._faults_of_all(rivals).values()) <= sum(node.faults.values()) - SLIGHT:
                    node.better = rivals
            nodes = [leaf for node, _ in tries for leaf in node.leaves()]

    def _find_terms(self, sentences: list[SplitSentence]) -> list[str]:
        """The target terms that a segment calls for. Those of protected spans take their places at once."""
        glossary, targets = self._options.glossary, []
        for sentence in sentences if glossary else ():
            for number, part in enumerate(sentence.parts):
                assert glossary is not None
                sentence.parts[number], protected = terms.with_protected_terms(part, glossary, self._supply)
                targets += [*protected, *(term.target for term in glossary.find(sentence.parts[number].source.text))]
        return targets

    def _next_try(self, node: DraftNode) -> list[Part] | None:
        if node.tries is None:
            node.tries = filter(self._fit, self._repairs.tries(node.draft, node.faults))
        return next(node.tries, None)

    def _fit(self, parts: list[Part]) -> bool:
        return all(len(self._source_ids(part)) <= self._sides.positions for part in parts)

    def _faults_of_all(self, nodes: Sequence[DraftNode]) -> Faults:
        return faults_of_all([node.draft for node in nodes], [node.faults for node in nodes], self._sides.langs)

    def _restore(self, roots: Sequence[DraftNode]) -> list[DraftNode]:
        """Put the spans into the drafts that were kept. Returns those whose elements turn out to need a repair."""
        nodes = [node for root in roots for node in root.leaves() if node.restored is None]
        out_of_order = []
        for node, restored in zip(nodes, restore([n.draft for n in nodes], self._sides, self._searcher), strict=True):
            node.restored = restored
            if restored.is_out_of_order:
                node.faults, node.tries = node.faults | {MARKUP: 5 * SLIGHT}, None
                out_of_order.append(node)
        return out_of_order

    def _kept(self, root: DraftNode) -> list[tuple[Draft, list[Choice]]]:
        """The drafts that stand for a part that was searched first, with their translations."""
        nodes = list(root.leaves())
        faults_of_best = self._faults_of_all(nodes)
        return [(node.draft, self._choices(node, faults_of_best)) for node in nodes]

    def _choices(self, node: DraftNode, faults_of_best: Faults) -> list[Choice]:
        draft = node.draft
        texts = node.restored.translations if node.restored else [Masked(output.text) for output in draft.outputs]
        choices = []
        for rank, output in enumerate(draft.outputs):
            needs_checking = rank > 0 and self._options.protects
            faults = faults_of(draft, self._sides.langs, rank) if needs_checking else faults_of_best
            names = [*faults, *[TRUNCATED] * output.truncated]
            names += [GLOSSARY] * bool(draft.part.spared or (not rank and terms.missing_terms(draft.part, output.text)))
            choices.append(Choice(texts[rank], output.score, frozenset(names)))
        return choices or [Choice(texts[0] if texts else Masked(""))]

    def _join(
        self, sentences: list[SplitSentence], kept: list[tuple[Draft, list[Choice]]], targets: list[str]
    ) -> Translated:
        drafts = [draft for draft, _ in kept]
        searched = sum(bool(draft.ids) for draft in drafts)
        pieces = sum(len(draft.ids) - 1 for draft in drafts if draft.ids)
        was_chopped = any(sentence.was_chopped for sentence in sentences)
        too_long = searched > 1 and (was_chopped or pieces >= self._sides.positions)
        touching, lang = [draft.part.touches for draft in drafts], self._sides.target.lang
        choices = []
        for row in rows_of([each for _, each in kept], self._options.nbest, self._options.sampling):
            text = raise_capitals(joined([choice.text for choice in row], touching, sentence_gap(lang)), lang)
            lacks_term = bool(targets and lacking(targets, text.restored(), loosely=True))
            warnings = frozenset([*warnings_of(row), *[TOO_LONG] * too_long, *[GLOSSARY] * lacks_term])
            pairs = tuple((draft.part.source, own.text) for draft, own in zip(drafts, row, strict=True) if draft.ids)
            choices.append(Choice(text, sum(choice.score for choice in row), warnings, pairs))
        return Translated(choices, searched, [text for draft in drafts for text in _carried(draft)])


def _carried(draft: Draft) -> list[str]:
    source = draft.part.source
    spans = [span.text for span in source.spans if span.text]
    return spans if spans or draft.ids else [source.text]
