"""A JSON message file. `json` reads it, and each translated string is spliced into the source."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from aan_plugin.formats.documents.document import StrictDocument
from aan_plugin.formats.documents.messages import MessageDocument, VariableSyntax, unwritable_in
from aan_plugin.formats.documents.places import PlacedDocument, ProsePlace, edited, fault_at, naming_the_line
from aan_plugin.text.pipeline.masks import Masked

MAX_DEPTH = 100

# An unfinished string or comment matches too, or the search would start again inside it.
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]|//[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_VARIABLES = VariableSyntax(
    re.compile(
        r"\{\{[^{}]{1,200}\}\}|\{[^{}]{1,200}\}"
        r"|\$t\([^()]{1,200}\)"  # i18next's nested message
        r"|@(?:\.[a-z]{1,20})?:[\w.-]{0,200}\w"  # Vue I18n's linked message
        r"|\$\w{1,60}\$"  # a browser extension's placeholder
    )
)
_METADATA_KEY = re.compile(r"@|//|\$schema\Z|\$comment\Z|_{1,2}comment")
_NOT_PROSE = re.compile(r"(?:[a-z][a-z+]{1,15}://|mailto:|tel:|data:|www\.|\.{0,2}/)\S+|#[0-9A-Fa-f]{3,8}")
_EXTENSION_KEYS = {"message", "description", "placeholders"}
_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-7])")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LOCALE_KEY = "@@locale"


class _Members(list[tuple[str, Any]]):
    """An object's keys and values in order, with any key that is there twice."""


class JsonMessages(StrictDocument):
    """A `Document` of the string values at any depth. Comments are allowed, as in a browser extension's messages.

    Raises:
        InputError: if the text is not JSON, or nests deeper than `MAX_DEPTH`.
    """

    def __init__(self, text: str, source: str, target: str) -> None:
        root, literals = _read(text)
        if target and isinstance(root, _Members) and isinstance(dict(root[::-1]).get(_LOCALE_KEY), str):
            text = _with_locale(text, root, literals, target)
            root, literals = _read(text)
        only_ascii = text.isascii() and bool(_ESCAPED_LETTER.search(text))
        places = []
        self._messages: list[MessageDocument] = []
        strings = _strings(root, is_prose=True, is_extension=_is_of_an_extension(root))
        for (start, end), (string, is_prose) in zip(literals, strings, strict=True):
            if is_prose and any(map(str.isalpha, string)) and not _NOT_PROSE.fullmatch(string):
                with naming_the_line(text, start):
                    message = MessageDocument(string, source, [_VARIABLES])
                self._messages.append(message)
                places.append(ProsePlace(start, end, message.segments, partial(_literal, message, only_ascii)))
        self._placed = PlacedDocument(text, places)
        self.segments = self._placed.segments

    def write(self, translations: Sequence[Masked]) -> str:
        return self._placed.write(translations)

    def unwritable(self, translations: Sequence[Masked]) -> list[int]:
        return unwritable_in(self._messages, translations)


def _read(text: str) -> tuple[Any, list[tuple[int, int]]]:
    """The value, and where each of its strings starts and ends, keys included."""
    literals, comments, depth = [], [], 0
    for token in _TOKEN.finditer(text):
        first = text[token.start()]
        if first == '"':
            literals.append(token.span())
        elif first == "/":
            if token[0].startswith("/*") and not token[0].endswith("*/"):
                raise fault_at(text, token.start(), "a comment does not end")
            comments.append((*token.span(), " " * len(token[0])))
        elif (depth := depth + (1 if first in "[{" else -1)) > MAX_DEPTH:
            raise fault_at(text, token.start(), f"objects and arrays nest more than {MAX_DEPTH} deep")
        elif depth < 0:
            break  # `json` names the fault
    try:
        return json.loads(edited(text, comments), object_pairs_hook=_Members, parse_int=float), literals
    except json.JSONDecodeError as error:
        raise fault_at(text, error.pos, f"this is not valid JSON ({error.msg.removesuffix(' at')})") from None


def _strings(value: Any, is_prose: bool, is_extension: bool = False, only: str = "") -> Iterator[tuple[str, bool]]:
    """Each key and string in the order of the text, with whether it is prose. ``only`` is the one key that has any."""
    if isinstance(value, str):
        yield value, is_prose
    elif isinstance(value, _Members):
        if any(key == "defaultMessage" for key, _ in value):  # FormatJS keeps an id and a description beside it
            only = "defaultMessage"
        for key, member in value:
            yield key, False
            is_wanted = key == only if only else not _METADATA_KEY.match(key)
            yield from _strings(member, is_prose and is_wanted, only="message" if is_extension else "")
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, is_prose)


def _is_of_an_extension(root: Any) -> bool:
    """Whether it is a browser extension's messages.json. In any other file, a description is a message."""
    if not isinstance(root, _Members):
        return False
    entries = [entry for key, entry in root if not _METADATA_KEY.match(key)]
    return all(
        isinstance(entry, _Members) and {"message"} <= dict(entry).keys() <= _EXTENSION_KEYS for entry in entries
    )


def _with_locale(text: str, root: _Members, literals: list[tuple[int, int]], target: str) -> str:
    """An ARB file names its language, and Flutter refuses one that names another than its file's name does."""
    before = root[: [key for key, _ in root].index(_LOCALE_KEY)]
    start, end = literals[sum(1 for _ in _strings(_Members(before), is_prose=False)) + 1]
    return edited(text, [(start, end, json.dumps(target.replace("-", "_")))])


def _literal(message: MessageDocument, only_ascii: bool, translations: Sequence[Masked]) -> str:
    string = message.write(translations)
    return json.dumps(string, ensure_ascii=only_ascii or bool(_SURROGATE.search(string)))
