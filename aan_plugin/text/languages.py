"""One spelling for a language, whichever code names it."""

import re

# Of the languages that some tokeniser or splitter has rules for. The Chinese ones are all written alike.
_OTHER_CODES = {
    "zh": "zho chi cn cmn yue wuu lzh hak nan gan zhs zht", "ja": "jpn jp", "ko": "kor",
    "ar": "ara arb", "bs": "bos", "ca": "cat", "cs": "ces cze", "da": "dan", "de": "deu ger", "el": "ell gre",
    "en": "eng", "es": "spa", "et": "est", "fi": "fin", "fr": "fra fre", "ga": "gle", "hi": "hin", "hr": "hrv",
    "hu": "hun", "is": "isl", "it": "ita", "lt": "lit", "lv": "lav lvs", "nb": "nob", "nl": "nld dut", "nn": "nno",
    "no": "nor", "pl": "pol", "pt": "por", "ro": "ron rum", "ru": "rus", "sk": "slk", "sl": "slv", "sr": "srp",
    "sv": "swe", "ta": "tam", "tr": "tur", "uk": "ukr",
}  # fmt: skip
_TWO_LETTERS = {other: lang for lang, others in _OTHER_CODES.items() for other in others.split()}


def base_language(code: str) -> str:
    """`zh` for ZH, cmn, zh_CN or zho_Hans. Any other code only loses its capitals, region and script."""
    base = re.split("[-_]", code)[0].lower()
    return _TWO_LETTERS.get(base, base)
