"""Translates a whole file. All its segments share batches, and nothing is written unless all of it succeeds."""

import sys
from dataclasses import replace

from aan_plugin.formats.documents.document import Document
from aan_plugin.formats.documents.files import parse_file
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.results import Warnings
from aan_plugin.inference.settings import Settings
from aan_plugin.text.languages import standard_code


def read_document(text: str, format: str, langs: tuple[str, str], name: str) -> Document:
    """``langs`` are in the model's own codes."""
    source, target = (standard_code(lang) if lang else "" for lang in langs)
    return parse_file(text, format, (source, target), name)


def translate_document(
    pipelines: Pipelines, document: Document, name: str, settings: Settings, batch_size: int | None
) -> str:
    """Its markup is always protected. Warnings are logged, and a terminal shows the progress of long work."""
    from tqdm import tqdm

    settings = replace(settings, carry=True, scored=False)
    is_hidden = not (sys.stderr and sys.stderr.isatty())
    with tqdm(
        desc="translating", total=len(document.segments), unit=" segments", leave=False, disable=is_hidden
    ) as bar:
        (result,) = pipelines.translate([document], settings, batch_size, progress=bar.update)
    warnings = Warnings()
    warnings.check_file(name, document.segments, result)
    warnings.finish()
    return result.translations[0].text
