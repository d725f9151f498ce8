"""The scripts of words and of languages, each named as the Unicode names of its letters begin."""

import unicodedata
from functools import cache

# Where CLDR's English name for a script is not the first word of its letters' names.
_LETTER_NAMES = {
    "Beng": {"BENGALI"},
    "Hans": {"CJK"},
    "Hant": {"CJK"},
    "Jpan": {"CJK", "HIRAGANA", "KATAKANA"},
    "Kore": {"CJK", "HANGUL"},
    "Orya": {"ORIYA"},
}


def script_of(word: str) -> str:
    """That of its first letter, in the letter's usual width and style."""
    return unicodedata.name(unicodedata.normalize("NFKC", word[0])[0], "").partition(" ")[0]


@cache
def usual_scripts(language: str) -> frozenset[str]:
    """For a language that the identifier knows."""
    import langcodes  # both are slow to import
    from babel import Locale

    script = langcodes.Language.get(language).maximize().script or ""
    return frozenset(_LETTER_NAMES.get(script) or Locale("en").scripts.get(script, "").upper().split()[:1])
