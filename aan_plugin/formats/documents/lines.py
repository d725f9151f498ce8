"""Plain text. Its indents, tabs, list marks and rules stay as they are, and the prose between them is translated."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from aan_plugin.formats.documents.document import Document
from aan_plugin.formats.documents.icu import IcuDocument
from aan_plugin.text.cleaning import clean
from aan_plugin.text.pipeline.masks import Masked

_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")

_RULE_CHARACTERS = "=*#~_+-–—─━═•★☆"
_RULE = f"[{re.escape(_RULE_CHARACTERS)}]"
_ROMAN = "(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})"
_LABEL = rf"(?:\d{{1,3}}(?:\.\d{{1,2}}){{0,5}}[a-z]?|[A-Za-z]|(?i:{_ROMAN}))"
_SPACE = r"(?:\s+|$)"
_MARKS = {
    "rule": rf"{_RULE}{{2,}}{_SPACE}|(?:={{3,}}|-{{3,}}|[─━═]{{2,}})(?=\w)",
    "bullet": rf"(?:[-*+–—·→⇒✓✔✗✘]|[-=]>){_SPACE}|[•◦▪▫‣⁃●○■□◆◇►▶▸➢➤☐☑☒・](?!\ufe0f)\s*",
    "quote": r">+(?![\d=>.$€£])\s*",
    "heading": rf"#(?!\sof\s){_SPACE}",
    "checkbox": rf"\[[ xX]\]{_SPACE}",
    "bracketed": rf"(?:\(?{_LABEL}\)|{_LABEL}\.\)|\[\d{{1,3}}\]){_SPACE}|(?:（\d{{1,3}}）|[①-⑳])\s*",
    "section": rf"\d{{1,2}}(?:\.\d{{1,2}}){{1,5}}\.?{_SPACE}",
    "number": rf"(?:\d{{1,3}}[a-z]?|(?=\w\w)(?:{_ROMAN}|{_ROMAN.upper()}))\.{_SPACE}",
    "letter": rf"[a-z]\.{_SPACE}",
    "capital": rf"[A-Z]\.{_SPACE}",
}
_MARK = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _MARKS.items()))
_EMPHASISED = re.compile(r"(\*{2,})([^*]+)\1")

_ORDINALS_HAVE_A_STOP = re.compile(
    r"(?i:bs|bos|cs|ces|da|dan|de|deu|et|est|fi|fin|hr|hrv|hu|hun|is|isl|lv|lav|lvs|n[bno]|nob|nno|nor|pl|pol|sk|slk"
    r"|sl|slv|sr|srp|tr|tur)(?![A-Za-z])"
)
# German nouns have capitals, so only the word itself tells an ordinal from a list's number.
_FOLLOWS_A_GERMAN_ORDINAL = re.compile(
    r"(?:Januar|Jänner|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember|Advent|Auflage"
    r"|Bundesliga|Etage|FC|Geburtstag|Halbzeit|Jahrestag|Jahrhundert|Kapitel|Klasse|Liga|Minute|Platz|Preis|Quartal"
    r"|Runde|Spieltag|Stock|Tag|Weltkrieg)\b|(?:und|bis|oder)\s\d"
)
_FOLLOWS_AN_AMOUNT = re.compile(
    r"(?:[MB]illion|Trillion|Milliard|Mio\b|Mrd\b|Per ?cent|Prozent|Uhr\b|Euro|Dollar|Pound|Lit(?:re|er)|[A-Z]\w?[A-Z])"
)
_IS_NO_SURNAME = re.compile(
    r"(?:The|An?|This|That|These|Those|It|We|You|They|I|There|What|Which|Who|Why|How|When|Where|If|In|On|Yes|No|All"
    r"|None|Introduction|Der|Die|Das|Eine?|Wir|Ich|Es|Einleitung)\s"
)
_REST_OF_AN_ABBREVIATION = re.compile(r"\d|\w{1,2}\.")  # p. 5, z. B.


class _Layout:
    """Text that is kept, prose and inner documents, in order."""

    def __init__(self, parts: Iterable[str | Masked | Document]) -> None:
        self._parts = list(parts)
        self.segments: list[Masked] = []
        for part in self._parts:
            if isinstance(part, Masked):
                self.segments.append(part)
            elif not isinstance(part, str):
                self.segments += part.segments

    def write(self, translations: Sequence[Masked]) -> str:
        remaining, written = iter(translations), []
        for part in self._parts:
            if isinstance(part, str):
                written.append(part)
            elif isinstance(part, Masked):
                written.append(next(remaining).restored())
            else:
                written.append(part.write(list(islice(remaining, len(part.segments)))))
        return "".join(written)


class LineDocument(_Layout):
    """One uncleaned line in the language ``lang``. Each cell between tabs is a segment, unless it is empty.

    A byte-order mark and the spaces at the end are dropped, and any line break is a space. A blank line is "".
    """

    def __init__(self, line: str, lang: str | None = None) -> None:
        if not line.isprintable():
            line = _LINE_BREAK.sub(" ", line.replace("\ufeff", ""))
        cells, tab, last_cell = line.rpartition("\t")
        super().__init__(_line_parts(cells + tab + last_cell.rstrip(), lang or "") if clean(line) else [])


class TextDocument(_Layout):
    """Lines that are each translated by themselves. The breaks and the white space around each come back exactly.

    Without ``with_layout``, all else in a line is one segment.
    """

    def __init__(self, text: str, lang: str | None = None, with_layout: bool = True) -> None:
        read = partial(_line_parts, lang=lang or "") if with_layout else _whole_line_parts
        super().__init__(part for line in text.splitlines(keepends=True) for part in read(line))


class WholeLine(_Layout):
    """One uncleaned line, all of which the model gets."""

    def __init__(self, line: str) -> None:
        prose = Masked.of([line])
        super().__init__([prose] if prose.text else [])


def _whole_line_parts(line: str) -> list[str | Masked | Document]:
    prose = Masked.of([line])
    return [line[: len(line) - len(line.lstrip())], prose, line[len(line.rstrip()) :]] if prose.text else [line]


def _line_parts(line: str, lang: str) -> Iterator[str | Masked | Document]:
    for number, cell in enumerate(_cells(line)):
        start, end = _prose_bounds(cell, lang)
        if before := ("\t" if number else "") + cell[:start]:
            yield before
        if message := IcuDocument.parse(cell[start:end]):
            yield message
        elif (prose := Masked.of([cell[start:end]])).text:
            yield prose
        if end < len(cell):
            yield cell[end:]


def _cells(line: str) -> Iterator[str]:
    """What is between the tabs. One inside the braces of an ICU message ends no cell."""
    open_cells, depth = [], 0
    for cell in line.split("\t"):
        open_cells.append(cell)
        depth = max(0, depth + cell.count("{") - cell.count("}"))
        if not depth:
            joined = "\t".join(open_cells)
            yield from [joined] if len(open_cells) == 1 or IcuDocument.parse(joined) else open_cells
            open_cells = []
    yield from open_cells


def _prose_bounds(cell: str, lang: str) -> tuple[int, int]:
    """Where a cell's prose starts and ends: inside its white space, its marks and its rules."""
    start, end = len(cell) - len(cell.lstrip()), len(cell.rstrip())
    if start >= end:
        return start, start
    last_mark = ""
    while (mark := _MARK.match(cell, start, end)) and not _is_prose(mark, lang):
        start, last_mark = mark.end(), mark[0].strip()
    if start < end and cell[end - 1] in _RULE_CHARACTERS:
        if emphasised := _EMPHASISED.fullmatch(cell, start, end):
            title = emphasised[2]
            return emphasised.end(2) - len(title.lstrip()), emphasised.start(2) + len(title.rstrip() or title)
        title = cell[start:end].rstrip(_RULE_CHARACTERS)
        rule, is_apart = cell[start + len(title) : end], title[-1:].isspace()
        mirrors_the_mark = rule == last_mark[::-1]
        if (is_apart and len(rule) >= 3 and "_" not in rule) or (mirrors_the_mark and (is_apart or len(rule) >= 3)):
            end = start + len(title.rstrip())
    return start, end


def _is_prose(mark: re.Match[str], lang: str) -> bool:
    """Whether what looks like a mark is an ordinal, an amount, an initial or an abbreviation."""
    following = mark.string[mark.end() : min(mark.end() + 20, mark.endpos)]
    if not following:
        return mark.lastgroup == "section" and mark[0].count(".") == 1
    is_ordinal = bool(_ORDINALS_HAVE_A_STOP.match(lang)) and (
        following[0].islower() or bool(_FOLLOWS_A_GERMAN_ORDINAL.match(following))
    )
    match mark.lastgroup:
        case "number":
            return is_ordinal
        case "section" if mark[0].count(".") == 1:  # 1.5 million
            return not following[0].isupper() or bool(_FOLLOWS_AN_AMOUNT.match(following))
        case "section":  # 1.2.3 is out
            return is_ordinal or (following[0].islower() and not mark[0].rstrip().endswith("."))
        case "letter":
            return bool(_REST_OF_AN_ABBREVIATION.match(following))
        case "capital":
            return not _IS_NO_SURNAME.match(following + " ")
    return False
