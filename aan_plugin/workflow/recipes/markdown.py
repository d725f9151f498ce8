"""Tables and text for a report."""

import re
from collections.abc import Mapping, Sequence

from tabulate import tabulate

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
    return tabulate(body, titles, tablefmt="github", disable_numparse=True)


def terminal_table(rows: Sequence[Cells]) -> str:
    titles, *body = _grid(rows)
    alignment = ["left", *["right"] * (len(titles) - 1)]
    return tabulate(body, titles, tablefmt="plain", disable_numparse=True, colalign=alignment)


def _grid(rows: Sequence[Cells]) -> list[list[str]]:
    """The titles and then the rows, which all have the same titles. A column with nothing in it is left out."""
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    return [titles, *([row[title] for title in titles] for row in rows)]
