"""Splits a segment into sentences that fit a model, and protects what must not change in them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.capitals import lower_capitals
from aan_plugin.text.pipeline.clauses import CONJUNCTION, MAIN_CLAUSE, SEMICOLON, halved
from aan_plugin.text.pipeline.lengths import length
from aan_plugin.text.pipeline.masks import BREAK, CLOSER, Masked
from aan_plugin.text.pipeline.parts import Part
from aan_plugin.text.pipeline.placeholders import Supply
from aan_plugin.text.pipeline.renumbering import bare_in_notation
from aan_plugin.text.pipeline.spans import mask_spans
from aan_plugin.text.pipeline.splitting import cut_to_fit, split_sentences
from aan_plugin.text.pipeline.unknown import mask_signs, mask_unknown

_LONGEST_PART = 100  # pieces; few models have seen longer sentences
_LONGEST_SENTENCE = 20_000  # characters; a longer one is cut at words first
# From these lengths in letters on, a sentence is cut at a boundary of that rank before a model can drop a clause.
_CUTS = ((350, CONJUNCTION), (240, MAIN_CLAUSE), (80, SEMICOLON))
_CLAUSE_MARK = re.compile(r"(?:[,;:，；：、،؛]| [–—-]+)(?=\W*$)")


class SplitSentence(NamedTuple):
    """``was_chopped`` says that it had to be cut where no clause ends."""

    parts: list[Part]
    was_chopped: bool = False


class Splitter:
    """Cuts segments for one model.

    Args:
        protects: whether spans are masked, and long sentences cut between their clauses.
        keeps_whole: whether a segment stays in one piece if it fits the model.
    """

    def __init__(self, sides: Sides, supply: Supply, protects: bool, keeps_whole: bool) -> None:
        self._sides, self._supply, self._protects, self._keeps_whole = sides, supply, protects, keeps_whole
        # A model may read far more than it ever writes, and would then end early.
        comfortable = max(_LONGEST_PART, sides.longest_output // 2)
        self._room = max(1, min(_LONGEST_PART, sides.positions - 1, sides.longest_output // 2, comfortable // 2))
        self._longest = sides.positions if keeps_whole else min(sides.positions, comfortable)

    def split(self, segment: Masked) -> list[SplitSentence]:
        if self._protects:
            segment = mask_spans(segment)
        if self._keeps_whole and self._fits(Part(segment)):
            texts = [segment.text]
        else:
            texts = split_sentences(segment.text, self._sides.langs[0])
        sentences, previous = [], " "
        for sentence in segment.share(texts):
            touches = previous == BREAK and not sentence.text.startswith(" ")
            previous = sentence.text[-1:]
            if sentence.text.strip(" "):
                sentences.append(self._sentence(Part(self._protected(sentence.stripped()), touches=touches)))
        return sentences

    def _protected(self, sentence: Masked) -> Masked:
        if not self._protects:
            return sentence
        if not sentence.has_letters:
            return Masked(bare_in_notation(sentence.text, self._sides.langs), sentence.spans)
        return mask_unknown(mask_signs(lower_capitals(sentence, self._sides.source), self._sides), self._sides)

    def _sentence(self, whole: Part) -> SplitSentence:
        cuts_clauses = self._protects and not self._keeps_whole and len(whole.source.text) <= _LONGEST_SENTENCE
        clauses = self._clauses(whole) if cuts_clauses else [whole]
        parts = [part for clause in clauses for part in self._fitting(clause, self._room)]
        return SplitSentence(parts, len(parts) > len(clauses))

    def _clauses(self, whole: Part) -> list[Part]:
        done, waiting = [], [whole]
        while waiting:
            part = waiting.pop()
            text = part.source.text
            if len(halves := self._halves(text)) == 1:
                done.append(part)
            else:
                waiting += reversed(cut_part(part, halves))
        return done

    def _halves(self, text: str) -> list[str]:
        letters = length(text)
        rank = next((rank for least, rank in _CUTS if letters >= least), None)
        if rank is None or (rank == SEMICOLON and not re.search("[;；؛]", text)):
            return [text]
        return halved(text, self._sides.source.lang, rank)

    def _fits(self, part: Part) -> bool:
        return len(self._sides.source.encode(part.shown)) <= self._longest

    def _fitting(self, part: Part, room: int) -> Iterator[Part]:
        part = with_placeholders(part, self._supply)
        if self._fits(part) or (self._protects and not part.source.has_letters):
            yield part
        elif not room:
            yield replace(part, placeholders={})
        else:
            texts = cut_to_fit(part.source.text, lambda text: len(self._sides.source.encode(text)) - 1, room)
            for smaller in cut_part(part, texts):
                # Words may have more pieces together than apart, so a part may need cutting again.
                yield from self._fitting(smaller, room // 2)


def with_placeholders(part: Part, supply: Supply) -> Part:
    if not part.source.spans:
        return part
    return replace(part, placeholders=supply.choose(part.source, range(len(part.source.spans)), part.tried))


def cut_part(whole: Part, texts: Sequence[str], as_written: bool = False) -> list[Part]:
    """Parts with these texts, and no placeholders. ``as_written`` joins them with a space only where they had one."""
    parts: list[Part] = []
    previous = " "
    for source in whole.source.share(texts):
        touches = as_written and " " not in (previous, source.text[:1])
        previous = source.text[-1:]
        source = source.stripped()
        if source.text:
            mark = _CLAUSE_MARK.search(source.text[-16:].rstrip(CLOSER))
            ending = mark[0] if mark else ""
            parts.append(Part(source, (*whole.key, len(parts)), touches=touches, continues=True, ending=ending))
    parts = [replace(part, terms=whole.terms) for part in parts] if whole.terms else parts
    parts[0] = replace(parts[0], touches=whole.touches, continues=whole.continues)
    parts[-1] = replace(parts[-1], ending=whole.ending)
    return parts
