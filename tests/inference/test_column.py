"""A cell with a line break in it never shifts a column's text silently."""

import os

import pytest

from aan_plugin.errors import InputError
from aan_plugin.inference.column import ColumnReader


def first_column(tmp_path, table):
    (tmp_path / "in.tsv").write_text(table)
    with ColumnReader(tmp_path / "in.tsv", None, 1) as reader:
        return list(reader)


@pytest.mark.parametrize("cut_row", ['"a\nb"\tc\td\n', 'a\t"b\nc"\td\n', 'a\tb\t"c\n\nd"\r\n'])
@pytest.mark.parametrize("layout", ["{}x\ty\tz\n", "x\ty\tz\n{}"])
def test_a_line_break_is_refused_in_any_row_and_column(tmp_path, cut_row, layout):
    with pytest.raises(InputError, match="line break"):
        first_column(tmp_path, layout.format(cut_row))


def test_a_lone_quote_is_text(tmp_path):
    table = 'a\t"It goes on\nand ends."\tb\nc\td\nA 5" nail\te\tf\n'
    assert first_column(tmp_path, table) == ["a", 'and ends."', "c", 'A 5" nail']


def second_column(tmp_path, table):
    (tmp_path / "in.tsv").write_bytes(table.encode())
    with ColumnReader(tmp_path / "in.tsv", None, 2) as reader:
        return list(reader)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("rows", "cells"),
    [
        (['"id"\t"text"', '"1"\t"A dog runs."', "", '"2"\t""'], ["text", "A dog runs.", "", ""]),
        (['"id"\t"text"\t"price"', '1\t"A dog runs."\t-1.5e3', '2\t"""Go."""\tNA'], ["text", "A dog runs.", '"Go."']),
        (['"a"\t"A dog runs."'], ["A dog runs."]),
        (['7\t"A dog runs."'], ["A dog runs."]),
        (["id\ttext", '"1"\t"A dog runs."'], ["text", "A dog runs."]),
        (["id\ttext", '1\t"Go."'], ["text", '"Go."']),
        (['1\t"Go."', "2\tA dog runs."], ['"Go."', "A dog runs."]),
        (['1\t"Go," he said, "now."'], ['"Go," he said, "now."']),
        (['Anna\t"Go."'], ['"Go."']),
    ],
)
def test_quotes_are_text_unless_the_table_wraps_its_cells(tmp_path, mark, line_end, rows, cells):
    assert second_column(tmp_path, mark + "".join(row + line_end for row in rows)) == cells


def test_a_quoted_row_from_a_pipe_does_not_wait_for_the_next():
    reading, writing = os.pipe()
    with open(writing, "wb", buffering=0) as pipe, ColumnReader(f"/dev/fd/{reading}", None, 2) as reader:
        for text in ("A dog runs.", "A cat sleeps."):
            pipe.write(f'1\t"{text}"\n'.encode())
            assert reader.ready(5)
            assert next(reader) == text
    os.close(reading)
