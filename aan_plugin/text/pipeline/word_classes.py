"""Tells where a glossary's term is another part of speech than its row means, as "meeting" is in "They are meeting".

The row's noun would leave such a sentence without its verb. There are three signs, and two must agree, since each alone
also marks some nouns:

- The target term is much less likely in its place than as the translation of the source term alone.
- The model's own word has no capital, in a language whose nouns have one.
- The source's word follows one that verbs follow.
"""

import re
from typing import NamedTuple

_MISFIT = -3.0  # nats; chosen on newstest2013
_LONGEST_ARTICLE = 3  # letters; one is sometimes taken for the word of its noun
_CAPITALISES_NOUNS = ("de", "lb")
# Both read a sentence up to the word's end, with its first letter in lower case.
_VERB = {
    "en": re.compile(
        r"(\b(I|we|they|who|to|not|please|can|cannot|could|may|might|must|shall|should|will|would)|n['’]t|['’]ll"
        r"|(^i|^you|(,|\b(if|when|that|and|as|do|did|can|could|will|would)) you)) \w+$"
        r"|(\b(am|are|were)|['’](re|m)) \w+ing$"
    )
}
_NOUN = {"en": re.compile(r"\b(the|an?|my|your|our|their|its) \w+$")}


class Word(NamedTuple):
    """A word, and its sentence up to it."""

    text: str
    before: str
    lang: str

    @property
    def starts_sentence(self) -> bool:
        return not any(map(str.isalnum, self.before))


def is_other_class(source: Word, own: Word, term: str, fit: float) -> bool:
    """Whether the target ``term`` cannot stand for ``source`` in the place of the model's ``own`` word.

    ``fit`` is the term's log-probability there, less that as the translation of ``source`` alone.
    """
    sentence = source.before[:1].lower() + source.before[1:] + source.text
    is_phrase_or_name = not (source.text.isalpha() and source.text.islower())
    if is_phrase_or_name or (source.lang in _NOUN and _NOUN[source.lang].search(sentence)):
        return False
    shows_nouns = own.lang in _CAPITALISES_NOUNS and not own.starts_sentence
    if shows_nouns and not own.text.islower():
        return False
    follows_cue = source.lang in _VERB and bool(_VERB[source.lang].search(sentence))
    lacks_capital = shows_nouns and term[0].isupper() and len(own.text) > _LONGEST_ARTICLE
    return sum([fit < _MISFIT, lacks_capital, follows_cue]) >= 2
