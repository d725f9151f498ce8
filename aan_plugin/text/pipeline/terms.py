"""Ways to get a glossary's target terms into a translation that lacks them, from the gentlest to the surest.

1. The model is shown the target term in the source's place. It copies it, and makes the words around it agree.
2. The term is scored after each word of the translation, and the search is forced up to where it is likeliest.
3. The term is masked, and so is carried over as any span is.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from aan_plugin.text.pipeline.alphabet import UNKNOWN_MARK, Alphabet
from aan_plugin.text.pipeline.glossary import Glossary, Term, lacking
from aan_plugin.text.pipeline.masks import MASK, UNSPACED, WORD, Masked, Span
from aan_plugin.text.pipeline.parts import Draft, Part, Searcher
from aan_plugin.text.pipeline.placeholders import Supply
from aan_plugin.text.pipeline.sentences import with_placeholders

_WORD_START = re.compile(rf"(?<!\S)[(\[\"“„«]*(?=\w)|(?=[{UNSPACED}])")
_MOST_PLACES = 60  # that are scored for one term


def missing_terms(part: Part, translation: str) -> list[str]:
    """Of the target terms that the model was shown. A part that was cut from another may have only some of them."""
    wanted = list(part.terms)
    for absent in lacking(part.terms, part.source.text):
        wanted.remove(absent)
    return lacking(wanted, translation)


def with_targets_shown(part: Part, terms: Sequence[Term]) -> Part:
    text = part.source.text
    for term in reversed(terms):
        text = text[: term.start] + _as_written(term, text) + text[term.end :]
    return replace(part, source=Masked(text, part.source.spans), terms=tuple(term.target for term in terms), edited=())


def with_a_term_forced(drafts: Sequence[Draft], target: Alphabet, searcher: Searcher) -> list[Part]:
    """For each draft, a part that starts as its translation does and then has one more term."""
    starts = [_starts(draft, target) for draft in drafts]
    sources = [draft.ids for draft, own in zip(drafts, starts, strict=True) for _ in own]
    scores = iter(searcher.score(sources, [ids for own in starts for ids, _ in own]) if sources else ())
    parts = []
    for draft, own in zip(drafts, starts, strict=True):
        merits = [float(next(scores)[first:-1].sum()) for _, first in own]
        prefix = own[merits.index(max(merits))][0][:-1] if own else []
        parts.append(replace(draft.part, prefix=tuple(prefix), edited=()))
    return parts


def _starts(draft: Draft, target: Alphabet) -> list[tuple[list[int], int]]:
    """The ids of each start of the translation with the first missing term after it, and where the term's begin."""
    source, text = draft.part.source.text.lower(), draft.outputs[0].text
    term = min(missing_terms(draft.part, text), key=lambda each: source.find(each.lower()))
    share = source.find(term.lower()) / len(source)
    places = [word.end() for word in _WORD_START.finditer(text) if not text.startswith(term, word.end())]
    starts = []
    for place in sorted(places, key=lambda place: abs(place / len(text) - share))[:_MOST_PLACES]:
        before = text[:place]
        ids = target.encode(before + (term if before.strip() else term[0].upper() + term[1:]))
        if UNKNOWN_MARK not in before and target.knows(term):
            starts.append((ids, len(target.encode(before.rstrip())) - 1))
    return starts


def with_terms_masked(draft: Draft, supply: Supply) -> Part:
    """Those that the translation lacks. The model reads each one itself first, if it can."""
    part = draft.part
    missing = set(missing_terms(part, draft.outputs[0].text))
    shown = Glossary((term, term) for term in part.terms).find(part.source.text)
    spans = [(*term[:2], _span(term, part.source.text)) for term in shown if term.target in missing]
    left = tuple(term for term in part.terms if term not in missing)
    return with_placeholders(replace(part, source=part.source.replace(spans), terms=left, prefix=(), edited=()), supply)


def with_protected_terms(part: Part, glossary: Glossary, supply: Supply) -> tuple[Part, list[str]]:
    """A source term that is or holds a protected span, as `Node.js` does, becomes a span of its target term.

    One inside a longer span, such as an address, or in the format's own markup, is left alone.
    """
    source = part.source
    if not source.spans:
        return part, []
    text, offsets, spans = "", {}, iter(source.spans)  # the offsets in `source.text`, by those in `text`
    for offset, character in enumerate(source.text):
        offsets[len(text)] = offset
        span = next(spans) if MASK.match(character) else None
        text += span.text if span and span.text and not (span.markup or span.tag) else character
    offsets[len(text)] = len(source.text)
    found = [term for term in glossary.find(text) if term.start in offsets and term.end in offsets]
    found = [term for term in found if MASK.search(source.text, offsets[term.start], offsets[term.end])]
    if not found:
        return part, []
    items: list[str | Span] = []
    ends = [0, *(offsets[at] for term in found for at in term[:2]), len(source.text)]
    pieces = source.share(source.text[start:end] for start, end in pairwise(ends))
    for number, piece in enumerate(pieces):
        items += [_span(found[number // 2], text)] if number % 2 else piece.items()
    return with_placeholders(replace(part, source=Masked.of(items)), supply), [term.target for term in found]


def _span(term: Term, text: str) -> Span:
    written = _as_written(term, text)
    return Span(written, WORD, reads_as=written if written.isalpha() else "")


def _as_written(term: Term, text: str) -> str:
    """With a capital, if it starts a sentence that has one."""
    starts_sentence = text[term.start].isupper() and not any(map(str.isalnum, text[: term.start]))
    is_ordinary = term.target.split()[0].islower()  # not a name such as iPhone
    return term.target[0].upper() + term.target[1:] if starts_sentence and is_ordinary else term.target
