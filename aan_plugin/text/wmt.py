"""WMT's test sets: the SGML of 2020 and before, and the XML since. They are small, so they are read whole."""

import logging
import re
from collections.abc import Iterable, Sequence
from html import unescape
from xml.etree import ElementTree

from aan_plugin.errors import InputError

logger = logging.getLogger(__name__)

Key = tuple[str, str]  # a document's id and a segment's
Row = tuple[str | None, ...]  # one segment by each translator; None where one left it out

_MARKUP = re.compile(r"<doc\b(?P<doc>[^>]*)>|<seg\b(?P<seg>[^>]*?)(?:/>|>(?P<text>.*?)</seg>)|<seg\b", re.I)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""")
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")


def sgml_segments(lines: Iterable[str], name: str, raw: bool = False) -> list[tuple[Key, Row]]:
    """These files are not well-formed XML, so they are read by line. `raw` leaves entities, as sacreBLEU does."""
    document: dict[str, str] = {}
    found: list[tuple[Key, list[str]]] = []
    first_seen: dict[Key, tuple[str, list[str]]] = {}
    for number, line in enumerate(lines, 1):
        for match in _MARKUP.finditer(line):
            if match["doc"] is not None:
                document = _attributes(match["doc"])
                continue
            if match["seg"] is None:
                raise InputError(f"{name}, line {number}: a <seg> does not end on its line")
            text = (match["text"] or "").strip()
            texts = [text if raw else _ENTITY.sub(lambda entity: unescape(entity[0]), text)]
            key = document.get("docid", ""), _attributes(match["seg"]).get("id", "")
            translator = document.get("sysid", "")
            first_translator, translations = first_seen.setdefault(key, (translator, texts))
            if translator == first_translator:
                found.append((key, texts))
            else:
                translations.extend(texts)
    if not found:
        raise InputError(f"{name} has no <seg> lines, so it is not WMT's SGML")
    width = max(len(texts) for _, texts in found)
    return [(key, (*texts, *[None] * (width - len(texts)))) for key, texts in found]


def _attributes(text: str) -> dict[str, str]:
    return {name.lower(): "".join(value) for name, *value in _ATTRIBUTE.findall(text)}


class XmlSet:
    """One file with a source, and any number of references. System outputs and supplements are ignored.

    If it has references, its segments are the ones that sacreBLEU scores: not those of test suites, nor those that
    nobody translated. So the source and the references always match line for line.
    """

    def __init__(self, lines: Iterable[str], name: str) -> None:
        self.name = name
        try:
            root = ElementTree.fromstring("\n".join(lines).lstrip("\ufeff \t\r\n"))
        except ElementTree.ParseError as error:
            raise InputError(f"{name} is not well-formed XML: {error}") from None
        self._sources: list[tuple[str, str]] = []  # language and text
        self._references: list[dict[tuple[str, str], str]] = []  # by language and translator
        translated = root.find(".//doc/ref") is not None
        left_out = 0
        for document in root.iter("doc"):
            references = {
                (r.get("lang", ""), r.get("translator", "")): dict(_texts(r)) for r in document.findall("ref")
            }
            for source in document.findall("src"):
                for number, text in _texts(source):
                    row = {who: texts[number] for who, texts in references.items() if texts.get(number)}
                    if translated and (not row or "testsuite" in document.attrib):
                        left_out += 1
                        continue
                    self._sources.append((source.get("lang", ""), text))
                    self._references.append(row)
        if not self._sources:
            raise InputError(f"{name} has no <seg> in a <doc>'s <src> to read, so it is not one of WMT's test sets")
        if left_out:
            logger.warning("%s: left out %d segments of test suites or without a reference", name, left_out)

    def source(self) -> list[str]:
        return [text for _, text in self._sources]

    def is_from(self, lang: str) -> bool:
        return all(_same_language(found, lang) for found, _ in self._sources)

    def references(self, lang: str | None = None, strict: bool = False) -> list[Row]:
        """Translators are in alphabetical order. Unless `strict`, `lang` only chooses among several languages."""
        translators = sorted({who for row in self._references for who in row})
        langs = sorted({found for found, _ in translators})
        if not langs:
            raise InputError(f"{self.name} has no <ref>, only a source; give the file that has the references")
        if strict or len(langs) > 1:
            translators = [who for who in translators if lang and _same_language(who[0], lang)]
        if not translators:
            raise InputError(f"{self.name} has references in {', '.join(langs)}, not in {lang or 'one language'}")
        return [tuple(row.get(who) for who in translators) for row in self._references]


def first_of(row: Sequence[str | None]) -> str:
    """The first translation that a segment has."""
    return next((text for text in row if text is not None), "")


def _texts(side: ElementTree.Element) -> list[tuple[str, str]]:
    segments = enumerate(side.iter("seg"), 1)
    return [(seg.get("id", str(i)), "".join(seg.itertext()).replace("\n", " ").strip()) for i, seg in segments]


def _same_language(found: str, wanted: str) -> bool:
    """Regions aside. A side that names no language fits any."""
    return not found or re.split("[-_]", found)[0].lower() == re.split("[-_]", wanted)[0].lower()
