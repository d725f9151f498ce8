"""Tells where a glossary's term is another part of speech than its row means, as "meeting" is in "They are meeting".

The row's noun would leave such a sentence without its verb. Two signs must agree, since each alone also marks some
nouns. The target term is much less likely in its place than as the translation of the source term alone. And the text
shows another class: by the case of the model's own word where nouns have capitals, or else by the source's word before.
"""

import re
from typing import NamedTuple

_MISFIT = -3.0  # nats; chosen on newstest2013
_CAPITALISES_NOUNS = ("de", "lb")
_BEFORE_A_VERB = {
    "en": re.compile(
        r"(\b(I|we|you|they|who|to|not|please|can|cannot|could|may|might|must|shall|should|will|would|am|are|were)"
        r"|n['’]t|['’](ll|re|m)) $",
        re.IGNORECASE,
    )
}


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
    if fit >= _MISFIT or not (source.text.isalpha() and source.text.islower()):  # a phrase or a name is what it says
        return False
    if own.lang in _CAPITALISES_NOUNS and not own.starts_sentence:
        if not own.text.islower():
            return False
        if term[0].isupper():
            return True
    cue = _BEFORE_A_VERB.get(source.lang)
    return bool(cue and cue.search(source.before))
