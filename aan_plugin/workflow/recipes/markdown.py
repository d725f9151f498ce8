"""Tables and text for a report."""

import re
from collections.abc import Mapping, Sequence

Cells = Mapping[str, str]  # one row, by the columns' titles

# An underscore inside a word means nothing to Markdown, and flags are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def escaped(text: str) -> str:
    """Text that shows as it is, on one line, anywhere but at the start of one."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def code_block(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def table(rows: Sequence[Cells]) -> str:
    titles, *body = [list(map(escaped, line)) for line in _grid(rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (titles, ["---"] * len(titles), *body))


def terminal_table(rows: Sequence[Cells]) -> str:
    grid = _grid(rows)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join(
        "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip() for label, *cells in grid
    )


def _grid(rows: Sequence[Cells]) -> list[list[str]]:
    """The titles and then the rows, which all have the same titles. A column with nothing in it is left out."""
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    return [titles, *([row[title] for title in titles] for row in rows)]
