"""Joins Moses tokens into text. The tokeniser forgets where the spaces were, so each mark gets its usual spacing.

Moses' own detokeniser knows ASCII alone, and writes "doesn ’ t", "10: 30", "km / h" and "5 €each".
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import Flag

# Slow to compile, and most jobs never need it.
HAN_OR_KANA = "[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"

_CLOSING = re.compile(r"[,.?!:;%‰)\]}…،؛؟।॥™®′″]+")
_OPENING = re.compile(r"[(\[{¿¡#]+")
_WIDE_MARK = re.compile("[\u3001-\u3004\u3008-\u301f\u30fb\uff01-\uff0f\uff1a-\uff20\uff5b-\uff65]+")
_LINKS = {"/", "\\", "_", "@", "\u200c", "\u200d"}
_ADDRESS_LINKS = {":", "?", "=", "&", "#", "%", "~", "+"}
_SCHEMES = {"http", "https", "ftp"}
# Each opening quotation mark, and those that close it in one language or another.
_QUOTES = {
    '"': '"”“',
    "'": "'’",
    "`": "`'",
    "„": '“”"',
    "“": '”“"',
    "”": "”",
    "‚": "‘’'",
    "‘": "’‘'",
    "’": "",
    "«": "»",
    "»": "«»",
    "‹": "›",
    "›": "‹",
}
_OPENS_IN = {"”": {"fi", "sv"}, "»": {"de", "da", "fi", "sv", "cs", "sl", "hr", "hu"}, "›": {"de", "da"}}
_CLITICS = {"s", "t", "d", "m", "n", "ll", "re", "ve"}
_ELIDED = {"c", "d", "j", "l", "m", "n", "o", "s", "t", "qu", "jusqu", "lorsqu", "puisqu", "aujourd"}
_INNER_APOSTROPHES = {"fr", "it", "ca", "ga", "tr", "uk", "be"}  # languages in which one between words is no quote
_CASE_ENDING = re.compile(r"n|s|t?[aä]|(?:ss|st|ll|lt|n)[aä]|lle|ksi|h?[aeiouyäö]{1,2}n")  # as in "EU:ssa"


class Glue(Flag):
    """The sides of a token that have no space."""

    NONE = 0
    LEFT = 1
    RIGHT = 2
    BOTH = 3


def join_tokens(tokens: Sequence[str], lang: str) -> str:
    """``tokens`` are unescaped, and ``lang`` is a bare code such as "en"."""
    parts: list[str] = []
    open_quotes: list[str] = []
    previous, in_address = Glue.RIGHT, False
    padded = ["", *tokens, ""]
    marks_left = Counter(token for token in tokens if token in _QUOTES)
    for before, token, after in zip(padded, tokens, padded[2:], strict=False):
        if token == ":" and before.lower() in _SCHEMES and after == "/":
            in_address = True
        if in_address and token in _ADDRESS_LINKS and (after == "/" or after[:1].isalnum()):
            glue = Glue.BOTH
        elif token in _QUOTES:
            marks_left[token] -= 1
            is_last = not any(marks_left[mark] for mark in _QUOTES[token])
            glue = _apostrophe(before, token, after, lang, open_quotes, is_last)
            glue = glue or _quote(before, token, after, lang, open_quotes, is_last)
        else:
            glue = _glue(before, token, after, lang)
        if Glue.RIGHT not in previous and Glue.LEFT not in glue:
            parts.append(" ")
            in_address = in_address and token == ":"
        parts.append(token)
        previous = glue
    return "".join(parts)


def _glue(before: str, token: str, after: str, lang: str) -> Glue:
    if token[0].isalnum():
        if re.match(HAN_OR_KANA, token) and re.match(HAN_OR_KANA, before[-1:]) and lang != "ko":
            return Glue.LEFT
        if token.endswith("'") and after[:1].isalpha():  # French "l'"
            return Glue.RIGHT
        return Glue.LEFT if token in "²³¹" else Glue.NONE
    after_number, before_number = before[-1:].isdecimal(), after[:1].isdecimal()
    if token in _LINKS or _WIDE_MARK.fullmatch(token) or (token in (":", "–") and after_number and before_number):
        return Glue.BOTH
    if token == ":" and lang in ("fi", "sv") and _CASE_ENDING.fullmatch(after) and not before.islower():
        return Glue.BOTH
    if token == "%" and lang == "tr" and before_number:
        return Glue.RIGHT
    if _CLOSING.fullmatch(token):
        return Glue.NONE if lang == "fr" and token in "?!:;%" else Glue.LEFT
    if _OPENING.fullmatch(token):
        return Glue.RIGHT
    if token == "°":
        return Glue.BOTH if after.rstrip(".") in ("C", "F") else Glue.LEFT
    if token[0] == "'" and token[1:2].isalpha():  # English "'s"
        return Glue.LEFT
    category = unicodedata.category(token[0])
    if category == "Sc" and before_number:
        return Glue.RIGHT
    return Glue.LEFT if category.startswith("M") else Glue.NONE


def _apostrophe(before: str, mark: str, after: str, lang: str, open_quotes: list[str], is_last: bool) -> Glue:
    """How an apostrophe is joined, or NONE if this is a quotation mark."""
    if mark not in "'’" or not before[-1:].isalnum():
        return Glue.NONE
    in_quotation = bool(open_quotes) and open_quotes[-1] in "'‘‚`"
    if after[:1].isalpha():
        is_clitic = after.lower().rstrip(".") in _CLITICS and (lang == "en" or not in_quotation)
        is_inner = lang in _INNER_APOSTROPHES and not in_quotation and (is_last or after.islower())
        if is_clitic or is_inner or before.lower() in _ELIDED:
            return Glue.BOTH
    is_possessive = lang == "en" and before.endswith("s") and is_last and not in_quotation
    return Glue.LEFT if is_possessive else Glue.NONE


def _quote(before: str, mark: str, after: str, lang: str, open_quotes: list[str], is_last: bool) -> Glue:
    """Keeps ``open_quotes`` up to date. ``is_last`` says that no later mark could close this one."""
    cannot_open = mark == "’" or (mark in _OPENS_IN and lang not in _OPENS_IN[mark])
    ends_speech = after in ("", ",", ".") or (lang == "en" and is_last and before == "," and after.islower())
    if open_quotes and mark in _QUOTES[open_quotes[-1]]:
        open_quotes.pop()
        glue = Glue.LEFT
    elif len(open_quotes) > 1 and mark in _QUOTES[open_quotes[-2]]:  # the inner one was never closed
        del open_quotes[-2:]
        glue = Glue.LEFT
    elif cannot_open or ends_speech:
        glue = Glue.LEFT  # it was opened in an earlier sentence
    else:
        open_quotes.append(mark)
        glue = Glue.RIGHT
    if lang in ("zh", "ja"):
        return Glue.BOTH
    return Glue.NONE if lang == "fr" and mark in "«»‹›" else glue
