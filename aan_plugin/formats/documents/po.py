"""A gettext catalogue or template. Each empty msgstr is filled and marked fuzzy, and all else stays as it was."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from aan_plugin.formats.documents.document import StrictDocument
from aan_plugin.formats.documents.messages import MessageDocument, VariableSyntax, unwritable_in
from aan_plugin.formats.documents.places import edited, fault_at, line_end_at, naming_the_line
from aan_plugin.formats.documents.po_header import PoHeader
from aan_plugin.formats.documents.po_syntax import PoEntry, field_lines, read_entries
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.spans import QUANTITY

logger = logging.getLogger(__name__)

_NUMBER = r"(?:\d{1,4}|\*(?:\d{1,2}\$)?)"
_PRINTF = VariableSyntax(
    re.compile(
        rf"%%|%(?:\([^()]{{0,100}}\)|\d{{1,2}}\$)?[-+ #0']{{0,5}}{_NUMBER}?(?:\.{_NUMBER}?)?"
        r"(?:<PRI\w{1,12}>|(?:hh?|ll?|[Lqjzt])?[A-Za-z@])|%[{<]\w{1,100}[}>]|%\d{1,2}%|%"
    ),
    escapes={"%": "%%"},
    positional=re.compile(r"%(?![({]|\d+[$%])"),
)
_BRACES = VariableSyntax(
    re.compile(r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]{0,60}\}){0,200}\}|[{}]"),
    escapes={"{": "{{", "}": "}}"},
    positional=re.compile(r"\{[:!}]"),
)
_PRINTF_KINDS = "awk boost c d gcc-internal go java-printf javascript lua objc perl php python ruby tcl"
_SYNTAX_BY_FLAG = {
    **{f"{kind}-format": _PRINTF for kind in _PRINTF_KINDS.split()},
    **{f"{kind}-format": _BRACES for kind in ("c++", "csharp", "java", "perl-brace", "python-brace", "rust")},
    **{f"{kind}-format": VariableSyntax(re.compile(r"%L?(?:\d\d?|n)")) for kind in ("kde", "qt", "qt-plural")},
    "sh-format": VariableSyntax(re.compile(r"\$(?:\w+|\{\w+\})?"), escapes={"$": "＄"}),
}
_ASKS_FOR_NAMES = ("translator-credits", "translator_credits", "Your names", "Your emails")


class _Unfilled(NamedTuple):
    """An entry with work to do. ``forms`` has, for each msgstr, an index into ``messages``, or None if it is filled."""

    entry: PoEntry
    messages: list[MessageDocument]
    forms: list[int | None]


class PoCatalogue(StrictDocument):
    """A `Document`. The header gets the target's language and plural forms, and the charset UTF-8.

    Raises:
        InputError: if the text breaks gettext's grammar, or has more plural forms filled than its new header allows.
    """

    def __init__(self, text: str, source: str, target: str) -> None:
        self._text, self._source, self._line_end = text, source, line_end_at(text, 0)
        entries = list(read_entries(text))
        header = next((entry.fields["msgstr"] for entry in entries if entry.is_header), None)
        entries = [entry for entry in entries if not entry.is_header]
        filled = [entry for entry in entries if any(each.value for each in entry.translations)]
        self._header = PoHeader(header, target, any(entry.is_plural for entry in filled))
        self._unfilled = [each for each in map(self._work_on, entries) if each]
        self.segments = [
            segment for each in self._unfilled for message in each.messages for segment in message.segments
        ]
        if filled and self._header.language and not self._header.is_of_target:
            warning = "the catalogue's language was %s, not %s; the entries that were filled (%d) stay as they are"
            logger.warning(warning, self._header.language, target, len(filled))

    def write(self, translations: Sequence[Masked]) -> str:
        remaining = iter(translations)
        edits = list(self._header.edits(self._line_end))
        for unfilled in self._unfilled:
            values = [message.write(list(islice(remaining, len(message.segments)))) for message in unfilled.messages]
            edits += self._edits(unfilled, values)
        return edited(self._text, sorted(edits, key=lambda edit: edit[0]))

    def unwritable(self, translations: Sequence[Masked]) -> list[int]:
        return unwritable_in((message for each in self._unfilled for message in each.messages), translations)

    def _work_on(self, entry: PoEntry) -> _Unfilled | None:
        msgid = entry.fields["msgid"]
        if msgid.value in _ASKS_FOR_NAMES:
            return None
        syntaxes = [syntax for flag, syntax in _SYNTAX_BY_FLAG.items() if flag in entry.flags]
        sources = list(self._plural_sources(entry, syntaxes)) if entry.is_plural else [(msgid.value, "")]
        given = entry.translations
        if surplus := next((each for each in given[len(sources) :] if each.value), None):
            if self._header.keeps_plural_forms:  # gettext ignores the surplus, and real catalogues have some
                return None
            problem = f"msgstr[{given.index(surplus)}] is filled, but the target has nplurals={len(sources)}"
            raise fault_at(self._text, surplus.start, problem)
        empty = {form: each for form, each in enumerate(sources) if form >= len(given) or not given[form].value}
        if not empty and len(given) == len(sources):
            return None
        wanted = list(dict.fromkeys(empty.values()))
        with naming_the_line(self._text, msgid.start):
            messages = [MessageDocument(text, self._source, syntaxes, count) for text, count in wanted]
        forms = [wanted.index(empty[form]) if form in empty else None for form in range(len(sources))]
        return _Unfilled(entry, messages, forms)

    def _plural_sources(self, entry: PoEntry, syntaxes: Sequence[VariableSyntax]) -> Iterator[tuple[str, str]]:
        """For each of the target's forms, the text to translate and a count that takes that form."""
        singular, plural = entry.fields["msgid"].value, entry.fields["msgid_plural"].value
        forms = self._header.plural_forms.counts
        shows_count = all(syntax.agree(singular, plural) for syntax in syntaxes or (_PRINTF, _BRACES))
        for counts in forms:
            # Russian's first form serves 21 too, so "one file" will not do for it.
            if 1 in counts and len(forms) > 1 and (shows_count or counts[-1] == 1):
                yield singular, "1"
            elif not counts or int(QUANTITY) in counts:
                yield plural, QUANTITY
            else:
                yield plural, str(next((count for count in counts if count > 1), counts[0]))

    def _edits(self, unfilled: _Unfilled, values: list[str]) -> Iterator[tuple[int, int, str]]:
        entry, given = unfilled.entry, unfilled.entry.translations
        if values and "fuzzy" not in entry.flags:
            if entry.flags_at is not None:
                yield entry.flags_at, entry.flags_at, " fuzzy," if entry.flags else " fuzzy"
            elif entry.body_at is not None:
                yield entry.body_at, entry.body_at, "#, fuzzy" + self._line_end
        for form, index in enumerate(unfilled.forms):
            if index is None:
                continue
            keyword = f"msgstr[{form}]" if entry.is_plural else "msgstr"
            lines = self._line_end.join(field_lines(keyword, values[index], wraps="no-wrap" not in entry.flags))
            if form < len(given):
                yield given[form].start, given[form].end, lines
            else:
                yield given[-1].end, given[-1].end, self._line_end + lines
        if len(given) > len(unfilled.forms):
            yield given[len(unfilled.forms) - 1].end, given[-1].end, ""
