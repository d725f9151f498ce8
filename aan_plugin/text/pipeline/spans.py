"""Finds the stretches of a line that must come through a translation unchanged, and masks each with one character.

The masks are control characters, which cleaned text never has. A mask says how its span behaves in the sentence.
"""

import re
from collections.abc import Iterator
from html import unescape

from aan_plugin.text.pipeline.masks import BREAK, CLOSER, MASK, OPENER, WORD, Masked, Span
from aan_plugin.text.reserved import RESERVED

NOT_TEXT = f"{RESERVED[0]}-{RESERVED[-1]}\ufffd"
"""A character class: the reserved symbols, and what broken byte pieces become. A model's own are deleted."""

# Every repeat is bounded, or cannot start again inside what it has passed, so the search takes linear time.
_CJK = r"\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff00-\uffef"
_PICTURE = (
    r"[\U0001f000-\U0001faff\u2600-\u27bf\u231a\u231b\u23e9-\u23fa\u2b1b\u2b1c\u2b50\u2b55]"
    rf"|[\xa9\xae\u203c-\u3299](?=\ufe0f)|[0-9#*](?=\ufe0f?\u20e3)|[{NOT_TEXT}]"
)
_MODIFIERS = r"[\ufe0e\ufe0f\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*"
_IN_URL = r"""[^\s<>"()\[\]“”„«»\U0001f000-\U0001faff\u2600-\u27bf\u3000-\u303f\uff00-\uffef]"""
_URL_TAIL = rf"""(?:(?!(?<=[A-Za-z0-9])[{_CJK}]){_IN_URL}|\({_IN_URL}{{0,200}}\)|\[{_IN_URL}{{0,200}}\])"""
_URL_END = r"(?<![.,;:!?'’‘…*])"
_HOST = r"(?:[a-z0-9][a-z0-9-]{0,62}\.){1,8}"
_ATTRIBUTE = r"""\s[\w:@.-]{1,80}\s?=\s?(?:"[^"]{0,4000}"|'[^']{0,4000}'|[^\s"'<>]{1,4000})"""
_SWITCH = (
    r"\s(?:async|autoplay|checked|controls|defer|disabled|download|hidden|multiple|open|readonly|required|selected)"
)
_ANY_SWITCH = r"(?:\s[a-z][\w-]{0,40}){0,4}"
_PATTERNS = {
    "tag": (
        rf"(?:</?(?P<name>[A-Za-z][\w:.-]{{0,60}}|\d{{1,3}})"
        rf"(?:(?:{_ANY_SWITCH}{_ATTRIBUTE}){{1,50}}{_ANY_SWITCH}|(?:{_SWITCH}){{0,4}})\s?/?>|<!--.{{0,1000}}?-->)"
    ),
    "url": (
        rf"(?<![A-Za-z0-9])(?:(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|mailto:|(?i:www)\.(?=\w)){_URL_TAIL}+{_URL_END}"
        rf"|(?<![.@-]){_HOST}(?:com|org|net|edu|gov|io|[a-z]{{2}}(?=/\w))(?![\w@-]|\.\w)(?:/{_URL_TAIL}*{_URL_END})?)"
    ),
    "mail": (
        rf"(?<![^\W{_CJK}])[^\W{_CJK}](?:[^\W{_CJK}]|[.+'%-]){{0,63}}"
        rf"@(?:(?:[^\W{_CJK}]|-){{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}"
    ),
    "placeholder": (
        r"\$?\{\{\{?[^{}]{1,200}\}\}\}?|\{%[^{}]{1,200}%\}|[$%#]?\{(?:[^\s{}]{0,100}|\s[\w.]{1,100}\s)\}"
        r"|\{\w{1,60},\s?(?:number|date|time)[^{}]{0,60}\}"
        r"|(?<![\d%])%(?:\d{1,2}\$|\(\w{1,60}\))?[-+#0]?\d{0,3}(?:\.\d{1,2})?(?:ll?|z)?[sdifuxXgec@r](?![A-Za-z])"
        r"|(?<![\w%])%(?:\d{1,2}\$|\(\w{1,60}\))?[sd]|(?<=\d)%[sd](?=%[sd])|%\d{1,2}\$[sd]|%[A-Z_]{2,40}%"
        r"|(?<![\d%])%(?:\d{0,3}\.\d{1,2}f|0\dd)"
    ),
    "newline": r"(?:\\r)?\\n(?![a-z])",  # as a program's strings spell it
    "entity": r"&(?:[A-Za-z][A-Za-z0-9]{1,31}|#\d{1,7}|#[xX][0-9A-Fa-f]{1,6});|(?<!%)%%(?!%)",
    "emoji": rf"(?:[\U0001f1e6-\U0001f1ff]{{2}}|{_PICTURE}){_MODIFIERS}(?:\u200d[^\w\s]{_MODIFIERS})*",
}
_SPAN = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items())  # compiled when first needed
_MAY_HAVE_SPAN = re.compile(rf"[{NOT_TEXT}<{{%&@/\\\u20e3\u231a-\u2b55\ufe0f\U0001f000-\U0001faff]|\.\w\w")
_CONTROL_WORDS = ("<s>", "</s>", "<pad>", "<unk>")  # a dictionary's own; in a line they are ordinary text
_BLOCKS = re.compile(
    r"p|div|li|[uod]l|d[dt]|t[rdh]|table|h[1-6r]|title|blockquote|option|section|article|aside|header|footer|nav|pre"
    r"|(?:fig)?caption|summary|legend"
)
_LONE_TAG = re.compile(r"<(?:br|img|input)\b|<!|.*/>$", re.IGNORECASE)
_LONG_NUMBER = re.compile(r"(?<![A-Za-z\d.,:])[$€£¥]?\d+(?:[.,]\d+)*(?![A-Za-z\d:]|[.,]\d)")
_DIGIT = re.compile(r"\d")
_GROUPED_DIGITS = re.compile(r"\d+(?:\D\d+)*")
_FEWEST_DIGITS = 3


def mask_spans(segment: Masked) -> Masked:
    """Mask what no model should translate: tags, addresses, placeholders, entities and emoji."""
    return _spelt_out(segment.hide(_find_spans(segment.text))) if _MAY_HAVE_SPAN.search(segment.text) else segment


def _spelt_out(masked: Masked) -> Masked:
    """An entity that is a part of a word, as in `caf&eacute;` or `it&#39;s`, is read as its character."""
    spans, kept = iter(masked.spans), []

    def spell(mask: re.Match[str]) -> str:
        span, at = next(spans), mask.start()
        character = unescape(span.text) if span.text.startswith("&") else ""
        between_letters = masked.text[at - 1 : at].isalpha() and masked.text[at + 1 : at + 2].isalpha()
        if character.isalpha() or (character in ("'", "’") and between_letters):
            return character
        kept.append(span)
        return mask[0]

    return Masked(MASK.sub(spell, masked.text), tuple(kept))


def garbled_numbers(source: str, translation: str) -> list[tuple[int, Span]]:
    """The numbers whose digits the translation lacks. A short or round one may rightly be spelt out, so is let be."""
    if not _DIGIT.search(source):
        return []
    garbled, written = [], " ".join(map(_digits, _GROUPED_DIGITS.findall(translation)))
    for match in _LONG_NUMBER.finditer(source):
        digits = _digits(match[0]).strip("0")
        if len(digits) >= _FEWEST_DIGITS and digits not in written:
            garbled.append((match.start(), Span(match[0], WORD)))
    return garbled


def _digits(text: str) -> str:
    return "".join(str(int(digit)) for digit in text if digit.isdecimal())


def _find_spans(line: str) -> Iterator[tuple[int, Span]]:
    strikes_out = 0 <= line.find("<s>") < line.rfind("</s>")
    for match in re.finditer(_SPAN, line):
        text, following = match[0], line[match.end() : match.end() + 2]
        if match["tag"]:
            if text in _CONTROL_WORDS and not (text in ("<s>", "</s>") and strikes_out):
                continue
            name = (match["name"] or "").lower()
            breaks = _BLOCKS.fullmatch(name) or (name == "br" and not following.lstrip()[:1].islower())
            mask = BREAK if breaks else CLOSER if text[1] == "/" else OPENER
            yield match.start(), Span(text, mask, tag=True, lone=bool(_LONE_TAG.match(text)))
        elif match["newline"]:
            yield match.start(), Span(text, BREAK, tag=True)
        elif match["emoji"]:
            yield match.start(), Span(text, CLOSER)
        elif not match["entity"]:
            yield match.start(), Span(text, WORD)
        elif text == "%%" or len(unescape(text)) <= 2:  # "R&D;" is no entity
            opens = line[match.start() - 1 : match.start()] in ("", " ") and following[:1].isalnum()
            yield match.start(), Span(text, OPENER if opens else CLOSER)
