"""Parallel text as it is distributed: a file for each language, WMT's SGML, or two columns of one file."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader
from aan_plugin.text.segments import Side, open_segments

_PACKED = ("", ".gz", ".xz", ".bz2")
_MARKUP = re.compile(
    r"""<doc\b[^>]*?docid=["']?([^"'>]*)|<seg\b(?:[^>]*?id=["']?(\w*))?[^>]*>(.*?)</seg>|<seg\b""", re.I
)


def read_pairs(prefix: str, source: str, target: str, encoding: str | None = None) -> Iterator[tuple[str, str]]:
    """The cleaned pairs of PREFIX.SOURCE and PREFIX.TARGET, or of another form that ``locate`` finds."""
    paths = locate(prefix, source, target)
    if len(paths) == 1:
        return _columns(paths[0], encoding)
    if all(map(is_sgml, paths)):
        return _aligned_segments(paths, encoding)
    return _side_by_side(paths, encoding)


def locate(prefix: str, source: str, target: str) -> list[str]:
    """Two files, or one of tab-separated columns."""
    sides = [
        _find(f"{prefix}.{lang}", f"{prefix}.{lang}.sgm", f"{prefix}-{role}.{lang}.sgm")
        for lang, role in ((source, "src"), (target, "ref"))
    ]
    if sides[0] and sides[1]:
        return [sides[0], sides[1]]
    if not any(sides) and (table := _find(f"{prefix}.tsv", *[prefix] * (".tsv" in Path(prefix).suffixes))):
        return [table]
    missing = " or ".join(f"{prefix}.{lang}" for lang, found in zip((source, target), sides, strict=True) if not found)
    raise InputError(
        f"there is no {missing}. Give the part of the name before .{source} and .{target} "
        "(each may end in .gz, .xz or .sgm), or a .tsv file"
    )


def is_sgml(path: str) -> bool:
    return path.lower().endswith(tuple(f".sgm{ending}" for ending in _PACKED))


def read_side(path: str, encoding: str | None = None, *, side: Side = "reference", raw: bool = False) -> Iterator[str]:
    """The sentences of one file of plain text, SGML or XML, as `open_segments` gives them."""
    with open_segments(path, encoding, side=side, raw=raw) as reader:
        yield from reader


def _find(*names: str) -> str | None:
    paths = (Path(name + ending) for name in names for ending in _PACKED)
    return next((str(path) for path in paths if path.exists() and not path.is_dir()), None)


def _side_by_side(paths: list[str], encoding: str | None) -> Iterator[tuple[str, str]]:
    rows = zip_longest(*(read_side(path, encoding) for path in paths))
    for shorter, (left, right) in enumerate(rows):
        if left is None or right is None:
            longer = shorter + 1 + sum(1 for _ in rows)
            raise _unequal(paths, *((shorter, longer) if left is None else (longer, shorter)))
        yield left, right


def _unequal(paths: list[str], left: int, right: int) -> InputError:
    return InputError(f"{paths[0]} has {left} lines but {paths[1]} has {right}; they must match line for line")


def _columns(path: str, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Source, then target. Further columns are ignored if every line has as many: otherwise a tab is inside a text."""
    width = 0
    with LineReader(path, encoding, raw=True) as reader:
        for line in reader:
            fields = [clean(field) for field in line.split("\t")]
            if not any(fields):
                yield "", ""
                continue
            width = width or max(2, len(fields))
            if len(fields) != width:
                raise InputError(
                    f"{path}, line {reader.number}: expected {width} tab-separated columns, not {len(fields)}"
                )
            yield fields[0], fields[1]


def _segments(path: str, encoding: str | None) -> Iterator[tuple[tuple[str, str], str]]:
    """Each segment's document and id, and its text. WMT's files are not well-formed XML, so they are read by line."""
    document, found = "", False
    with LineReader(path, encoding) as reader:
        for line in reader:
            for match in _MARKUP.finditer(line):
                if match[1] is not None:
                    document = match[1]
                elif match[3] is None:
                    raise InputError(f"{path}, line {reader.number}: a <seg> does not end on its line")
                else:
                    found = True
                    yield (document, match[2]), match[3].strip()
    if not found:
        raise InputError(f"{path} has no <seg> lines, so it is not WMT's SGML")


def _aligned_segments(paths: list[str], encoding: str | None) -> Iterator[tuple[str, str]]:
    """Paired by document and id where the files order their documents differently."""
    left, right = (list(_segments(path, encoding)) for path in paths)
    if len(left) != len(right):
        raise _unequal(paths, len(left), len(right))
    by_key = dict(right)
    if [key for key, _ in left] == [key for key, _ in right]:
        yield from ((source, target) for (_, source), (_, target) in zip(left, right, strict=True))
    elif len(by_key) == len(left) and by_key.keys() == dict(left).keys():
        yield from ((source, by_key[key]) for key, source in left)
    else:
        raise InputError(f"{paths[0]} and {paths[1]} hold different documents or segments")
