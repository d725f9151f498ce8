"""A text's length in a measure that languages share: about the letters that it would have in English."""

import re

# Letters for each letter of English. Those of cs, de, fi, lv, ru and tr were counted in WMT17's development sets.
_WORDINESS = {"cs": 0.94, "de": 1.14, "fi": 1.11, "lv": 1.02, "ru": 1.03, "tr": 1.03, "en": 1.0}
_OTHER_LANGUAGES = (0.8, 1.25)  # the least and the most that is assumed of them
# Rough weights for the scripts whose letters say more than Latin ones.
_DENSE_SCRIPTS = (
    (re.compile(r"[\u3400-\u9fff\U00020000-\U0003ffff]"), 3.0),  # Han
    (re.compile(r"[\uac00-\ud7af\u1200-\u137f]"), 2.2),  # Hangul and Ethiopic
    (re.compile(r"[\u3040-\u30ff\u0590-\u06ff]"), 1.25),  # kana, Hebrew and Arabic
)
_NOT_LETTERS = re.compile(r"[^\w\u0900-\u0eff]+")  # the vowel signs of India's and Thailand's scripts count


def length(text: str) -> float:
    letters = _NOT_LETTERS.sub("", text)
    if max(letters, default="") < "\u0590":
        return len(letters)
    return len(letters) + sum((weight - 1) * len(script.findall(letters)) for script, weight in _DENSE_SCRIPTS)


def expected_length(source: str, langs: tuple[str, str]) -> float:
    """Of its translation. For a language that was not counted, it errs on the short side."""
    least, most = _OTHER_LANGUAGES
    return length(source) * _WORDINESS.get(langs[1], least) / _WORDINESS.get(langs[0], most)
