"""Masks the words and signs that a model cannot read or write."""

import re
import unicodedata
from collections.abc import Iterator

from aan_plugin.text.pipeline.alphabet import Alphabet, Sides
from aan_plugin.text.pipeline.masks import CLOSER, MASK, OPENER, UNSPACED, WORD, Masked, Span
from aan_plugin.text.pipeline.placeholders import NUMBERS
from aan_plugin.text.pipeline.renumbering import in_notation

_PLAINER = {
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‘’‚‛′ʼ", "'"),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    "…": "...",
}
_STRETCH = re.compile("[^ \x01-\x04]+")
_CONTROL_WORD = r"</?[a-z]{1,8}>"
_NUMBER = r"[$€£¥]?\d+(?:[.,:]\d+)*"
_BETWEEN_WORDS = re.compile(r"[ ,'’/·・ー、，-]{0,2}")
_LONGEST_UNSPACED_WORD = 6  # characters

_MAY_BE_SIGN = re.compile(r"[^\w\s!-#%-*,-/:;?@\[-\]{}\x01-\x04]|%")
_COMMON_SIGNS = frozenset("$€£+=<>|")
_COUNTRY_OF_DOLLAR = re.compile(r"\b(?!US)[A-Z]{1,3}\$$")  # a model makes US dollars of C$ and HK$
_UNITS = frozenset("%‰°")
_OPERAND = r"(?:\d+(?:[.,]\d+)*|(?<![^\W\d_])[A-Za-zα-ω](?![^\W\d_]))"
_OPERAND_BEFORE = re.compile(rf"(?<![\w.,])-?{_OPERAND} ?$")
_OPERAND_AFTER = re.compile(rf" ?-?{_OPERAND}(?:%|k|m|bn|[KMB])?(?!\w)")
_LONGEST_OPERAND = 40  # characters


def mask_signs(sentence: Masked, sides: Sides) -> Masked:
    """Mask each sign that a model would lose together with its numbers, as in `₹500`, `±2`, `x ≠ 0` and `1920×1080`."""
    text = sentence.text
    found: list[tuple[int, int]] = []
    for match in _MAY_BE_SIGN.finditer(text):
        country = _COUNTRY_OF_DOLLAR.search(text, max(0, match.start() - 3), match.end())
        if not country and not _is_risky_sign(match[0], sides):
            continue
        start, end = _with_operands(text, match.start())
        start = min(start, country.start()) if country else start
        if found and start < found[-1][1]:
            start = found.pop()[0]
        if end - start > 1:
            found.append((start, end))
    amounts = ((start, end, in_notation(text[start:end], sides.langs)) for start, end in found)
    return sentence.replace((start, end, Span(amount, WORD, reads_as=NUMBERS[0])) for start, end, amount in amounts)


def _is_risky_sign(sign: str, sides: Sides) -> bool:
    """Even a model that has a rare sign has seldom seen it."""
    is_operator_or_currency = unicodedata.category(sign) in ("Sm", "Sc")
    if is_operator_or_currency and sign not in _COMMON_SIGNS:
        return True
    return (is_operator_or_currency or sign in _UNITS) and not (sides.source.has(sign) and sides.target.has(sign))


def _with_operands(text: str, at: int) -> tuple[int, int]:
    """The start and end of the sign at this offset, and of what it applies to."""
    before = _OPERAND_BEFORE.search(text, max(0, at - _LONGEST_OPERAND), at)
    after = _OPERAND_AFTER.match(text, at + 1)
    is_operator = unicodedata.category(text[at]) == "Sm"
    if is_operator and before and after and before[0].endswith(" ") == after[0].startswith(" "):
        return before.start(), after.end()
    has_amount_before = bool(before and before[0].rstrip()[-1].isdigit())
    has_amount_after = bool(after and any(map(str.isdigit, after[0]))) and text[at] not in _UNITS
    if after and has_amount_after and not (has_amount_before and after[0].startswith(" ")):
        return at, after.end()
    return (before.start() if before and has_amount_before else at), at + 1


def _unwritable_signs(text: str, target: Alphabet) -> set[str]:
    """The signs, such as € and ©, that the target lacks. Letters and punctuation are translated, and need no twin."""
    return {
        sign for sign in _MAY_BE_SIGN.findall(text) if unicodedata.category(sign)[0] == "S" and not target.has(sign)
    }


def mask_unknown(sentence: Masked, sides: Sides) -> Masked:
    """Spell plainly what has a plain spelling that the model knows, and mask the rest of what it does not."""
    source, signs = sides.source, _unwritable_signs(sentence.text, sides.target)
    if not signs and source.knows(MASK.sub(" ", sentence.text)):
        return sentence
    text = _STRETCH.sub(lambda stretch: _plainer(stretch[0], source), sentence.text)
    found: list[tuple[int, int, str]] = []
    for stretch in _STRETCH.finditer(text):
        if source.knows(stretch[0]) and signs.isdisjoint(stretch[0]):
            continue
        for start, end, mask in _unknown_parts(stretch[0], source, signs):
            start, end = stretch.start() + start, stretch.start() + end
            if found and mask == found[-1][2] == WORD and _BETWEEN_WORDS.fullmatch(text, found[-1][1], start):
                start = found.pop()[0]  # a phrase in another script stays whole
            found.append((start, end, mask))

    def span(hidden: str, mask: str) -> Span:
        return Span(in_notation(hidden, sides.langs) if re.fullmatch(_NUMBER, hidden) else hidden, mask)

    return Masked(text, sentence.spans).replace((start, end, span(text[start:end], mask)) for start, end, mask in found)


def unknown_letters(text: str, source: Alphabet) -> int:
    outside = set(text) - source.in_pieces
    return sum(text.count(character) for character in outside if character.isalpha() and not source.has(character))


def _plainer(stretch: str, source: Alphabet) -> str:
    """Curly quotes become straight, and "naïve" "naive". A name keeps its accents, and so is carried over whole."""
    if stretch.isascii() or source.knows(stretch):
        return stretch
    is_common_word = stretch.islower() and sum(map(str.isascii, stretch)) > len(stretch) / 2
    characters = []
    for character in stretch:
        plain = _PLAINER.get(character, character)
        if is_common_word and character.isalpha():
            base = unicodedata.normalize("NFD", plain)[0]
            plain = base if base.isascii() else plain
        characters.append(plain if not source.has(character) and source.has(plain) else character)
    return "".join(characters)


def _unknown_parts(stretch: str, source: Alphabet, signs: set[str]) -> Iterator[tuple[int, int, str]]:
    """A word or a number with one unknown character is unknown as a whole."""
    for start, end in _tokens(stretch):
        token = stretch[start:end]
        if token not in signs and (source.knows(token) or _is_in_known_word(stretch, start, source)):
            continue
        if any(map(str.isalnum, token)):
            yield start, end, WORD
        else:
            opens = unicodedata.category(token[0]) in ("Ps", "Pi") or (start == 0 and end < len(stretch))
            yield start, end, OPENER if opens else CLOSER


def _is_in_known_word(stretch: str, at: int, source: Alphabet) -> bool:
    """Where words have no spaces, a dictionary may have a word and yet lack one of its letters alone."""
    if stretch[at] not in source.in_pieces or not re.match(f"[{UNSPACED}]", stretch[at]):
        return False
    lengths = range(2, _LONGEST_UNSPACED_WORD + 1)
    words = (stretch[start : start + n] for n in lengths for start in range(max(0, at - n + 1), at + 1))
    return any(map(source.knows, words))


def _tokens(stretch: str) -> Iterator[tuple[int, int]]:
    """Words, numbers and single signs, each with its combining marks. Where words have no spaces, single letters."""
    start = end = 0
    letter = rf"[^\W_{UNSPACED}]"
    for match in re.finditer(rf"{_CONTROL_WORD}|{_NUMBER}(?!{letter})|{letter}+(?:['’]{letter}+)*|.", stretch):
        is_mark = unicodedata.category(match[0][0]) in ("Mn", "Mc", "Me", "Cf")
        goes_on = end and re.match(letter, match[0]) and unicodedata.category(stretch[end - 1])[0] in "MC"
        if end and not is_mark and not goes_on:
            yield start, end
            start = end
        end = match.end()
    yield start, end
