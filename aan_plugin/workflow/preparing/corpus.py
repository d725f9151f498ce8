"""Parallel text as it is distributed: a file for each language, WMT's SGML or XML, a table, TMX or JSON Lines."""

import os
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.text import json_lines, tables, tmx, wmt
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader
from aan_plugin.text.memories import unit_pairs
from aan_plugin.text.segments import PACKED, Side, markup_of, open_segments

_SINGLE_FILES = (".tsv", ".xml", ".tmx", ".jsonl", ".ndjson")  # the suffixes of files that hold both languages


def read_pairs(
    prefix: str, source: str, target: str, encoding: str | None = None, columns: tuple[int, int] | None = None
) -> Iterator[tuple[str, str]]:
    """The cleaned pairs of PREFIX.SOURCE and PREFIX.TARGET, or of another form that ``locate`` finds."""
    paths = locate(prefix, source, target)
    if is_table(paths):
        return tables.read_columns(paths[0], (source, target), columns, encoding)
    if len(paths) == 1 and _form_of(paths[0]) == ".tmx":
        return unit_pairs(paths[0], tmx.read_units(paths[0], encoding), (source, target))
    if len(paths) == 1 and _form_of(paths[0]) != ".xml":
        return unit_pairs(paths[0], json_lines.read_units(paths[0], (source, target), encoding), (source, target))
    if len(paths) == 1:
        return _xml_pairs(paths[0], source, target, encoding)
    if all(map(is_sgml, paths)):
        return _aligned_segments(paths, encoding)
    return _side_by_side(paths, encoding)


def locate(prefix: str, source: str, target: str) -> list[str]:
    """Two files, or one: of tab-separated columns, WMT's XML, TMX or JSON Lines."""
    sides = [
        _find(prefix, f".{lang}", f".{lang}.sgm", f"-{role}.{lang}.sgm")
        for lang, role in ((source, "src"), (target, "ref"))
    ]
    if sides[0] and sides[1]:
        return [sides[0], sides[1]]
    if not any(sides):
        single = _find(prefix, *_SINGLE_FILES)
        if not single and _form_of(prefix):
            single = _find(prefix, "")
        if single:
            return [single]
    missing = " or ".join(f"{prefix}.{lang}" for lang, found in zip((source, target), sides, strict=True) if not found)
    raise InputError(
        f"there is no {missing}. Give the part of the name before .{source} and .{target} "
        "(each may end in .gz, .xz or .sgm), or a .tsv, .xml, .tmx or .jsonl file"
    )


def is_table(paths: list[str]) -> bool:
    """Of what ``locate`` returned."""
    return len(paths) == 1 and _form_of(paths[0]) == ".tsv"


def _form_of(path: str) -> str | None:
    """The last of a name's suffixes that is one of a single file."""
    suffixes = (f".{part}" for part in reversed(Path(path).name.lower().split(".")[1:]))
    return next((suffix for suffix in suffixes if suffix in _SINGLE_FILES), None)


def is_sgml(path: str) -> bool:
    return markup_of(path) == "sgml"


def read_side(path: str, encoding: str | None = None, *, side: Side = "reference", raw: bool = False) -> Iterator[str]:
    """The sentences of one file of plain text, SGML or XML, as `open_segments` gives them."""
    with open_segments(path, encoding, side=side, raw=raw) as reader:
        yield from reader


def _find(prefix: str, *suffixes: str) -> str | None:
    """The first that exists, plain or compressed; failing that, with its suffixes in any letter case."""
    endings = [suffix + packed for suffix in suffixes for packed in PACKED]
    folder, stem = os.path.split(prefix)
    try:
        written = {
            name[len(stem) :].lower(): name[len(stem) :]
            for name in sorted(os.listdir(folder or "."))
            if name.startswith(stem)
        }
    except OSError:
        written = {}
    endings += [written[ending.lower()] for ending in endings if ending.lower() in written]
    paths = (Path(prefix + ending) for ending in endings)
    return next((str(path) for path in paths if path.exists() and not path.is_dir()), None)


def _side_by_side(paths: list[str], encoding: str | None) -> Iterator[tuple[str, str]]:
    """Blank lines after the other file's end are no sentences."""
    rows = zip_longest(read_side(paths[0], encoding, side="source"), read_side(paths[1], encoding))
    for shorter, (left, right) in enumerate(rows):
        if left is None or right is None:
            longer, blank = shorter, True
            for row in chain([(left, right)], rows):
                longer, blank = longer + 1, blank and not any(row)
            if blank:
                return
            raise _unequal(paths, *((shorter, longer) if left is None else (longer, shorter)))
        yield left, right


def _unequal(paths: list[str], left: int, right: int) -> InputError:
    return InputError(f"{paths[0]} has {left} lines but {paths[1]} has {right}; they must match line for line")


def _xml_pairs(path: str, source: str, target: str, encoding: str | None) -> Iterator[tuple[str, str]]:
    """With each segment's first reference, in either direction."""
    with LineReader(path, encoding, raw=True) as reader:
        test_set = wmt.XmlSet(reader, path)
    forward = test_set.is_from(source)
    if not forward and not test_set.is_from(target):
        raise InputError(f"{path}: its source is in neither {source} nor {target}")
    references = map(wmt.first_of, test_set.references(target if forward else source, strict=True))
    for original, translation in zip(map(clean, test_set.source()), map(clean, references), strict=True):
        yield (original, translation) if forward else (translation, original)


def _segments(path: str, encoding: str | None) -> list[tuple[wmt.Key, str]]:
    with LineReader(path, encoding) as reader:
        return [(key, clean(wmt.first_of(row))) for key, row in wmt.sgml_segments(reader, path)]


def _aligned_segments(paths: list[str], encoding: str | None) -> Iterator[tuple[str, str]]:
    """Paired by document and id where the files order their documents differently."""
    left, right = (_segments(path, encoding) for path in paths)
    if len(left) != len(right):
        raise _unequal(paths, len(left), len(right))
    by_key = dict(right)
    if [key for key, _ in left] == [key for key, _ in right]:
        yield from ((source, target) for (_, source), (_, target) in zip(left, right, strict=True))
    elif len(by_key) == len(left) and by_key.keys() == dict(left).keys():
        yield from ((source, by_key[key]) for key, source in left)
    else:
        raise InputError(f"{paths[0]} and {paths[1]} hold different documents or segments")
