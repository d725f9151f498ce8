"""One column of tab-separated text, as lines."""

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader
from aan_plugin.text.tables import split_row


class ColumnReader(LineReader):
    """A ``LineReader`` whose lines are the cells of a column, counted from 1. A blank row gives a blank line."""

    def __init__(self, source: StrPath, encoding: str | None, column: int) -> None:
        super().__init__(source, encoding, raw=True)
        self._column, self._width = column, 0

    def __next__(self) -> str:
        row = super().__next__()
        cells = split_row(row)
        if len(cells) > 1:
            self._width = self._width or len(cells)
        if self._width not in (0, len(cells)) and row.count('"') % 2:  # its cells would shift to other columns
            raise InputError(
                f"{self.name}, line {self.number}: a quoted cell seems to have a line break in it; "
                "put each row on one line"
            )
        if self._column <= len(cells):
            return clean(cells[self._column - 1])
        if not clean(row):
            return ""
        raise InputError(
            f"{self.name}, line {self.number}: there is no --column {self._column}; "
            f"columns are separated by tabs, and this row has {len(cells)}"
        )
