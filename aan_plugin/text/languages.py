"""One spelling for a language, whichever code names it."""

import re
from collections.abc import Collection
from functools import cache

# Where we differ from CLDR. The Chinese ones are all written alike, and `src` is more often "source" than Sardinian.
_OTHER_CODES = {"zh": "cn yue wuu lzh hak nan gan zhs zht", "ja": "jp", "tl": "tgl", "tw": "twi", "src": "src"}
_EXCEPTIONS = {other: lang for lang, others in _OTHER_CODES.items() for other in others.split()}
# `base_language` reads these as `zh`, since they are split alike. To a user they are not the same.
_KINDS_OF_CHINESE = {"zhs": "zh-Hans", "zht": "zh-Hant"} | {
    code: code for code in ("yue", "wuu", "lzh", "hak", "nan", "gan")
}
_WITH_SCRIPT = {"zh-CN": "zh-Hans-CN", "zh-SG": "zh-Hans-SG", "zh-TW": "zh-Hant-TW", "zh-HK": "zh-Hant-HK"}
_NO_REGION = "XX"


def base_language(code: str) -> str:
    """`zh` for ZH, cmn, zh_CN or zho_Hans. A language without two letters keeps its code, in lower case."""
    base = re.split("[-_]", code)[0].lower()
    if base in _EXCEPTIONS:
        return _EXCEPTIONS[base]
    return _two_letters(base) if re.fullmatch("[a-z]{3}", base) else base


@cache
def _two_letters(code: str) -> str:
    import langcodes  # slow to import, and most models have two-letter codes

    standard = langcodes.standardize_tag(code, macro=True)
    return standard if len(standard) == 2 else code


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
    language = code.partition("-")[0]
    alike = (other for other in offered if other.partition("-")[0] == language)
    return {other for other in alike if _agree(code, other)}


def _agree(code: str, other: str) -> bool:
    """Whether they name no two scripts, and no two regions."""
    ours, theirs = _variants(code), _variants(other)
    return all(ours[kind] == theirs[kind] for kind in ours.keys() & theirs.keys())


def _variants(code: str) -> dict[str, str]:
    variants = _WITH_SCRIPT.get(code, code).split("-")[1:]
    return {"script" if len(variant) >= 4 else "region": variant for variant in variants}
