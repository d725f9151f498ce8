"""The tables in recipes/corpora: each task's corpora, and the archives that hold them."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.options import RecipeOptions


class CorpusSide(NamedTuple):
    """One language of a row of corpora.txt, which explains the words."""

    lang: str
    split: str
    name: str
    form: str
    archives: str
    member: str


class ArchiveRow(NamedTuple):
    file: str
    how: str
    checksum: str
    address: str


def corpus_sides(options: RecipeOptions) -> list[CorpusSide]:
    source, target = options.source, options.target
    other = target if source == "en" else source
    sides = []
    for tasks, languages, *cells in _rows(Path(options.tables, "corpora.txt"), columns=7):
        if options.task in tasks.split(",") and other in languages.split(","):
            for lang, role in ((source, "src"), (target, "ref")):
                filled = (cell.format(x=other, s=source, t=target, l=lang, role=role) for cell in cells)
                sides.append(CorpusSide(lang, *filled))
    return sides


def archives_matching(table: str, pattern: str) -> list[ArchiveRow]:
    found = [ArchiveRow(*row) for row in _rows(Path(table), columns=4) if fnmatchcase(row[0], pattern)]
    if not found:
        raise InputError(f"{table} has no row for {pattern}")
    return found


def prepare_flags(options: RecipeOptions) -> list[str]:
    """The --train, --valid and --test of `aan prepare`."""
    if not options.task:
        own = {"--train": options.train, "--valid": options.valid, "--test": options.test}
        return [word for flag, prefixes in own.items() if prefixes for word in (flag, *prefixes)]
    corpora = dict.fromkeys((side.split, side.name) for side in corpus_sides(options))
    return [word for split, name in corpora for word in (f"--{split}", f"{options.work}/text/{name}")]


def _rows(table: Path, columns: int) -> list[list[str]]:
    rows = []
    for number, line in enumerate(table.read_text("utf-8", "replace").splitlines(), 1):
        cells = line.strip().split(maxsplit=columns - 1)
        if cells and not cells[0].startswith("#"):
            if len(cells) != columns:
                raise InputError(f"{table}, line {number}: there should be {columns} columns")
            rows.append(cells)
    return rows
