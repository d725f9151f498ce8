"""A PO file's header: the language, the plural forms and the charset that its translation needs."""

import gettext
import re
from collections.abc import Iterator
from typing import NamedTuple

from babel.messages.plurals import DEFAULT_PLURAL, PLURALS

from aan_plugin.formats.documents.po_syntax import PoField, PoString, quoted
from aan_plugin.text.languages import base_language, matching, standard_code

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+);?")
_UTF_8 = re.compile(r"charset=utf-8\b", re.IGNORECASE)
_LARGEST_COUNT = 1000  # as far as msgfmt tries a formula


class PluralForms(NamedTuple):
    """The header's value, and for each form the counts up to 1,000 that take it."""

    declared: str
    counts: list[list[int]]

    @classmethod
    def parse(cls, declared: str) -> "PluralForms | None":
        """None for a template's blanks, or a formula that does not work."""
        if not (match := _PLURAL_FORMS.fullmatch(declared)):
            return None
        counts: dict[int, list[int]] = {form: [] for form in range(int(match[1]))}
        try:
            form_of = gettext.c2py(match[2].strip())
            for count in range(_LARGEST_COUNT + 1):
                counts[form_of(count)].append(count)
        except (ValueError, KeyError, ArithmeticError, SyntaxError):
            return None
        return cls(declared, list(counts.values()))

    @classmethod
    def of(cls, lang: str) -> "PluralForms":
        """Babel's, or those of English for a language that it does not know."""
        number, formula = PLURALS.get(lang.replace("-", "_")) or PLURALS.get(base_language(lang)) or DEFAULT_PLURAL
        forms = cls.parse(f"nplurals={number}; plural={formula};")
        assert forms is not None
        return forms


class PoHeader:
    """``field`` is the msgstr of the header entry, or None if the file has none."""

    def __init__(self, field: PoField | None, target: str, has_filled_plurals: bool) -> None:
        self._field = field
        lines = (line.partition(":") for line in (field.value if field else "").split("\n"))
        values = {name.strip().lower(): value.strip() for name, _, value in lines}
        self.language = values.get("language", "")
        self.is_of_target = not target or _is_language(self.language, target)
        declared = PluralForms.parse(values.get("plural-forms", ""))
        # The forms that people have filled follow the file's own formula.
        keeps_forms = self.is_of_target or (has_filled_plurals and not self.language)
        self.plural_forms = declared if declared and keeps_forms else PluralForms.of(target)
        self._changes: dict[str, str] = {}
        if not self.is_of_target:
            self._changes["Language"] = target.replace("-", "_")
        if not _UTF_8.search(values.get("content-type", "")):
            self._changes["Content-Type"] = "text/plain; charset=UTF-8"
        self.keeps_plural_forms = self.plural_forms == declared
        if not self.keeps_plural_forms:
            self._changes["Plural-Forms"] = self.plural_forms.declared

    def edits(self, line_end: str) -> Iterator[tuple[int, int, str]]:
        """Only the strings with a value that changes are written again."""
        missing = {name.lower(): f"{name}: {value}\n" for name, value in self._changes.items()}
        changes = dict(missing)
        if self._field is None:
            lines = ['msgid ""', 'msgstr ""', *map(quoted, missing.values()), "", ""]
            yield 0, 0, line_end.join(lines)
            return
        for strings in _whole_lines(self._field):
            value = PoField(0, strings).value
            old = [line + "\n" for line in value.removesuffix("\n").split("\n")] if value else []
            names = [line.partition(":")[0].strip().lower() for line in old]
            new = [changes.get(name, line) for name, line in zip(names, old, strict=True)]
            missing = {name: line for name, line in missing.items() if name not in names}
            if new != old or (missing and value and not value.endswith("\n")):
                yield strings[0].start, strings[-1].end, line_end.join(map(quoted, new))
        yield self._field.end, self._field.end, "".join(line_end + quoted(line) for line in missing.values())


def _is_language(declared: str, target: str) -> bool:
    code = re.split("[@.]", declared[:40])[0]
    return bool(code and matching(target, {standard_code(code)}, to_write=True))


def _whole_lines(field: PoField) -> Iterator[list[PoString]]:
    """The strings, in groups that end where a line of the value does."""
    group: list[PoString] = []
    for string in field.strings:
        if group or string.content:
            group.append(string)
        if string.content.endswith(b"\n"):
            yield group
            group = []
    if group:
        yield group
