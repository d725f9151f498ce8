"""The translations to be scored: a file of them, as it stands, or a log of fairseq-generate, with its pieces joined."""

import re
from collections.abc import Iterable, Iterator

from aan_plugin.errors import InputError
from aan_plugin.text.segments import open_segments
from aan_plugin.text.subwords import join_bpe
from aan_plugin.text.wmt import Key

_LOG_LINE = re.compile(r"([HD])-(\d+)\t\S+\t(.*)", re.S)
# sentencepiece's spelling of a character that it has no piece for: a byte, and those that continue it in UTF-8.
_BYTE_PIECES = re.compile(r"<0x[0-9A-F]{2}>(?: ?<0x[89AB][0-9A-F]>)*")


def read_hypotheses(path: str, expected: int, encoding: str | None = None) -> tuple[list[str], list[Key] | None]:
    """The texts, and for SGML their documents and ids. A log gives its best hypotheses, in the order of their ids."""
    with open_segments(path, encoding, raw=True) as reader:
        lines, logged = _sparsify(unmarked(reader))
    if reader.rows is not None and reader.keys is None:
        raise InputError(f"{reader.name} is an XML test set. Give the translations first, as plain text or .sgm")
    if not logged:
        return lines, reader.keys
    if missing := [number for number in range(expected) if number not in logged]:
        shown = ", ".join(map(str, missing[:5])) + ", ..." * (len(missing) > 5)
        raise InputError(f"{reader.name} lacks {len(missing)} of the reference's {expected} sentences (ids {shown})")
    join = _join_sentencepiece if any("▁" in text for text in logged.values()) else join_bpe
    return [_BYTE_PIECES.sub(_character, join(logged[number])) for number in sorted(logged)], None


def unmarked(lines: Iterable[str]) -> Iterator[str]:
    """Uncleaned lines without the byte-order mark, which belongs to the file's encoding and not to its text."""
    for number, line in enumerate(lines):
        yield line if number else line.removeprefix("\ufeff")


def _sparsify(text: Iterable[str]) -> tuple[list[str], dict[int, str]]:
    """The lines, which are kept only until they turn out to be a log, and the log's hypotheses by id."""
    lines: list[str] = []
    logged: dict[str, dict[int, str]] = {"H": {}, "D": {}}
    for line in text:
        if match := _LOG_LINE.match(line):
            logged[match[1]].setdefault(int(match[2]), match[3].rstrip())
        elif not any(logged.values()):
            lines.append(line)
    return lines, logged["D"] or logged["H"]


def _join_sentencepiece(pieces: str) -> str:
    return pieces.replace(" ", "").replace("▁", " ").strip()


def _character(pieces: re.Match[str]) -> str:
    return bytes.fromhex("".join(re.findall("<0x(..)>", pieces[0]))).decode(errors="replace")
