"""One spelling for a language, whichever code names it."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

# Where we differ from CLDR. The Chinese ones are all written alike, and `src` is more often "source" than Sardinian.
_OTHER_CODES = {
    "zh": "cn yue wuu lzh hak nan gan zhs zht zt",
    "ja": "jp",
    "pt": "pb pob",
    "tl": "tgl",
    "tw": "twi",
    "src": "src",
}
_EXCEPTIONS = {other: lang for lang, others in _OTHER_CODES.items() for other in others.split()}
# `base_language` reads these as `zh` or `pt`, since they are split alike. To a user they are not the same.
# `zt` and `pb` are LibreTranslate's, and `pob` is OPUS-MT's.
_KINDS = {"zhs": "zh-Hans", "zht": "zh-Hant", "zt": "zh-Hant", "pb": "pt-BR", "pob": "pt-BR"} | {
    code: code for code in ("yue", "wuu", "lzh", "hak", "nan", "gan")
}
_NO_REGION = "XX"
_MOST_CACHED = 4096  # codes, which clients may make up


@lru_cache(_MOST_CACHED)
def base_language(code: str) -> str:
    """`zh` for ZH, cmn, zh_CN or zho_Hans. A language without two letters keeps its code, in lower case."""
    base = re.split("[-_]", code)[0].lower()
    if base in _EXCEPTIONS:
        return _EXCEPTIONS[base]
    return _two_letters(base) if re.fullmatch("[a-z]{3}", base) else base


def _two_letters(code: str) -> str:
    import langcodes  # slow to import, and most models have two-letter codes

    standard = langcodes.standardize_tag(code, macro=True)
    return standard if len(standard) == 2 else code


def standard_code(code: str) -> str:
    """As BCP 47 spells it: `de` for DE or deu, `pt-BR` for pt_br, `zh-Hant` for zho_Hant, `en` for mBART's en_XX."""
    first, *variants = re.split("[-_]", code)
    language = _KINDS.get(first.lower()) or base_language(first)
    spelt = (variant.title() if len(variant) == 4 else variant.upper() for variant in variants)
    return "-".join([language, *(variant for variant in spelt if variant != _NO_REGION)])


def is_language(tag: str) -> bool:
    """False for the tags of MADLAD-400's other tasks, such as `en_xx_simple`."""
    return "_xx_" not in tag


def matching(asked: str, offered: Collection[str], to_write: bool = False) -> set[str]:
    """The standard codes that a user may mean. `en-US` finds `en` and `pt` finds `pt-BR`, but `pt-PT` does not.

    Of several, CLDR's likely script decides: `zh` finds `zh-Hans`. A model of plain `zh` may read `zh-Hant`,
    but is not taken ``to_write`` it.
    """
    code = standard_code(asked)
    if code in offered:
        return {code}
    ours = _subtags(code)
    alike = [other for other in offered if _agree(ours, _subtags(other))]
    if to_write and ours.script:
        alike = [other for other in alike if _subtags(other).likely_script == ours.script]

    def distance(other: str) -> tuple[bool, bool, bool]:
        theirs = _subtags(other)
        return (
            theirs.language != ours.language,
            theirs.likely_script != ours.likely_script,
            theirs.region != ours.region,
        )

    least = min(map(distance, alike), default=None)
    return {other for other in alike if distance(other) == least}


def is_written_alike(code: str, other: str) -> bool:
    """Whether two standard codes name one language in one script, whatever their regions."""
    ours, theirs = _subtags(code), _subtags(other)
    return (ours.current, ours.likely_script) == (theirs.current, theirs.likely_script)


class _Subtags(NamedTuple):
    """``script`` is named, or is implied by the region. ``current`` is the language's code in CLDR: `he` for iw."""

    language: str
    current: str
    script: str | None
    likely_script: str | None
    region: str | None


@lru_cache(_MOST_CACHED)
def _subtags(code: str) -> _Subtags:
    import langcodes

    language = code.partition("-")[0]
    try:
        tag = langcodes.Language.get(code)
    except ValueError:  # a model's own name for a language, such as `source`
        return _Subtags(language, language, None, None, code.partition("-")[2] or None)
    likely_script = tag.maximize().script
    script = likely_script if tag.script or tag.territory else None
    current = "no" if tag.language == "nb" else tag.language or language
    return _Subtags(language, current, script, likely_script, tag.territory)


def _agree(ours: _Subtags, theirs: _Subtags) -> bool:
    """Whether they name one language, no two scripts, and no two regions."""
    pairs = (ours.script, theirs.script), (ours.region, theirs.region)
    return ours.current == theirs.current and all(one == other for one, other in pairs if one and other)


def language_name(code: str) -> str:
    """The English name for a standard code, or failing that the code."""
    from babel import Locale

    english = Locale("en")
    language, *variants = code.split("-")
    name = english.languages.get(language)
    if name is None:
        return code
    details = [english.scripts.get(variant) or english.territories.get(variant, variant) for variant in variants]
    return f"{name} ({', '.join(details)})" if details else name
