"""One language's sentences, from plain text or from one of WMT's test sets."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Literal

from aan_plugin.files import StrPath
from aan_plugin.text import wmt
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader

Side = Literal["source", "reference"]

PACKED = ("", ".gz", ".xz", ".bz2", ".zst")

_OPENING = re.compile(
    r"[\ufeff\s]*(?:(?P<sgml><(?:src|ref|tst)set\s+\w+=)|(?P<xml>(?:<\?xml\s[^>]*>\s*)?<dataset\s+id=))", re.I
)


class SegmentReader(LineReader):
    """A `LineReader` whose lines are the segments, if the name or the opening shows one of WMT's formats.

    Attributes:
        rows: once reading has begun, each segment by every translator, uncleaned; None for plain text.
        keys: for SGML, each segment's document and id.
    """

    def __init__(
        self,
        source: StrPath | IO[bytes],
        encoding: str | None,
        side: Side,
        lang: str | None,
        raw: bool,
        with_layout: bool,
    ) -> None:
        super().__init__(source, encoding, raw=raw or with_layout)
        self._raw_segments = raw
        self.rows: list[wmt.Row] | None = None
        self.keys: list[wmt.Key] | None = None
        assert self._batches is not None
        self._batches = self._unwrap(self._batches, side, lang)

    def _unwrap(self, batches: Iterator[list[str]], side: Side, lang: str | None) -> Iterator[list[str]]:
        first: list[str] = []
        for first in batches:
            if first:
                break
            yield []
        form = markup_of(self.name)
        if not form and not self.name.lower().endswith(".txt") and (match := _OPENING.match(" ".join(first[:3]))):
            form = match.lastgroup
        if not form:
            yield first
            yield from batches
            return
        self._raw = self._raw_segments
        lines = chain(first, chain.from_iterable(batches))
        if form == "sgml":
            segments = wmt.sgml_segments(lines, self.name, self._raw)
            self.keys, self.rows = [key for key, _ in segments], [row for _, row in segments]
        elif side == "source":
            self.rows = [(text,) for text in wmt.XmlSet(lines, self.name).source()]
        else:
            self.rows = wmt.XmlSet(lines, self.name).references(lang)
        yield [wmt.first_of(row) for row in self.rows]


def open_segments(
    path: StrPath | IO[bytes],
    encoding: str | None = None,
    *,
    side: Side = "source",
    lang: str | None = None,
    raw: bool = False,
    with_layout: bool = False,
) -> SegmentReader:
    """Open plain text, SGML or XML; "-" is standard input. With `raw`, the lines are not cleaned; with
    `with_layout`, those of plain text are not.

    XML holds both sides: "reference" gives each segment's first one, in `lang` if there are several languages.
    """
    return SegmentReader(path, encoding, side, lang, raw, with_layout)


def read_references(
    path: StrPath, encoding: str | None = None, *, lang: str | None = None, raw: bool = False
) -> Iterator[wmt.Row]:
    """Each segment by every translator of the file. Rows are equally wide, with None for what one left out."""
    with open_segments(path, encoding, side="reference", lang=lang, raw=raw) as reader:
        for line in reader:
            if reader.rows is None:
                yield (line,)
            else:
                yield tuple(text if raw or text is None else clean(text) for text in reader.rows[reader.number - 1])


def markup_of(path: str) -> str | None:
    """By the name alone: "sgml", "xml" or None."""
    for suffix, form in ((".sgm", "sgml"), (".sgml", "sgml"), (".xml", "xml")):
        if path.lower().endswith(tuple(suffix + ending for ending in PACKED)):
            return form
    return None
