"""Articles and prepositions that lose their vowel before another, as in "l'école" beside "le lycée"."""

import re
import unicodedata

_FULL_FORMS = {
    "ca": {"de l'": ("del", "de la"), "a l'": ("al", "a la"), "l'": ("el", "la"), "d'": ("de",)},
    "fr": {"de l'": ("du", "de la"), "à l'": ("au", "à la"), "l'": ("le", "la"), "d'": ("de",)}
    | {f"{stem}qu'": (f"{stem}que",) for stem in ("", "lors", "puis")},
    "it": {"l'": ("il", "lo", "la"), "un'": ("un", "uno", "una"), "d'": ("di",)}
    | {f"{stem}l'": (stem, f"{stem}lo", f"{stem}la") for stem in ("al", "dal", "del", "nel", "sul")},
}
_MAY_ELIDE = "aeiouyhœæ"  # the first letters of the next word
_MUST_ELIDE = {"fr": re.compile("(?!oui|onz)[aeiouœæ]")}


def is_elided(word: re.Match[str], lang: str) -> bool:
    """Whether an apostrophe joins it to the next word."""
    is_joined = re.match(r"['’]\w", word.string[word.end() : word.end() + 2])
    return bool(is_joined) and f"{word[0].lower()}'" in _FULL_FORMS.get(lang, ())


def leading_to(word: str, before: str, lang: str) -> list[str]:
    """The forms of ``before`` that ``word`` may follow. Spelling alone cannot always tell, so the model chooses."""
    letters = unicodedata.normalize("NFD", word.lower())
    may_elide, must_elide = letters[0] in _MAY_ELIDE, lang in _MUST_ELIDE and _MUST_ELIDE[lang].match(letters)
    apostrophe = "’" if "’" in before else "'"
    for short, full_forms in _FULL_FORMS.get(lang, {}).items():
        elided, full = short.replace("'", apostrophe), [f"{form} " for form in full_forms]
        if ending := re.search(rf"(?i)(?<![\w-])({'|'.join([elided, *full])})\Z", before):
            unelided = full if ending[0].lower() == elided else [ending[0]]
            forms = [elided] if must_elide else [elided, *unelided] if may_elide else unelided
            start, has_capital = before[: ending.start()], ending[0][0].isupper()
            return [start + (form[0].upper() + form[1:] if has_capital else form) for form in forms]
    return [before]
