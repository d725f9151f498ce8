"""Tells where a glossary's term is another part of speech than its row means, as "meeting" is in "They are meeting".

The row's noun would leave such a sentence without its verb. Two signs must agree: the target term is much less likely
in its place than as the translation of the source term alone, and the model's own word is of another kind.
That word's letter case shows its kind where nouns have capitals. Elsewhere it must be no likely translation of the
source term alone.
"""

from typing import NamedTuple

_CAPITALISES_NOUNS = ("de", "lb")
# In nats. The bounds were chosen on newstest2013.
_MISFIT, _CLEAR_MISFIT = -3.0, -5.0
_OTHER_WORD = -3.0


class Replacement(NamedTuple):
    """A target ``term`` in the place of the model's ``own`` word, after the text ``before``.

    Attributes:
        in_place: the term's log-probability there.
        term_alone, own_alone: each one's log-probability as the translation of the source term alone.
    """

    before: str
    term: str
    own: str
    in_place: float
    term_alone: float
    own_alone: float

    def changes_word_class(self, lang: str) -> bool:
        fit = self.in_place - self.term_alone
        if lang in _CAPITALISES_NOUNS and any(map(str.isalnum, self.before)):
            if not self.own.islower():
                return False
            if self.term[0].isupper():
                return fit < _MISFIT
        return fit < _CLEAR_MISFIT and self.own_alone < _OTHER_WORD
