"""A user's terms: reading them, finding them in a source, and telling whether a translation has them."""

import csv
import hashlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader
from aan_plugin.text.pipeline.masks import CLOSER, OPENER, UNSPACED

logger = logging.getLogger(__name__)

MAX_TERMS, MAX_TERM_CHARS = 1_000_000, 200

_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"  # with the vowel signs of India's scripts
_TOKEN = re.compile(rf"{_LETTER}+|[^\s{OPENER}{CLOSER}]")  # a term may have tags among its words
_JOINED = re.compile(rf"{_LETTER}-{_LETTER}")
_HEADER = re.compile(r"(?i)source\b.*\ttarget\b.*|term\ttranslation|en(?:-\w+)?\t[a-z]{2}(?:-\w+)?|[a-z]{2}\ten")


class Term(NamedTuple):
    """Where a source term stands in a text, and what it must become."""

    start: int
    end: int
    target: str


class Glossary:
    """``digest`` tells glossaries apart. Of source terms that differ only in case, the one spelt as the text wins."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._targets: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        self._lengths: dict[str, set[int]] = defaultdict(set)  # by first token
        digest = hashlib.sha256()
        for source, target in pairs:
            key = tuple(map(_folded, _TOKEN.findall(source)))
            self._targets[key][source] = target
            self._lengths[key[0]].add(len(key))
            digest.update(f"{source}\t{target}\n".encode())
        self.digest = digest.hexdigest()

    @staticmethod
    def load(path: StrPath, encoding: str | None = None) -> "Glossary":
        """From rows of a source term, a tab and the target term. An unchanged file is read only once."""
        try:
            status = os.stat(path)
        except OSError as error:
            raise InputError(f"cannot read the glossary {path}: {error.strerror}") from None
        return _load(os.fspath(path), encoding, (status.st_dev, status.st_ino, status.st_ctime_ns, status.st_size))

    def find(self, text: str) -> list[Term]:
        """Whole words in any letter case, in the text's order. Where terms overlap, the longest is taken."""
        tokens = list(_TOKEN.finditer(text))
        folded = [_folded(token[0]) for token in tokens]
        found = []
        for first, token in enumerate(folded):
            for length in self._lengths.get(token, ()):
                if first + length <= len(tokens) and (
                    targets := self._targets.get(tuple(folded[first : first + length]))
                ):
                    start, end = tokens[first].start(), tokens[first + length - 1].end()
                    if not (_JOINED.match(text, max(0, start - 2), start + 1) or _JOINED.match(text, end - 1)):
                        found.append(Term(start, end, targets.get(text[start:end]) or next(iter(targets.values()))))
        taken, kept = bytearray(len(text)), []
        for term in sorted(found, key=lambda term: term.start - term.end):
            if not any(taken[term.start : term.end]):
                taken[term.start : term.end] = b"\1" * (term.end - term.start)
                kept.append(term)
        return sorted(kept)


def lacking(targets: Iterable[str], text: str, loosely: bool = False) -> list[str]:
    """The target terms that the text does not have as whole words, as often as each is missing.

    Each stretch counts for one term. ``loosely``, a term may be in any case, and may start a longer word.
    """
    missing, text = [], text.casefold() if loosely else text
    for target, wanted in sorted(Counter(targets).items(), key=lambda item: -len(item[0])):
        text, found = sighting(target.casefold() if loosely else target, loosely).subn("\0", text, wanted)
        missing += [target] * (wanted - found)
    return missing


@lru_cache(4096)
def sighting(target: str, may_go_on: bool) -> re.Pattern[str]:
    """It may start a sentence. The group has the letters with which its word goes on."""
    first = f"(?:{re.escape(target[0])}|{re.escape(target[0].upper())})"
    before = rf"(?<!{_LETTER})" if re.match(rf"[.,?!]?{_LETTER}", target) else ""  # "ASP.NET" has no ".NET"
    after = "()" if not re.match(_LETTER, target[-1]) else f"({_LETTER}*)" if may_go_on else f"()(?!{_LETTER})"
    return re.compile(before + first + re.escape(target[1:]) + after)


def _folded(token: str) -> str:
    return "'" if token == "’" else token.casefold()


@lru_cache(4)
def _load(path: str, encoding: str | None, stamp: tuple[int, ...]) -> Glossary:
    with LineReader(path, encoding, raw=True) as reader:
        return Glossary(_pairs(reader))


def _pairs(reader: LineReader) -> Iterator[tuple[str, str]]:
    seen: dict[str, tuple[str, int]] = {}
    for line in reader:
        place = f"{reader.name}, line {reader.number}"
        if len(line) > 4 * MAX_TERM_CHARS:
            raise InputError(f"{place}: a term may have at most {MAX_TERM_CHARS} characters")
        cells = [cell for cell in _cells(line) if cell]
        if not cells:
            continue
        if len(cells) != 2:
            raise InputError(
                f"{place}: a row is a source term, a tab and the target term, but this has {len(cells)} cells"
            )
        source, target = cells
        if not seen and _is_header(source, target):
            logger.info("%s is taken for a header, and not a term", place)
        elif max(map(len, cells)) > MAX_TERM_CHARS:
            raise InputError(f"{place}: a term may have at most {MAX_TERM_CHARS} characters")
        elif (earlier := seen.setdefault(source, (target, reader.number)))[0] != target:
            raise InputError(f"{place}: {source!r} has another target term in line {earlier[1]}; keep one")
        elif len(seen) > MAX_TERMS:
            raise InputError(f"{place}: a glossary may have at most {MAX_TERMS:,} terms")
        else:
            yield source, target


def _cells(line: str) -> list[str]:
    """A spreadsheet quotes a cell that has a quote in it."""
    line = line.replace("\r", " ").replace("\ufeff", "").replace("\0", "").rstrip()
    try:
        return list(map(clean, next(csv.reader([line], delimiter="\t", strict=True))))
    except csv.Error:  # the quotes are the term's own
        return list(map(clean, line.split("\t")))


def _is_header(source: str, target: str) -> bool:
    """As in "source, target", "en, de" or "English, German"."""
    from babel import Locale

    are_languages = source != target and {source, target} <= set(Locale("en").languages.values())
    return are_languages or bool(_HEADER.fullmatch(f"{source}\t{target}"))
