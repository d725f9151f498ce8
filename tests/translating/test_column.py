"""A cell with a line break in it never shifts a column's text silently."""

import pytest

from aan_plugin.errors import InputError
from aan_plugin.translating.column import ColumnReader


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
