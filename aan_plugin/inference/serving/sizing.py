"""Measures a request before it is translated. Each count stops at its limit, so that a refusal is quick."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from aan_plugin.formats.documents.document import Document
from aan_plugin.text.pipeline.splitting import split_sentences

_BREAK = re.compile(r"[<{]|[\t-\r\x1c-\x1e\x85\u2028\u2029]\s*")
_STRETCH = 10_000  # characters that are split at a time; a sentence that two stretches share counts twice
_CHARACTERS_PER_SENTENCE = 32  # so that two of the largest bodies are never translated at once
_BREAKS_PER_SENTENCE = 2


def count_breaks(texts: Sequence[str], most: int) -> int:
    """The tags, the braces, and the runs of line breaks and tabs, up to one more than ``most``."""
    found = (match for text in texts for match in _BREAK.finditer(text))
    return sum(1 for _ in islice(found, most + 1))


def count_sentences(documents: Iterable[Document], lang: str, most: int) -> int:
    """Exact, or some number over ``most``."""
    count = 0
    for segment in (segment for document in documents for segment in document.segments):
        for start in range(0, len(segment.text), _STRETCH):
            count += len(split_sentences(segment.text[start : start + _STRETCH], lang))
            if count > most:
                return count
    return count


def bulk(texts: Sequence[str], breaks: int) -> int:
    """The number of ordinary sentences that take as much memory as these texts may, however few stops they have."""
    return max(sum(map(len, texts)) // _CHARACTERS_PER_SENTENCE, breaks // _BREAKS_PER_SENTENCE, len(texts))
