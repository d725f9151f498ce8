"""Tab-separated text, as scripts write it (a quote is text) and as spreadsheets do (a quote may wrap a cell)."""

import re

_CELL = r'"(?:[^"]|"")*"|[^"\t]*'
_QUOTED_ROW = re.compile(rf"(?:{_CELL})(?:\t(?:{_CELL}))*")
_CELLS = re.compile(rf"\t({_CELL})")


def split_row(line: str) -> list[str]:
    """The uncleaned cells of one uncleaned line.

    One row alone cannot show whether `"Go."` is a quotation or a wrapped cell. It is unwrapped only if the row has
    no stray quote, and has a cell that needed wrapping: one with a doubled quote or a tab in it.
    """
    line = line.rstrip("\r\n")
    if '"' in line and _QUOTED_ROW.fullmatch(line):
        cells = _CELLS.findall("\t" + line)
        if any('""' in cell[1:-1] or ("\t" in cell and len(cells) > 1) for cell in cells):
            return [cell[1:-1].replace('""', '"') if cell.startswith('"') else cell for cell in cells]
    return line.split("\t")
