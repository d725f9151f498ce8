"""Tells where a glossary's term is another part of speech than its row means, as "meeting" is in "They are meeting".

The row's noun would leave such a sentence without its verb. There are three signs, and two must agree, since each alone
also marks some nouns:

- The target term is much less likely in its place than as the translation of the source term alone.
- The model's own word has no capital, in a language whose nouns have one.
- The source's word follows one that verbs follow.

The last is enough where the model's word has the term's stem, as "commandons" has that of "commande": the term then
seems likely even in a verb's place.
"""

import re
from typing import NamedTuple

_MISFIT = -3.0  # nats; chosen on newstest2013
_LONGEST_ARTICLE = 3  # letters; one is sometimes taken for the word of its noun
_SHORTEST_STEM = 4  # letters
_CAPITALISES_NOUNS = ("de", "lb")
_FIRST_LETTER = re.compile(r"(^|[^\w\s'’] ?|(^| )['’])\w")  # of a sentence, a quotation or the like
# Cues read a sentence up to the word's end, with its first letters in lower case, so that "the May meeting" has none.
_VERB = {
    "en": re.compile(
        r"(\b([Ii]|we|you|they|who|to|not|please|can|cannot|could|may|might|must|shall|should|will|would)"
        r"|n['’]t|['’]ll) \w+$"
        r"|(\b(am|are|were)|['’](re|m)) \w+ing$"
    )
}
# After these, "you" is an object.
_GIVING = (
    "allow|ask|bring|brought|buy|charg|cost|den[iy]|earn|gave|get|giv|got|grant|lend|offer|ow|paid|pay|provid|sav"
    "|send|sent|show|taught|teach|thank|wish"
)
_NOUN = {"en": re.compile(rf"\b(the|an?|my|your|our|their|its|his|({_GIVING})(e?[dns]?|ing) you) \w+$")}


class Word(NamedTuple):
    """A word, and its sentence up to it."""

    text: str
    before: str
    lang: str

    @property
    def starts_sentence(self) -> bool:
        return not any(map(str.isalnum, self.before))

    @property
    def shows_if_noun(self) -> bool:
        return self.lang in _CAPITALISES_NOUNS and not self.starts_sentence

    def follows(self, cues: dict[str, re.Pattern[str]]) -> bool:
        before = _FIRST_LETTER.sub(lambda letter: letter[0].lower(), self.before)
        return self.lang in cues and bool(cues[self.lang].search(before + self.text))


def is_no_noun_for(source: Word, own: Word, term: str) -> bool:
    """Whether the source has a noun for certain, and the model's ``own`` word is none."""
    return _lacks_capital(own, term) and source.follows(_NOUN)


def is_other_class(source: Word, own: Word, term: str, fit: float) -> bool:
    """Whether the target ``term`` cannot stand for ``source`` in the place of the model's ``own`` word.

    ``fit`` is the term's log-probability there, less that as the translation of ``source`` alone.
    """
    is_phrase_or_name = not (source.text.isalpha() and source.text.islower())
    if is_phrase_or_name or source.follows(_NOUN) or (own.shows_if_noun and not own.text.islower()):
        return False
    follows_cue = source.follows(_VERB)
    if follows_cue and len(term) > _SHORTEST_STEM and own.text.startswith(term[:-1]):
        return True
    return sum([fit < _MISFIT, _lacks_capital(own, term), follows_cue]) >= 2


def _lacks_capital(own: Word, term: str) -> bool:
    return own.shows_if_noun and own.text.islower() and term[0].isupper() and len(own.text) > _LONGEST_ARTICLE
