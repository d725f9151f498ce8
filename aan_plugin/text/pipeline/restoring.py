"""Turns what a model wrote for a part into its translation, with the spans and the punctuation of the source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from aan_plugin.text.pipeline.alphabet import Alphabet, Sides
from aan_plugin.text.pipeline.capitals import usual_case
from aan_plugin.text.pipeline.masks import CLOSER, OPENER, Masked
from aan_plugin.text.pipeline.parts import Draft, Output, Part, Searcher
from aan_plugin.text.pipeline.placing import STRAY, Placement
from aan_plugin.text.pipeline.splitting import sentence_gap
from aan_plugin.text.vocabulary import EOS

_FINAL_MARK = re.compile(rf"(?:(?P<stop>(?<!\.)[.。])|[,;:!?，；：、！？–—-])?(?=[\"'”“’»)\] {CLOSER}]*$)")
_FIRST_WORD = re.compile(rf"[{OPENER} ]*([^\W\d_]+)")
_WIDE = str.maketrans(",;:", "，；：")
_NARROW = str.maketrans("，；：、،؛", ",;:,,;")


@dataclass
class Restored:
    """A draft's translations. ``is_out_of_order`` is as in `Placed`, for the best."""

    translations: list[Masked]
    is_out_of_order: bool = False


@dataclass
class _Placing:
    """``ignored`` are the spans whose placeholders were in the wrong element."""

    draft: Draft
    rank: int
    restored: Restored
    ignored: set[int] = field(default_factory=set)


def restore(drafts: Sequence[Draft], sides: Sides, searcher: Searcher) -> list[Restored]:
    """An output that has no words gives the source itself, so that nothing is lost."""
    found, jobs = [], []
    for draft in drafts:
        source = draft.part.source
        translations = [Masked(output.text) if _has_words(output) else source for output in draft.outputs]
        found.append(Restored(translations or [source]))
        for rank, output in enumerate(draft.outputs):
            if _has_words(output) and (source.spans or STRAY.search(output.text)):
                jobs.append(_Placing(draft, rank, found[-1]))
    while jobs:
        jobs = _place(jobs, sides, searcher)
    for draft, restored in zip(drafts, found, strict=True):
        if draft.outputs:
            restored.translations = [_with_edges(draft.part, text, sides.target) for text in restored.translations]
    return found


def _has_words(output: Output) -> bool:
    return output.truncated or any(map(str.isalnum, output.text))


def _place(jobs: list[_Placing], sides: Sides, searcher: Searcher) -> list[_Placing]:
    """Returns those that must be placed again."""
    placements, sources, targets = [], [], []
    for job in jobs:
        part, output = job.draft.part, job.draft.outputs[job.rank]
        piece_ends = partial(_piece_ends, output.ids[:-1], sides.target)
        placement = Placement(part.source, part.placeholders, output.text, piece_ends, job.ignored)
        placements.append(placement)
        probes = [[*sides.source.encode(probe)[:-1][: sides.positions - 1], EOS] for probe in placement.probes]
        # The sentence itself is scored too: the search's own scores may be absent, or made in another way.
        for ids in [job.draft.ids, *probes] if probes else []:
            sources.append(ids)
            targets.append(output.ids)
    scores = iter(searcher.score(sources, targets) if sources else ())
    again = []
    for job, placement in zip(jobs, placements, strict=True):
        baseline = next(scores) if placement.probes else 0
        placed = placement.finish([baseline - next(scores) for _ in placement.probes], sides.target.lang)
        job.restored.translations[job.rank] = placed.text
        if not job.rank:
            job.restored.is_out_of_order = placed.is_out_of_order
        in_use = job.draft.part.placeholders.keys() - job.ignored
        if placed.strayed and in_use:
            job.ignored |= in_use.intersection(placed.strayed) or in_use
            again.append(job)
    return again


def _piece_ends(ids: list[int], target: Alphabet) -> list[int]:
    """A piece that adds no text, such as a lone space, counts with the piece after it."""
    ends = [len(target.decode(ids[:length], mark_unknown=True)) for length in range(1, len(ids) + 1)]
    adds_nothing = [end <= previous for previous, end in zip([0, *ends], ends, strict=False)]
    for index in reversed(range(len(ends) - 1)):
        if adds_nothing[index]:
            ends[index] = ends[index + 1]
    return ends


def _with_edges(part: Part, translation: Masked, target: Alphabet) -> Masked:
    """A model makes a sentence of a clause. It gets back the clause's own start and end."""
    text = translation.text
    if part.continues and part.source.text[0] not in ",;:":
        text = text.lstrip(",;: ") or text
    first, source_first = _FIRST_WORD.match(text), _FIRST_WORD.match(part.source.text)
    if part.continues and first and first[1].istitle() and not (source_first and source_first[1].istitle()):
        usual = usual_case(first[1], target)
        if len(target.encode(usual)) == 2:  # of a word in several pieces, the vocabulary says too little
            text = text[: first.start(1)] + usual + text[first.end(1) :]
    if part.ending is not None and (final := _FINAL_MARK.search(text, max(0, len(text) - 16))):
        ending = part.ending.translate(_NARROW)
        if not sentence_gap(target.lang):
            ending = ending.translate(_WIDE)
        rest = text[final.end() :]
        if final["stop"] or (not final[0] and not text.endswith(tuple(",;:，；："))):
            text = text[: final.start()] + rest + ending
    return Masked(text, translation.spans)
