"""Tab-separated text, as scripts write it (a quote is text) and as spreadsheets do (a quote may wrap a cell)."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from aan_plugin.errors import InputError
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader

logger = logging.getLogger(__name__)

_SAMPLE_LINES = 2000  # from which a table's quoting, and the kind of its columns, are judged
_LINES_IN_A_CELL = 100
# A number, an id or a date (one ASCII word with a digit in it), a key such as menu.open, or a web address.
_NOT_A_SENTENCE = re.compile(r"(?=\D*\d|[A-Za-z]+[._][A-Za-z])[!-~]+|[\d\s.,:/%+-]+|https?://\S+")
_LEFT_UNQUOTED = re.compile(r"\s*|[+-]?\.?\d[\d\s.,:/%+eETZ-]*|(?i:true|false|null|nan?)|\\N")
_HEADINGS = (("source", "src"), ("target", "tgt", "trg", "translation", "reference", "ref"))

_CELL = r'"(?:[^"]|"")*"|[^"\t]*'
_QUOTED_ROW = re.compile(rf"(?:{_CELL})(?:\t(?:{_CELL}))*")
_CELLS = re.compile(rf"\t({_CELL})")


def split_row(line: str) -> list[str]:
    """The uncleaned cells of one uncleaned line.

    One row alone cannot show whether `"Go."` is a quotation or a wrapped cell. It is unwrapped only if the row has
    no stray quote, and has a cell that needed wrapping: one with a doubled quote or a tab in it.
    """
    line = line.rstrip("\r\n")
    if '"' in line and (cells := _quoted_cells(line)):
        needed_wrapping = ('""' in cell[1:-1] or ("\t" in cell and len(cells) > 1) for cell in cells)
        if any(needed_wrapping):
            return [_unwrap(cell) for cell in cells]
    return line.split("\t")


def unwrapped_row(line: str) -> list[str]:
    """The uncleaned cells of a line without the quotes around them. There are none if it has a stray quote."""
    return [_unwrap(cell) for cell in _quoted_cells(line.rstrip("\r\n"))]


def wraps_all_text(line: str) -> bool:
    """Whether a line is as written by a program that quotes every cell, or every cell but the numbers."""
    cells = _quoted_cells(line.rstrip("\r\n"))
    bare = [cell for cell in cells if not cell.startswith('"')]
    if len(cells) < 2 and any("\t" in cell for cell in cells):  # a quotation that runs across columns
        return False
    return bool(cells) and all(map(_LEFT_UNQUOTED.fullmatch, bare))


def wraps_a_number(line: str) -> bool:
    """Whether all of a line's cells are quoted, and one is a number or an id, which nobody gives as a quotation."""
    cells = _quoted_cells(line.rstrip("\r\n"))
    is_wrapped = len(cells) > 1 and all(cell.startswith('"') for cell in cells)
    return is_wrapped and any(_NOT_A_SENTENCE.fullmatch(cell[1:-1]) for cell in cells)


def read_columns(
    path: str, langs: tuple[str, str], columns: tuple[int, int] | None, encoding: str | None
) -> Iterator[tuple[str, str]]:
    """The cleaned pairs of two columns, counted from 1. Without `columns`, the first two, if they hold text."""
    source, target = (number - 1 for number in columns or (1, 2))
    with LineReader(path, encoding, raw=True) as reader:
        rows = _rows(reader, max(source, target) + 1)
        sample = list(islice(rows, _SAMPLE_LINES))
        filled = [row for row in sample if row]
        if filled and not columns:
            _refuse_labels(path, filled)
            _refuse_other_headings(path, filled[0], langs)
        if filled and _is_header(path, (filled[0][source], filled[0][target]), langs):
            logger.warning("%s: its first row is taken for a header, and left out", path)
            sample.remove(filled[0])
        for row in chain(sample, rows):
            yield (clean(row[source]), clean(row[target])) if row else ("", "")


def _rows(reader: LineReader, least: int) -> Iterator[list[str]]:
    """A blank line has no cells. All others must have equally many: otherwise a tab is inside a text."""
    sample = list(islice(reader, _SAMPLE_LINES))
    spreadsheet = _from_spreadsheet(sample)
    lines = chain(sample, reader)
    width, number = 0, 1
    for line in _records(lines) if spreadsheet else lines:
        if not spreadsheet:
            cells = split_row(line)
            if len(cells) != width == line.count("\t") + 1:  # a quotation that runs across columns
                cells = line.split("\t")
        elif quoted := _quoted_cells(line):
            cells = [_unwrap(cell) for cell in quoted]
        else:
            raise InputError(f"{reader.name}, line {number}: a stray quote, in a table whose cells are quoted")
        if any(map(clean, cells)):
            width = width or max(least, len(cells))
            if len(cells) != width:
                raise InputError(
                    f"{reader.name}, line {number}: expected {width} tab-separated columns, not {len(cells)}"
                )
            yield cells
        else:
            yield []
        number += 1 + line.count("\n")


def _records(lines: Iterable[str]) -> Iterator[str]:
    """Lines, joined where a quoted cell has a line break in it."""
    lines = iter(lines)
    for record in lines:
        rest = islice(lines, _LINES_IN_A_CELL)
        while record.count('"') % 2 and (line := next(rest, None)) is not None:
            record += "\n" + line
        yield record.rstrip("\r")


def _from_spreadsheet(lines: list[str]) -> bool:
    """Whether the quotes all wrap cells, and something shows that they are not simply quotations."""
    records = [record for record in _records(lines) if record.strip("\ufeff \t")]
    if len(lines) == _SAMPLE_LINES:
        records = records[:-1]  # it may end inside a cell
    rows = [_quoted_cells(record) for record in records]
    widths = {len(row) for row in rows}
    if len(widths) != 1 or min(widths) < 2:
        return False
    plain_widths = {line.count("\t") + 1 for line in lines if line.strip()}
    wrapped = [cell[1:-1] for row in rows for cell in row if cell.startswith('"')]
    bare = [cell for row in rows for cell in row if cell and not cell.startswith('"')]
    if not wrapped:
        return False
    if len(plain_widths) > 1 or any('""' in cell for cell in wrapped):
        return True
    if plain_widths != widths or any("\n" in cell for cell in wrapped):
        return False
    all_text_is_wrapped = all(map(_NOT_A_SENTENCE.fullmatch, bare))
    commas_are_wrapped = all("," in cell or ";" in cell for cell in wrapped) and not any("," in cell for cell in bare)
    return all_text_is_wrapped or commas_are_wrapped  # Excel does the second


def _quoted_cells(record: str) -> list[str]:
    """With their quotes. A record that no spreadsheet would write has none."""
    record = record.removeprefix("\ufeff")
    return _CELLS.findall("\t" + record) if _QUOTED_ROW.fullmatch(record) else []


def _unwrap(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell


def _refuse_labels(path: str, rows: list[list[str]]) -> None:
    columns = [[clean(cell) for cell in column] for column in zip(*rows, strict=True)]
    text = [number for number, cells in enumerate(columns, 1) if _is_text(cells, spare_columns=len(columns) > 2)]
    for number in (1, 2):
        if number not in text:
            example = ",".join(map(str, text[:2] if len(text) > 1 else (1, 2)))
            raise InputError(
                f"{path}: column {number} holds numbers, ids or labels such as {columns[number - 1][-1][:40]!r}, not "
                f"sentences. Name the source and target columns with --columns, as in --columns {example}"
            )


def _is_text(cells: Sequence[str], spare_columns: bool) -> bool:
    if 2 * sum(1 for cell in cells if _NOT_A_SENTENCE.fullmatch(cell)) > len(cells):
        return False
    few_labels = 4 * len(set(cells)) <= len(cells) and all(cell.isascii() and " " not in cell for cell in cells)
    return not (spare_columns and few_labels)


def _named_columns(row: Sequence[str], langs: tuple[str, str]) -> list[int]:
    """The columns that a header gives to the source and the target, counted from 1; none if the row is no header."""
    cells = [clean(cell).lower() for cell in row]
    names = ({lang.lower(), *words} for lang, words in zip(langs, _HEADINGS, strict=True))
    found = [[number for number, cell in enumerate(cells, 1) if cell in side] for side in names]
    return [numbers[0] for numbers in found] if all(found) else []


def _refuse_other_headings(path: str, row: list[str], langs: tuple[str, str]) -> None:
    named = _named_columns(row, langs)
    if named and named != [1, 2]:
        raise InputError(
            f"{path}: its header does not put the source and the target first; "
            f"name them with --columns, as in --columns {named[0]},{named[1]}"
        )


def _is_header(path: str, cells: tuple[str, str], langs: tuple[str, str]) -> bool:
    source, target = (clean(cell).lower() for cell in cells)
    if (target, source) == (langs[0].lower(), langs[1].lower()):
        raise InputError(f"{path}: its header puts {source} before {target}; name the source first with --columns")
    return bool(_named_columns(cells, langs))
