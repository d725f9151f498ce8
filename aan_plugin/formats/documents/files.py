"""The formats of whole files, and their suffixes."""

from importlib import import_module
from typing import NamedTuple

from aan_plugin.errors import InputError, OptionError
from aan_plugin.formats.documents.document import Document
from aan_plugin.text.segments import PACKED

MAX_FILE_CHARS = 16_000_000
LINES = "lines"


class FileFormat(NamedTuple):
    """Its class takes the text and the two languages. Its module is imported on first use, as its library is."""

    module: str
    name: str
    suffixes: tuple[str, ...]


FORMATS = {
    "text": FileFormat("wrapped", "WrappedText", ()),
    "html": FileFormat("html_page", "HtmlPage", (".html", ".htm")),
    "markdown": FileFormat("markdown", "MarkdownDocument", (".md", ".markdown")),
    "po": FileFormat("po", "PoCatalogue", (".po", ".pot")),
    "json": FileFormat("json_messages", "JsonMessages", (".json", ".arb")),
    "srt": FileFormat("subtitles", "SrtSubtitles", (".srt",)),
    "vtt": FileFormat("subtitles", "VttSubtitles", (".vtt",)),
}


def format_of(file_name: str) -> str | None:
    """By its suffix, before any of compression."""
    for name, kind in FORMATS.items():
        if file_name.lower().endswith(tuple(suffix + packed for suffix in kind.suffixes for packed in PACKED)):
            return name
    return None


def parse_file(text: str, format: str, langs: tuple[str, str], name: str) -> Document:
    """``langs`` are standard codes, and ``name`` is what an error calls the text."""
    if not isinstance(format, str) or format not in FORMATS:
        raise OptionError(f"`format` must be one of {', '.join(FORMATS)}, not {format!r}")
    if len(text) > MAX_FILE_CHARS:
        raise InputError(f"{name} is longer than the limit of {MAX_FILE_CHARS:,} characters; translate it in parts")
    kind = FORMATS[format]
    try:
        return getattr(import_module(f"{__package__}.{kind.module}"), kind.name)(text.removeprefix("\ufeff"), *langs)
    except InputError as error:
        raise InputError(f"{name}{', ' if str(error).startswith('line ') else ': '}{error}") from None
