"""The entries of a PO file, with the offset of every string, so that a change leaves all else as it was."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from aan_plugin.formats.documents.places import fault_at

_WIDTH = 77  # of a string's line inside its quotes, as gettext's tools wrap it
_TOKEN = re.compile(
    r"(?P<comment>#[^\r\n]*)"
    r"|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:[ \t]*\[[ \t]*[0-9]{1,2}[ \t]*\])?)"
    r'|"(?P<string>[^"\\\r\n]*(?:\\[^\r\n][^"\\\r\n]*)*)"'
    r"|[^\s\x1a]"
)
_ESCAPE = re.compile(r'\\(?:[abfnrtv"\\]|[0-3][0-7]{2}|[0-7]{1,2}(?![0-7])|x[0-9A-Fa-f]{2})')
_ESCAPES = {
    **{code: f"\\{code:03o}" for code in range(32)},
    **{ord(sign): f"\\{letter}" for sign, letter in zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True)},
}
_MAY_FOLLOW = {"": ("msgctxt", "msgid"), "msgctxt": ("msgid",), "msgid": ("msgstr", "msgid_plural")}


class PoString(NamedTuple):
    """One string between quotes. A character's escaped bytes may be split between two."""

    start: int
    end: int
    content: bytes


@dataclass(slots=True)
class PoField:
    """A keyword and its strings."""

    start: int
    strings: list[PoString] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.strings[-1].end

    @property
    def value(self) -> str:
        return b"".join(string.content for string in self.strings).decode(errors="replace")


@dataclass(slots=True)
class PoEntry:
    """A message that is not obsolete.

    Attributes:
        fields: by keyword, such as `msgid` or `msgstr[1]`.
        flags_at: the offset after the `#,` of its last line of flags, or None if it has none.
        body_at: where its comments end, but for those with a previous msgid. A line of flags belongs there.
    """

    fields: dict[str, PoField] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    flags_at: int | None = None
    body_at: int | None = None

    @property
    def is_header(self) -> bool:
        return self.fields.keys() == {"msgid", "msgstr"} and not self.fields["msgid"].value

    @property
    def is_plural(self) -> bool:
        return "msgid_plural" in self.fields

    @property
    def translations(self) -> list[PoField]:
        return [each for keyword, each in self.fields.items() if keyword.startswith("msgstr")]


def read_entries(text: str) -> Iterator[PoEntry]:
    """Raises `InputError` at the first thing that gettext's grammar does not allow."""
    entry, keyword = PoEntry(), ""
    for token in _TOKEN.finditer(text):
        if token.lastgroup is None:
            problem = "a string does not end on its line" if token[0] == '"' else "expected a keyword or a string"
            raise fault_at(text, token.start(), problem)
        if token.lastgroup == "string":
            if not keyword:
                raise fault_at(text, token.start(), "a string has no keyword before it")
            entry.fields[keyword].strings.append(PoString(*token.span(), _content(text, token)))
            continue
        found = "a comment" if token.lastgroup == "comment" else "".join(token[0].split())
        if keyword and not found.startswith("msgstr") and keyword.startswith("msgstr"):
            yield _finished(text, entry, keyword)
            entry, keyword = PoEntry(), ""
        if token.lastgroup == "comment" and not keyword:
            entry = _with_comment(entry, token)
            continue
        if keyword and not entry.fields[keyword].strings:
            raise fault_at(text, entry.fields[keyword].start, f"{keyword} has no string")
        if found not in (expected := _expected(entry, keyword)):
            raise fault_at(text, token.start(), f"expected {' or '.join(expected)}, not {found}")
        keyword = found
        entry.fields[keyword] = PoField(token.start())
        entry.body_at = token.start() if entry.body_at is None else entry.body_at
    if keyword:
        yield _finished(text, entry, keyword)


def _expected(entry: PoEntry, keyword: str) -> tuple[str, ...]:
    if entry.is_plural:
        return (f"msgstr[{len(entry.translations)}]",)
    return _MAY_FOLLOW.get(keyword, _MAY_FOLLOW[""])


def _finished(text: str, entry: PoEntry, keyword: str) -> PoEntry:
    last = entry.fields[keyword]
    if not last.strings:
        raise fault_at(text, last.start, f"{keyword} has no string")
    if not entry.translations:
        raise fault_at(text, last.start, "the last entry has no msgstr")
    return entry


def _with_comment(entry: PoEntry, comment: re.Match[str]) -> PoEntry:
    if comment[0].startswith("#~"):  # the comments so far were an obsolete entry's
        return PoEntry()
    if comment[0].startswith("#,"):
        entry.flags += comment[0][2:].replace(",", " ").split()
        entry.flags_at = comment.start() + 2
    elif comment[0].startswith("#|") and entry.body_at is None:
        entry.body_at = comment.start()
    return entry


def _content(text: str, token: re.Match[str]) -> bytes:
    content = token["string"].encode(errors="replace")
    if b"\\" not in content:
        return content
    if "\\" in _ESCAPE.sub("", token["string"]):
        raise fault_at(text, token.start(), "a string has a backslash that escapes nothing; write it twice")
    return codecs.decode(content, "unicode_escape").encode("latin-1")


def quoted(value: str) -> str:
    return f'"{value.translate(_ESCAPES)}"'


def field_lines(keyword: str, value: str, wraps: bool) -> list[str]:
    """Broken after each newline, and if it ``wraps``, after the last space that fits."""
    lines: list[str] = []
    for part in re.findall(r"[^\n]*\n|[^\n]+", value):
        escaped = part.translate(_ESCAPES)
        lines += re.findall(rf".{{1,{_WIDTH}}}\Z|.{{0,{_WIDTH - 1}}} |[^ ]+ ?", escaped) if wraps else [escaped]
    if len(lines) <= 1 and not (wraps and len(keyword) + 1 + len("".join(lines)) > _WIDTH):
        return [f"{keyword} {quoted(value)}"]
    return [f'{keyword} ""', *(f'"{line}"' for line in lines)]
