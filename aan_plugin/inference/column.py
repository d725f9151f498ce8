"""One column of tab-separated text, as lines."""

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader
from aan_plugin.text.tables import split_row, unwrapped_row, wraps_a_number, wraps_all_text


class ColumnReader(LineReader):
    """A ``LineReader`` whose lines are the cells of a column, counted from 1. A blank row gives a blank line.

    A table is quoted until a row has text outside quotes. Its first row is judged with those that have arrived with
    it, so a quotation at the top of an unquoted file stays text, and a row from a pipe never waits for the next.
    """

    def __init__(self, source: StrPath, encoding: str | None, column: int) -> None:
        super().__init__(source, encoding, raw=True)
        self._column, self._width = column, 0
        self._is_quoted = True
        self._cut_rows: dict[int, int] = {}  # for each width, the first line that may be a part of a row

    def __next__(self) -> str:
        row = super().__next__()
        cells = split_row(row)
        self._refuse_cut_rows(cells)
        if self._is_quoted:
            arrived = [row, *self._lines] if self.number == 1 else [row]
            self._is_quoted = all(wraps_all_text(line) for line in arrived if any(map(str.isalpha, line)))
        if (self._is_quoted and wraps_all_text(row)) or wraps_a_number(row):
            cells = unwrapped_row(row)
        if self._column <= len(cells):
            return clean(cells[self._column - 1])
        if not clean(row):
            return ""
        raise InputError(
            f"{self.name}, line {self.number}: there is no --column {self._column}; "
            f"columns are separated by tabs, and this row has {len(cells)}"
        )

    def _refuse_cut_rows(self, cells: list[str]) -> None:
        """A line break in a quoted cell shifts the cells after it. It shows once a whole row has another width."""
        first, last = cells[0].rstrip(), cells[-1]
        if (last.startswith('"') and last.count('"') % 2) or (first.endswith('"') and first.count('"') % 2):
            self._cut_rows.setdefault(len(cells), self.number)
        elif len(cells) > 1:
            self._width = self._width or len(cells)
        for width, number in self._cut_rows.items():
            if self._width not in (0, width):
                raise InputError(
                    f"{self.name}, line {number}: a quoted cell seems to have a line break in it; "
                    "put each row on one line"
                )
