"""What HTML's elements mean to a sentence, and the tags, comments and entities in a line of plain text.

Such a line is no page. It may hold `<0>`, which HTML takes for text, and `x<y and y>z`, which HTML takes for a tag. So
a pattern proposes what may be a tag, and the HTML tokenizer reads its attributes.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from turbohtml import Token, tokenize, unescape

from aan_plugin.text.pipeline.masks import BREAK, CLOSER, MASK, OPENER, WORD, Masked, Span


def names(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_PLAIN_BLOCKS = names(
    "article aside blockquote caption dd div dl dt figcaption footer h1 h2 h3 h4 h5 h6 header hr legend li nav ol "
    "option p pre section summary table tbody td tfoot th thead title tr ul"
)
BLOCK = _PLAIN_BLOCKS | names(
    "address body br center col colgroup datalist details dialog dir fieldset figure form frame frameset head hgroup "
    "html listing main marquee menu noframes noscript optgroup plaintext search select xmp"
)
"""The elements that end a sentence. All others are inline, as an unknown element is in a browser."""

VOID = names("area base basefont bgsound br col embed frame hr img input keygen link meta param source track wbr")
NOT_READ = names("iframe noembed noframes rp rt script style svg template")
"""The elements whose content is no part of the sentence around them."""

NOT_PROSE = NOT_READ | names("code kbd listing math plaintext pre samp textarea var xmp")
SUP_AND_SUB = names("sub sup")

_BOOLEAN_ATTRIBUTES = names(
    "allowfullscreen async autofocus autoplay checked contenteditable controls defer disabled download formnovalidate "
    "hidden inert ismap itemscope loop multiple muted nomodule noshade novalidate nowrap open playsinline popover "
    "readonly required reversed selected"
)
_CONTROL_WORDS = ("<s>", "</s>", "<pad>", "<unk>")  # a dictionary's own; in a line they are ordinary text

# A match passes a "<" only inside quotes, and matches that overlap are never inside the same kind of quote. So at most
# three read any character, and the search takes linear time.
_UNQUOTED = r"""[^<>"'\x01-\x04]*"""
_TAG_OR_COMMENT = re.compile(
    r"<!--(?:(?!<!--)[^\x01-\x04])*?-->"
    r"|<(?P<closes>/?)(?P<name>[A-Za-z][\w:.-]*|\d{1,3}(?= ?/?>))"
    rf"""(?P<attributes>\s{_UNQUOTED}(?:(?:"[^"\x01-\x04]*"|'[^'\x01-\x04]*'){_UNQUOTED})*|/?)>"""
)
_ATTRIBUTE_NAME = re.compile(r"[^\W\d][\w:.-]*|[:@#*(\[][\w:.()\[\]-]+")
_ENTITY = re.compile(r"&(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")
_SOFT_HYPHEN = "\xad"

_LONGEST_BASE = 40
_LONGEST_NESTED = 200  # characters in a sup or sub that holds tags
_WORD_START = r"(?<![\w&#;'’])|(?<=&nbsp;)|(?<=&#160;)|(?<=&thinsp;)|(?<=;)(?=\d)"
_BASE = re.compile(rf"(?:{_WORD_START})(?:(?P<number>\d+(?:[.,]\d+)*)|&#?\w+;|(?:[^\W_]+/)?[^\W_]+)\Z")
_UNIT_OR_VARIABLE = re.compile(r"[\d.,]*(?:\w+/)?(?:[^\W\d]|[kcdmnµμ]m|[mk]g|ms|ft|yd|mi|mol|sec|mc|sin|cos|tan|log)")
_CHARGE = re.compile(r"\d?[-+−]|[-−]\d")
_NOTE_MARK = re.compile(r"\[.*|[*†‡§®™©]+|TM|SM")
_REST_OF_FORMULA = re.compile(r"(?:[A-Z][a-z]?\d*){1,12}(?![^\W_])")
_TWO_WORDS = re.compile(r"[^\W\d]{2}\s+[^\W\d]{2}")

MEASURE = "347"
"""What a power or a measure reads as: a number that is too large to be an age."""


def asks_translation(tag: Token) -> bool | None:
    """What a start tag's own attributes say of its content, or None if it inherits that."""
    if "notranslate" in (tag.attr("class") or "").split():
        return False
    value = tag.attr("translate")
    return None if value is None else {"no": False, "yes": True, "": True}.get(value.lower())


class Attachment(NamedTuple):
    """How a `sup` or `sub` joins the text: the characters that it takes before and after it, and its span's kind."""

    before: int
    after: int
    mask: str
    reads_as: str = ""


def attachment(name: str, content: str, before: str, after: str) -> Attachment | None:
    """For a `sup` or `sub` between two texts, in which entities are not decoded. None if it holds a phrase."""
    content = content.strip()
    if _NOTE_MARK.fullmatch(content):
        return Attachment(0, 0, CLOSER)
    if _TWO_WORDS.search(content):
        return None
    rest = _REST_OF_FORMULA.match(after)
    rest_length = rest.end() if rest else 0
    base = _BASE.search(before, max(0, len(before) - _LONGEST_BASE))
    if not base:
        is_isotope = rest and not before[-1:].strip()
        return Attachment(0, rest_length, WORD) if is_isotope else Attachment(0, 0, CLOSER)
    if base["number"]:
        return Attachment(len(base[0]), rest_length, WORD, MEASURE)
    word = unescape(base[0])
    is_ordinary = len(word) > 3 and word.isalpha() and word[1:].islower()
    is_formula = (name == "sub" or _CHARGE.fullmatch(content)) and word[0].isalnum() and not is_ordinary
    if is_formula or _UNIT_OR_VARIABLE.fullmatch(word):
        return Attachment(len(base[0]), rest_length, WORD)
    return Attachment(0, 0, CLOSER)


def find_tags(text: str) -> Iterator[tuple[int, Span]]:
    """The tags, comments and entities of a cleaned line, in order, each with its offset."""
    position = 0
    for start, end, mask, kind in _markup(text) if "<" in text else ():
        yield from _entities(text, position, start)
        yield start, Span(text[start:end], mask, kind.tag, kind.lone, reads_as=kind.reads_as)
        position = end
    if "&" in text:
        yield from _entities(text, position, len(text))


def spell_entities(masked: Masked) -> Masked:
    """An entity that is a part of a word, as in `caf&eacute;` or `it&#39;s`, is read as its character."""
    spans, kept = iter(masked.spans), []

    def spell(mask: re.Match[str]) -> str:
        span, at = next(spans), mask.start()
        character = unescape(span.text) if not span.markup and _ENTITY.fullmatch(span.text) else ""
        between_letters = masked.text[at - 1 : at].isalpha() and masked.text[at + 1 : at + 2].isalpha()
        if character.isalpha() or (character in ("'", "’") and between_letters):
            return character
        if character == _SOFT_HYPHEN and masked.text[at - 1 : at].strip() and masked.text[at + 1 : at + 2].strip():
            return ""
        kept.append(span)
        return mask[0]

    return Masked(MASK.sub(spell, masked.text), tuple(kept)) if masked.spans else masked


def _entities(text: str, start: int, end: int) -> Iterator[tuple[int, Span]]:
    for match in _ENTITY.finditer(text, start, end):
        character = unescape(match[0])
        if len(character) > 2:  # "R&D;" is no entity
            continue
        at = match.start()
        opens = text[at - 1 : at] in ("", " ") and text[match.end() : match.end() + 1].isalnum()
        is_sign = character.isprintable() and not character.isspace() and not character.isalnum()
        yield at, Span(match[0], OPENER if opens else CLOSER, reads_as=character if is_sign else "")


class _TagKind(NamedTuple):
    tag: bool = False
    lone: bool = False
    reads_as: str = ""


def _markup(text: str) -> list[tuple[int, int, str, _TagKind]]:
    """The start, end, mask and kind of each tag, and of each element that is one span."""
    tags, partners = _paired_tags(text)
    masks = [match.start() for match in MASK.finditer(text)]
    found: list[tuple[int, int, str, _TagKind]] = []
    position = 0
    for index, tag in enumerate(tags):
        start, name = tag.start(), _name(tag)
        if start < position:
            continue
        closing = partners.get(index, index)
        end = tags[closing].end()
        is_whole = closing > index and name not in BLOCK and bisect_left(masks, start) == bisect_left(masks, end)
        attached = None
        if is_whole and name in SUP_AND_SUB and (closing == index + 1 or end - tag.end() < _LONGEST_NESTED):
            content = unescape(_TAG_OR_COMMENT.sub("", text[tag.end() : end]))
            attached = attachment(name, content, text[position:start], text[end : end + _LONGEST_BASE])
        if attached:
            start, end = start - attached.before, end + attached.after
            mask, kind = attached.mask, _TagKind(reads_as=attached.reads_as)
            if found and found[-1][1:3] == (start, WORD):  # the formula goes on
                start, _, mask, kind = found.pop()
        elif is_whole and (name in NOT_PROSE or asks_translation(_token(tag)) is False):
            mask, kind = WORD, _TagKind()
        else:
            end, is_paired = tag.end(), index in partners
            is_void = name in VOID and not is_paired and not tag["closes"]
            mask, kind = _mask(tag, is_paired), _TagKind(tag=True, lone=is_void or not name or tag[0].endswith("/>"))
        found.append((start, end, mask, kind))
        position = end
    return found


def _paired_tags(text: str) -> tuple[list[re.Match[str]], dict[int, int]]:
    """The tags and comments, and the index of each tag's partner."""
    proposed = list(_TAG_OR_COMMENT.finditer(text))
    last_closer = {_name(tag): tag.start() for tag in proposed if tag["closes"]}
    strikes_out = 0 <= text.find("<s>") < text.rfind("</s>")
    tags: list[re.Match[str]] = []
    partners: dict[int, int] = {}
    unclosed: dict[str, list[int]] = defaultdict(list)
    for tag in proposed:
        name = _name(tag)
        if tag[0] in _CONTROL_WORDS and not (name == "s" and strikes_out):
            continue
        if name and not _is_tag(tag, is_closed=last_closer.get(name, -1) > tag.start()):
            continue
        if tag["closes"] and unclosed[name]:
            opener = unclosed[name].pop()
            partners[opener], partners[len(tags)] = len(tags), opener
        elif name and not tag["closes"] and not tag[0].endswith("/>"):
            unclosed[name].append(len(tags))
        tags.append(tag)
    return tags, partners


def _is_tag(tag: re.Match[str], is_closed: bool) -> bool:
    """Whether what follows the name is attributes, and not words between a less-than and a greater-than sign."""
    if not tag["attributes"].strip(" /"):
        return True
    if tag["closes"]:
        return False
    if is_closed or tag[0].endswith(("/>", '">')):
        return True
    attributes = [name for name, _ in _token(tag).attrs or ()]
    if "=" in tag["attributes"]:
        return all(map(_ATTRIBUTE_NAME.fullmatch, attributes))
    return all(name in _BOOLEAN_ATTRIBUTES or name.startswith("data-") for name in attributes)


def _mask(tag: re.Match[str], is_paired: bool) -> str:
    name = _name(tag)
    if name == "br":
        breaks = not tag.string[tag.end() : tag.end() + 2].lstrip()[:1].islower()
    else:  # alone, <dir> or <address> is more likely a command's argument
        breaks = name in (BLOCK if is_paired else _PLAIN_BLOCKS)
    return BREAK if breaks else CLOSER if tag["closes"] else OPENER


def _name(tag: re.Match[str]) -> str:
    return (tag["name"] or "").lower()


def _token(tag: re.Match[str]) -> Token:
    """The tag's attributes, as HTML reads them."""
    closing_any_quote = "'\">"
    return next(tokenize(f"<a{tag['attributes']}>{closing_any_quote}"))
