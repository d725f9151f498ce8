"""For each failed check, other ways to put a part to the model. A repair yields its tries, the most hopeful first."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

from aan_plugin.text.pipeline.alphabet import Sides
from aan_plugin.text.pipeline.capitals import usual_case
from aan_plugin.text.pipeline.checks import Faults
from aan_plugin.text.pipeline.clauses import halved
from aan_plugin.text.pipeline.currencies import invented_currencies
from aan_plugin.text.pipeline.masks import CLOSER, MASK, OPENER, WORD, Masked, Span
from aan_plugin.text.pipeline.numbers import compare_numbers
from aan_plugin.text.pipeline.parts import Draft, Part
from aan_plugin.text.pipeline.placeholders import NUMBERS, Supply, lost_placeholders, placeholder_sightings
from aan_plugin.text.pipeline.renumbering import corrected, in_notation, plain_numbers
from aan_plugin.text.pipeline.sentences import cut_part, with_placeholders
from aan_plugin.text.pipeline.verdicts import TRUNCATED

Tries = Iterator[list[Part]]

_OTHER_PLACEHOLDERS = 2  # for one span, before the sentence is translated without it
_BANNED_REPEAT = 3  # pieces, at the first try
_QUOTE = re.compile('["“”„«»]')
_SPEECH = re.compile(r'["“][^"“”]*(?:\w|(?P<stop>[?!.]))["”](?= \w)')
_CURRENCY_SIGNS = ("$", "€", "£")
_PRICE = re.compile(r"[$€£] ?\d+(?:[.,]\d+)*|\d+(?:[.,]\d+)* ?[$€£]")
_CAPITALISED = re.compile(r"(?<=\W)[^\W\d_a-z][^\W\d_]+")
_HEADLINE = 0.7  # of its words are ordinary ones with a capital


class Repairs:
    """``may_cut`` is whether a sentence may be translated in parts."""

    def __init__(self, sides: Sides, supply: Supply, may_cut: bool) -> None:
        self._sides, self._supply, self._may_cut = sides, supply, may_cut

    def tries(self, draft: Draft, faults: Faults) -> Tries:
        """For the worst fault first."""
        remedies: dict[str, Sequence[Callable[[Draft], Tries]]] = {
            "empty": (self._as_sentence, self._by_clauses),
            "loop": (self._without_repeats,) if TRUNCATED in faults else (self._without_repeats, self._by_clauses),
            "untranslated": (self._without_quotes, self._as_sentence, self._by_clauses),
            "incomplete": (self._by_clauses, self._as_sentence),
            "number": (
                self._with_plain_numbers,
                self._with_numbers_corrected,
                self._with_numbers_masked,
                self._by_clauses,
            ),
            "unknown": (self._without_unknown,),
            "placeholder": (self._with_other_placeholders,),
            "markup": (self._by_elements,),
        }
        worst_first = sorted(faults, key=lambda name: -faults[name])
        repairs = dict.fromkeys(repair for name in worst_first for repair in remedies.get(name, ()))
        fresh = replace(draft, part=replace(draft.part, edited=(), prefix=()))
        return chain.from_iterable(repair(fresh) for repair in repairs)

    def _by_clauses(self, draft: Draft) -> Tries:
        halves = halved(draft.part.source.text, self._sides.source.lang) if self._may_cut else []
        if len(halves) > 1:
            yield [with_placeholders(part, self._supply) for part in cut_part(draft.part, halves)]

    def _by_elements(self, draft: Draft) -> Tries:
        """Cut after each element but the last, so that each has words, and keeps its own."""
        source = draft.part.source
        masks = zip(MASK.finditer(source.text), source.spans, strict=True)
        tags = [mask for mask, span in masks if span.tag and span.text and not span.lone]
        last_opener = max((mask.start() for mask in tags if mask[0] == OPENER), default=0)
        closers = [mask for mask in tags if mask[0] == CLOSER and mask.start() < last_opener]
        after_elements = [len(source.text) - len(source.text[mask.end() :].lstrip(CLOSER + ",;:")) for mask in closers]
        at_every_tag = [mask.start() if mask[0] == OPENER else mask.end() for mask in tags]
        for cuts in filter(None, (after_elements, at_every_tag)):
            texts = [source.text[start:end] for start, end in pairwise(sorted({0, *cuts, len(source.text)}))]
            yield [with_placeholders(part, self._supply) for part in cut_part(draft.part, texts, as_written=True)]

    def _as_sentence(self, draft: Draft) -> Tries:
        """A fragment or a headline, as the sentences that models are trained on."""
        part = draft.part
        text = re.sub(r"[^\W\d_]", lambda first: first[0].upper(), self._without_title_case(part.source.text), count=1)
        ending = part.ending
        if unfinished := re.search(rf"(?<=[\w{WORD}])[,;:]?(?=[ {CLOSER}]*$)", text):
            text = f"{text[: unfinished.start()]}.{text[unfinished.end() :]}"
            ending = unfinished[0] if ending is None else ending
        if text != part.source.text:
            yield [replace(part, source=Masked(text, part.source.spans), ending=ending)]

    def _without_title_case(self, text: str) -> str:
        usual = {word: usual_case(word, self._sides.source) for word in _CAPITALISED.findall(text)}
        is_headline = sum(map(str.islower, usual.values())) >= _HEADLINE * text.count(" ")
        return _CAPITALISED.sub(lambda word: usual[word[0]], text) if is_headline else text

    def _without_quotes(self, draft: Draft) -> Tries:
        """Models learn from their corpora to leave quotations as they are."""
        source = draft.part.source
        if speech := _SPEECH.match(source.text):  # without its quotes, it must still be told from its speaker
            if speech["stop"] and self._may_cut:
                texts = [speech[0], source.text[speech.end() :]]
                yield [self._unquoted(part) for part in cut_part(draft.part, texts)]
            elif not speech["stop"]:
                source = Masked(f"{speech[0]},{source.text[speech.end() :]}", source.spans)
        if _QUOTE.search(source.text):
            yield [self._unquoted(replace(draft.part, source=source))]

    def _unquoted(self, part: Part) -> Part:
        source = part.source

        def span(quote: re.Match[str]) -> Span:
            opens = source.text[quote.start() - 1 : quote.start()] in ("", " ", "(", "[", OPENER)
            return Span(quote[0], OPENER if opens else CLOSER)

        quotes = [(quote.start(), span(quote)) for quote in _QUOTE.finditer(source.text)]
        return with_placeholders(replace(part, source=source.hide(quotes)), self._supply)

    def _without_repeats(self, draft: Draft) -> Tries:
        for size in range((draft.part.no_repeat_ngram_size or _BANNED_REPEAT + 1) - 1, 1, -1):
            yield [replace(draft.part, no_repeat_ngram_size=size)]

    def _without_unknown(self, draft: Draft) -> Tries:
        yield [replace(draft.part, ban_unknown=True)]

    def _with_plain_numbers(self, draft: Draft) -> Tries:
        source = draft.part.source
        if (text := plain_numbers(source.text, self._sides.langs[0])) != source.text:
            yield [replace(draft.part, source=Masked(text, source.spans))]

    def _with_numbers_corrected(self, draft: Draft) -> Tries:
        """The same translations and scores, with the right number in the place of each wrong one."""
        texts = [self._corrected(draft, output.text) for output in draft.outputs]
        if texts[0] != draft.outputs[0].text:
            encode = self._sides.target.encode
            outputs = zip(draft.outputs, texts, strict=True)
            yield [
                replace(draft.part, edited=tuple(old._replace(text=text, ids=encode(text)) for old, text in outputs))
            ]

    def _corrected(self, draft: Draft, translation: str) -> str:
        source, langs = draft.part.shown, self._sides.langs
        right = corrected(source, translation, langs) or translation
        if self._has_bare_amounts(draft):
            for start, end in reversed(invented_currencies(source, right, langs)):
                before, after = right[:start], right[end:]
                right = before.rstrip() + after if before.rstrip()[-1:].isdigit() else before + after.lstrip()
        return right

    @staticmethod
    def _has_bare_amounts(draft: Draft) -> bool:
        """Whether all its numbers are placeholders, whose currency the model was not shown and so can only guess."""
        return not any(character.isdigit() or character in _CURRENCY_SIGNS for character in draft.part.source.text)

    def _with_numbers_masked(self, draft: Draft) -> Tries:
        """The model is shown a short number for each one that it got wrong, and never sees the real one."""
        part, langs = draft.part, self._sides.langs
        text, found = part.source.text, draft.outputs[0].text
        for word in part.placeholders.values():
            for sighting in placeholder_sightings(word, found):
                found = found[: sighting.start()] + " " * len(sighting[0]) + found[sighting.end() :]
        missing = compare_numbers(text, found, langs).missing
        wrong = [(number.start, number.end) for number in missing]
        verbatim = {(number.start, number.end) for number in missing if number.kind != "amount"}
        if invented_currencies(text, found, langs):
            prices = [price.span() for price in _PRICE.finditer(text)]
            wrong = prices + [(a, b) for a, b in wrong if not any(start < b and a < end for start, end in prices)]
        written = {at: text[slice(*at)] if at in verbatim else in_notation(text[slice(*at)], langs) for at in wrong}
        spans = [(*at, Span(written[at], WORD, reads_as=NUMBERS[0])) for at in sorted(wrong)]
        if spans:
            yield [with_placeholders(replace(part, source=part.source.replace(spans)), self._supply)]

    def _with_other_placeholders(self, draft: Draft) -> Tries:
        part = draft.part
        lost = lost_placeholders(part.placeholders, part.shown, draft.outputs[0].text)
        if not lost:
            return
        kept = {number: word for number, word in part.placeholders.items() if number not in lost}
        tried = part.tried | {*part.placeholders.values()}
        for _ in range(_OTHER_PLACEHOLDERS):
            if others := self._supply.choose(part.source, lost, tried):
                yield [replace(part, placeholders=kept | others, tried=tried)]
                tried |= {*others.values()}
        yield [replace(part, placeholders=kept, tried=tried)]
