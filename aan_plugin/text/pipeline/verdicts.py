"""Applies the checks to drafts, whose texts have placeholders in them."""

from collections.abc import Sequence

from aan_plugin.text.pipeline.checks import CHECKS, SLIGHT, Faults, Pair, check, loop, unknown, worst_of
from aan_plugin.text.pipeline.elements import enclosed_stretches
from aan_plugin.text.pipeline.masks import WORD
from aan_plugin.text.pipeline.parts import Draft
from aan_plugin.text.pipeline.placeholders import lost_placeholders, shown
from aan_plugin.text.pipeline.placing import count_words
from aan_plugin.text.pipeline.terms import missing_terms

TRUNCATED, TOO_LONG, MARKUP, GLOSSARY = "truncated", "too_long", "markup", "glossary"
UNWRITABLE = "unwritable"
WARNINGS = (*(each.__name__ for each in CHECKS), MARKUP, GLOSSARY, TRUNCATED, TOO_LONG, UNWRITABLE)
PLACEHOLDER = "placeholder"
"""A fault that calls for a repair but for no warning: the span is put into the translation in any case."""
TERM = "term"
"""A fault that keeps a repair from losing a glossary's term. The warning is given for the finished text."""


def faults_of(draft: Draft, langs: tuple[str, str], rank: int = 0) -> Faults:
    """Those of the draft's output of that rank."""
    if not draft.outputs:
        return {}
    part, output = draft.part, draft.outputs[rank]
    pair, lost = _pair(draft, rank, langs)
    faults = check(pair)
    if output.truncated:  # the user's limit explains what is missing
        faults = {name: faults[name] for name in (loop.__name__, unknown.__name__) if name in faults}
        faults[TRUNCATED] = sum(check(pair._replace(translation="")).values())
    if part.terms and (missing := missing_terms(part, output.text)):
        faults[TERM] = 100 * SLIGHT * len(missing)
    if part.source.spans:
        unshown = sum(span.mask == WORD for span in part.source.spans) - len(part.placeholders)
        if fault := 3 * SLIGHT * len(lost) + SLIGHT * max(unshown, 0):
            faults[PLACEHOLDER] = fault
        if not output.truncated and enclosed_stretches(part.source) > max(count_words(output.text), 1):
            faults[MARKUP] = 3 * SLIGHT
    return faults


def faults_of_all(drafts: Sequence[Draft], each: Sequence[Faults], langs: tuple[str, str]) -> Faults:
    """Those of a sentence that was searched in parts, given ``each`` one's own."""
    if len(drafts) == 1 or any(TRUNCATED in faults for faults in each):
        return worst_of(each, {})
    pairs = [_pair(draft, 0, langs)[0] for draft in drafts if draft.outputs]
    whole = Pair(" ".join(pair.source for pair in pairs), " ".join(pair.translation for pair in pairs), langs)
    return worst_of(each, check(whole) if pairs else {})


def _pair(draft: Draft, rank: int, langs: tuple[str, str]) -> tuple[Pair, list[int]]:
    """Also the spans whose placeholders were lost. One that left no trace is not held against the translation again."""
    part, translation = draft.part, draft.outputs[rank].text
    source = part.shown
    lost = lost_placeholders(part.placeholders, source, translation)
    if lost:
        seen = {number: word for number, word in part.placeholders.items() if word.lower() in translation.lower()}
        source = shown(part.source, seen)
    return Pair(source, translation, langs), lost
