"""One spelling for a language, whichever code names it."""

import re
from collections.abc import Collection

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
# `base_language` reads these as `zh`, since they are split alike. To a user they are not the same.
_KINDS_OF_CHINESE = {"zhs": "zh-Hans", "zht": "zh-Hant"} | {
    code: code for code in ("yue", "wuu", "lzh", "hak", "nan", "gan")
}
_NO_REGION = "XX"


def base_language(code: str) -> str:
    """`zh` for ZH, cmn, zh_CN or zho_Hans. Any other code only loses its capitals, region and script."""
    base = re.split("[-_]", code)[0].lower()
    return _TWO_LETTERS.get(base, base)


def standard_code(code: str) -> str:
    """As BCP 47 spells it: `de` for DE or deu, `pt-BR` for pt_br, `zh-Hant` for zho_Hant, `en` for mBART's en_XX."""
    first, *variants = re.split("[-_]", code)
    language = _KINDS_OF_CHINESE.get(first.lower()) or base_language(first)
    spelt = (variant.title() if len(variant) == 4 else variant.upper() for variant in variants)
    return "-".join([language, *(variant for variant in spelt if variant != _NO_REGION)])


def matching(asked: str, offered: Collection[str]) -> set[str]:
    """The standard codes that a user may mean. `en-US` finds `en` and `pt` finds `pt-BR`, but `pt-PT` does not."""
    code = standard_code(asked)
    if code in offered:
        return {code}
    language, *variants = code.split("-")
    alike = (other for other in offered if other.partition("-")[0] == language)
    return {other for other in alike if _agree(variants, other.split("-")[1:])}


def _agree(variants: list[str], others: list[str]) -> bool:
    """Whether they name no two scripts, and no two regions. A script has four letters."""
    return all(one == other or (len(one) == 4) != (len(other) == 4) for one in variants for other in others)
