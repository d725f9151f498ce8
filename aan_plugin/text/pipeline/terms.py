"""Ways to get a glossary's target terms into a translation that lacks them, from the gentlest to the surest.

1. The translation is forced to start so that it has the term (forcing.py).
2. The model is shown the target term in the source term's place, for it to copy.
3. The term is masked, and so is carried over as any span is.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from aan_plugin.text.pipeline.glossary import Glossary, Term, lacking, sighting
from aan_plugin.text.pipeline.masks import MASK, OPENER, WORD, Masked, Span
from aan_plugin.text.pipeline.parts import Part
from aan_plugin.text.pipeline.placeholders import Supply
from aan_plugin.text.pipeline.sentences import with_placeholders


def with_terms(part: Part, found: Sequence[Term]) -> Part:
    return replace(part, terms=tuple((part.source.text[term.start : term.end], term.target) for term in found))


def terms_of(part: Part) -> list[Term]:
    """Found again, since a repair may have changed its text, or cut it from a longer one."""
    found = Glossary(part.terms).find(part.source.text) if part.terms else []
    return [term for term in found if term not in dict(part.spared)]


def missing_terms(part: Part, translation: str) -> list[str]:
    for word, target in part.inflected:
        translation = sighting(word, False).sub(target.replace("\\", r"\\"), translation)
    return lacking([term.target for term in terms_of(part)], translation)


def with_term_replaced(text: str, term: Term, other: str) -> str:
    """Tags among the term's words go around it."""
    masks = "".join(MASK.findall(text, term.start, term.end))
    after = masks.lstrip(OPENER)
    before = masks[: len(masks) - len(after)]
    return text[: term.start] + before + other + after + text[term.end :]


def with_targets_shown(part: Part) -> Part:
    text, found = part.source.text, terms_of(part)
    for term in reversed(found):
        text = with_term_replaced(text, term, _as_written(term, text))
    terms = tuple((term.target, term.target) for term in found)
    return replace(part, source=Masked(text, part.source.spans), terms=terms, prefix=(), edited=())


def with_terms_masked(part: Part, supply: Supply) -> Part:
    """The model reads each target term itself first, if it can."""
    part = with_targets_shown(part)
    spans = [(term.start, term.end, _span(term, part.source.text)) for term in terms_of(part)]
    return with_placeholders(replace(part, source=part.source.replace(spans), terms=(), prefix=(), edited=()), supply)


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
    found = [term for term in found if not MASK.search(text, term.start, term.end)]  # it has no tag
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
