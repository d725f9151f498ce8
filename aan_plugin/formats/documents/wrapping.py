"""Breaks a translation into lines, and joins the lines of a source."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from aan_plugin.text.pipeline.masks import MASK, UNSPACED, Masked, Span

_WIDE_STOPS = "、。，．：；！？）」』】"
_NEVER_FIRST = "ぁぃぅぇぉっゃゅょゎァィゥェォッャュョヮー・ゝゞヽヾะาำๆ"
_NEVER_LAST = "เแโใไເແໂໃໄ\u1039\u17d2"  # vowels that stand before their consonant, and signs that stack two letters
_GAP = re.compile(
    r"(?<!«) (?![?!:;»%](?:[ .,]|\Z))"  # French puts a space inside its punctuation
    rf"|(?<=[{UNSPACED}{_WIDE_STOPS}])(?<![{_NEVER_LAST}])(?=[{UNSPACED}])(?=\w)(?![{_NEVER_FIRST}])"
)
_WIDE = rf"[{UNSPACED}\u3001-\u303f\uff01-\uff60]"
_NEEDS_NO_SPACE = re.compile(rf"{_WIDE}\n{_WIDE}|[^\W\d]-\n(?!(?:and|or|to|und|oder|bis)\b)[a-zß-ÿ]")


def columns(text: str) -> int:
    """The width in a terminal, where a Chinese letter takes two columns and a combining mark takes none."""
    return len(text) if text.isascii() else sum(map(_columns_of, text))


def _columns_of(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def width_of(text: Masked) -> int:
    """In columns, with its spans as they are spelt."""
    return columns(text.restored())


def wrap(
    text: Masked,
    width: int,
    *,
    first_indent: int = 0,
    measure: Callable[[Masked], int] = width_of,
    may_start_line: Callable[[Masked], bool] = lambda word: True,
) -> list[Masked]:
    """Lines of at most ``width`` columns, each as full as can be. A longer word has a line to itself.

    A line breaks only at a space outside the spans, or between two letters of a script without spaces. A word that
    fails ``may_start_line`` stays with the word before it. The first line has ``first_indent`` columns less.
    An empty text has no lines.
    """
    groups: list[list[str]] = []  # each is a gap and a word, then the gaps and words that must stay with them
    sizes: list[int] = []
    for gap, word in _words(text.stripped()):
        if groups and not may_start_line(word):
            groups[-1] += [gap, word.text]
            sizes[-1] += len(gap) + measure(word)
        else:
            groups.append([gap, word.text])
            sizes.append(measure(word))
    lines: list[list[str]] = []
    used = 0
    for (gap, *words), size in zip(groups, sizes, strict=True):
        if lines and used + len(gap) + size <= width:
            lines[-1] += [gap, *words]
            used += len(gap) + size
        else:
            used = size if lines else size + first_indent
            lines.append(words)
    return text.share(map("".join, lines))


def _words(text: Masked) -> Iterator[tuple[str, Masked]]:
    """What no break may part, each with the gap before it."""
    if not text.text:
        return iter(())
    parts = re.split(f"({_GAP.pattern})", text.text)
    return zip(["", *parts[1::2]], text.share(parts[::2]), strict=True)


def first_word(text: str) -> str:
    """The text up to the first place where a line may break."""
    return _GAP.split(text, maxsplit=1)[0]


def unwrapped(lines: Iterable[Iterable[str | Span]]) -> Masked:
    """The lines as one text. A break becomes a space, except after a word's hyphen or in a script without spaces."""
    texts: list[str] = []
    spans: list[Span] = []
    ending = ""
    for line in map(Masked.of, lines):
        if not line.text:
            continue
        visible = MASK.sub("", line.text)
        if texts and not _NEEDS_NO_SPACE.search(f"{ending}\n{visible[:5]}"):
            texts.append(" ")
        texts.append(line.text)
        spans += line.spans
        ending = visible[-2:]
    return Masked("".join(texts), tuple(spans))
