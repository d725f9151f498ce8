"""What `/translate_file` does with an uploaded file."""

import io
import threading
from collections.abc import Callable
from pathlib import PureWindowsPath

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.files import FORMATS, parse_file
from aan_plugin.inference.serving.admission import TooLarge, current_ticket
from aan_plugin.inference.serving.detecting import Detector
from aan_plugin.inference.serving.directions import ServedDirections
from aan_plugin.inference.serving.downloads import Downloads
from aan_plugin.inference.serving.limits import Limits
from aan_plugin.inference.serving.offers import AUTO
from aan_plugin.inference.serving.schemas import FileRequest
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader

SUFFIXES = {".txt": "text"} | {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes}

# Parsing takes time for each of these signs. So many of them count for one sentence.
_SIGNS = {"markdown": ("*_|[`", 2), "json": ('"', 4), "po": ('"', 8)}
_LONGEST_STEM = 100  # characters of a file's name that are kept
_LANGUAGE_SAMPLE = 5000  # characters


class FileTranslation:
    """``count`` is told the source, the target and the number of characters of what was translated."""

    def __init__(self, directions: ServedDirections, limits: Limits, count: Callable[[str, str, int], None]) -> None:
        self._directions, self._limits, self._count = directions, limits, count
        self.downloads = Downloads(limits.all_bodies)

    def translate(self, asked: FileRequest, cancel: threading.Event) -> tuple[str, list[str]]:
        """Returns the key of the download, and the warnings."""
        path = PureWindowsPath(clean(asked.file.name))  # it takes either kind of slash
        stem, suffix = path.stem[:_LONGEST_STEM], path.suffix.lower()
        if suffix not in SUFFIXES:
            raise InputError(f"file: its name must end in one of {', '.join(SUFFIXES)}")
        self.downloads.check_room()
        text, name, source = self._text_of(asked.file.content, SUFFIXES[suffix]), stem + suffix, asked.source
        if source.lower() == AUTO:
            segments = parse_file(text, SUFFIXES[suffix], ("", asked.target), name).segments
            source = self._source_of(" ".join(segment.text for segment in segments), asked.target, cancel)
        served, direction = self._directions.find(source, asked.target)
        langs = "" if direction.source == AUTO else direction.source, direction.target
        document = parse_file(text, SUFFIXES[suffix], langs, name)
        translation = served.translate_document(document, direction.own, cancel, asked.options())
        self._count(direction.source, direction.target, len(text))
        key = self.downloads.add(f"{stem}_{direction.target}{suffix}", translation.text.encode())
        return key, list(translation.warnings)

    def _text_of(self, content: bytes, format: str) -> str:
        """A compressed file may unpack to no more than a body's size."""
        stream = io.BytesIO(content)
        stream.name = "file"
        text = LineReader(stream).whole_text(self._limits.body)
        if len(text) > self._limits.body:
            raise TooLarge(f"the file is over the limit of {self._limits.body:,} characters")
        signs, for_each = _SIGNS.get(format, ("", 1))
        if sum(map(text.count, signs)) > (most := for_each * self._limits.sentences):
            raise TooLarge(f"the file is over the limit of {most:,} of the signs {' '.join(signs)}")
        if ticket := current_ticket.get():
            ticket.admit_texts([text], "the file")
        return text

    def _source_of(self, prose: str, target: str, cancel: threading.Event) -> str:
        """A whole file is taken to be in one language."""
        if AUTO in self._directions.sources_for(target):
            return AUTO
        return Detector(self._directions, target, cancel).detect(clean(prose[:_LANGUAGE_SAMPLE]), False).language
