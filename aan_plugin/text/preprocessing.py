"""Writes text as a model's training text was written, and turns the model's output back into plain text."""

import re
from collections.abc import Callable

from aan_plugin.caching import cached_property
from aan_plugin.text import moses
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.vocabulary import Vocabulary

# What Moses' normalize-punctuation and replace-unicode-punctuation make of typographic marks.
_PLAIN_MARKS = {
    **dict.fromkeys("“”„«»「」《》", '"'),
    **dict.fromkeys("‘’‚´`", "'"),
    **dict(zip("，、。？！：；（）％–", ",,.?!:;()%-", strict=True)),
    "—": " - ",
    "…": "...",
}
_TYPOGRAPHIC_MARK = re.compile(f"[{''.join(_PLAIN_MARKS)}]")
# A sentence's start, the marks that open it, and its first word.
_FIRST_WORD = re.compile(r"((?:^|(?<= )[.!?] )(?:&#?\w+;|\W)*)(\w*)")


class Preprocessor:
    """``hyphens`` is how Moses tokens write one inside a word: "-", "@-@" or `moses.COMPOUND_MARK`."""

    def __init__(self, lang: str, conventions: Conventions, vocabulary: Vocabulary | None, hyphens: str) -> None:
        self.lang, self.conventions, self._vocabulary, self._hyphens = lang, conventions, vocabulary, hyphens
        if conventions.tokenizer != "none":
            moses.load_tokenizer(lang)  # not on first use: a process forked during an import cannot finish it

    def in_language(self, lang: str) -> "Preprocessor":
        if lang == self.lang or self.conventions.tokenizer == "none":
            return self
        return Preprocessor(lang, self.conventions, self._vocabulary, self._hyphens)

    @cached_property
    def _plain_marks(self) -> dict[int, str]:
        return {} if self._vocabulary is None else _missing_marks(self._vocabulary, self.conventions)

    def apply(self, text: str, segment: Callable[[str], list[str]]) -> str:
        """The steps of the Moses pipeline, in its order. ``segment`` cuts a word into pieces."""
        case, tokenizer = self.conventions.case, self.conventions.tokenizer
        if _TYPOGRAPHIC_MARK.search(text) and (plain := text.translate(self._plain_marks)) != text:
            text = " ".join(plain.split())
        if tokenizer != "none":
            text = moses.tokenize(text, self.lang, self._hyphens == "@-@")
        if tokenizer == "moses-no-escape":
            text = moses.unescape(text)
        if case == "lower":
            text = text.lower()
        elif case == "true":
            text = _FIRST_WORD.sub(lambda found: found[1] + self._usual_case(found[2], segment), text)
        if tokenizer != "none" and self._hyphens == moses.COMPOUND_MARK:
            text = moses.split_compounds(text)
        return text

    def undo(self, text: str) -> str:
        """Lower-cased text stays so: nothing tells where its capitals were."""
        if self.conventions.case == "true":
            text = _FIRST_WORD.sub(lambda found: found[1] + found[2][:1].title() + found[2][1:], text)
        return text if self.conventions.tokenizer == "none" else moses.detokenize(text, self.lang)

    def _usual_case(self, word: str, segment: Callable[[str], list[str]]) -> str:
        """A truecaser gives a sentence's first word its commonest form, which the dictionary's counts still show."""
        known = self._vocabulary
        if known is None or not word.istitle():
            return word
        return min(word.lower(), word, key=lambda form: sum(map(known.cost, segment(form))))


def _missing_marks(vocabulary: Vocabulary, conventions: Conventions) -> dict[int, str]:
    """The typographic marks that the model has never seen, each with its plain twin, if it has seen that."""
    alphabet = set("".join(vocabulary.usage))
    if conventions.tokenizer == "moses" and "&" in alphabet:
        alphabet |= {'"', "'"}
    return {
        ord(mark): plain
        for mark, plain in _PLAIN_MARKS.items()
        if mark not in alphabet and set(plain.strip()) <= alphabet
    }
