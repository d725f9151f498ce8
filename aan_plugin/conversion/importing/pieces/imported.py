"""Gives a model's rows our ids."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from aan_plugin.conversion.importing.pieces.files import TokeniserFiles
from aan_plugin.conversion.importing.pieces.tables import Table
from aan_plugin.errors import InputError, OptionError
from aan_plugin.formats.folder import DICTIONARIES, TextProcessing
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.directions import Directions
from aan_plugin.text.framing import Framing
from aan_plugin.text.imported_codecs import ADDED_WORD, NOT_TEXT, ORDINARY
from aan_plugin.text.vocabulary import BOS, EOS, SPECIALS, Vocabulary

MISSING = -1


class ImportedSide(NamedTuple):
    """One side's pieces.

    Attributes:
        rows: the model's row for each of our ids. Each row is there once. BOS, PAD and UNK may be MISSING, and the
            model must then give them no probability.
    """

    rows: list[int]
    vocabulary: Vocabulary
    text: TextProcessing

    def tags(self, pattern: re.Pattern[str]) -> dict[str, str]:
        """Each language's tag. The pattern's first group is the language."""
        return {tag[1]: tag[0] for tag in map(pattern.fullmatch, self.vocabulary.symbols) if tag}


@dataclass(frozen=True)
class ImportedText:
    """All that a model folder needs for its text.

    Attributes:
        source, target: the same object where the sides have the same rows, pieces and subword model.
        files: the subword models, by their names in the folder.
        langs: the default source and target language, where the files tell them.
    """

    source: ImportedSide
    target: ImportedSide
    files: dict[str, bytes]
    framing: Framing
    langs: tuple[str | None, str | None] = (None, None)

    @property
    def text(self) -> tuple[TextProcessing, TextProcessing]:
        return self.source.text, self.target.text

    def write(self, folder: Path) -> None:
        """The dictionaries and the subword models."""
        for name, side in zip(DICTIONARIES, (self.source, self.target), strict=True):
            side.vocabulary.save(folder / name)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


class ImportedSides:
    """Both sides with our ids, from which a family's reader makes its framing.

    ``may_tidy`` is False for the tokenisers whose clean_up_tokenization_spaces transformers ignores.
    """

    def __init__(
        self,
        files: TokeniserFiles,
        source: Table,
        target: Table | None = None,
        conventions: Conventions | None = None,
        may_tidy: bool = True,
    ) -> None:
        target = target or source
        tidy_spaces = may_tidy and bool(files.setting("clean_up_tokenization_spaces", bool))
        conventions = replace(conventions or Conventions(), tidy_spaces=tidy_spaces)
        self._files, self._subwords = files, {table.subwords: table.content for table in (source, target)}
        self.source = _side(files, source, files.sizes[0], conventions)
        is_joint = source is target and files.sizes[0] == files.sizes[1]
        self.target = self.source if is_joint else _side(files, target, files.sizes[1], conventions)
        if (end := files.model_setting("eos_token_id", int)) not in (None, self.target.rows[EOS]):
            raise InputError(
                f"{files.folder}: the model ends a sentence with piece {end} (eos_token_id), but its tokeniser with "
                f"piece {self.target.rows[EOS]}"
            )

    def piece(self, setting: str) -> str | None:
        """The target piece whose row one of the model's settings gives."""
        if (row := self._files.model_setting(setting, int)) is None:
            return None
        if row < 0 or row not in self.target.rows:
            raise InputError(f"{self._files.folder}: {setting} is {row}, and the model has no such piece")
        return self.target.vocabulary.symbols[self.target.rows.index(row)]

    def opening(self, usual_start: str) -> tuple[str, ...]:
        """The decoder's first input, and the piece that the settings force after it, if any."""
        start, forced = self.piece("decoder_start_token_id") or usual_start, self.piece("forced_bos_token_id")
        return (start,) if forced is None else (start, forced)

    def framed(self, framing: Framing, langs: tuple[str | None, str | None] = (None, None)) -> ImportedText:
        return ImportedText(self.source, self.target, self._subwords, framing, langs)


def the_only(langs: Collection[str]) -> str | None:
    return next(iter(langs)) if len(langs) == 1 else None


def tagged_language(code: str | None, tags: Mapping[str, str]) -> str | None:
    """The language of ``tags`` that a setting names. The two may be spelt differently, as `pt` and `>>por<<` are."""
    try:
        return Directions(Framing(target_tags=tags), ("", "")).own_target(code) if code else None
    except OptionError:
        return None


def _side(files: TokeniserFiles, table: Table, size: int, conventions: Conventions) -> ImportedSide:
    if any(row >= size and piece not in table.control for row, piece in table.pieces.items()):
        raise InputError(
            f"{files.folder}: the tokeniser has {max(table.pieces) + 1} pieces, but the model only {size}; "
            "they do not belong together"
        )
    pieces = {row: piece for row, piece in table.pieces.items() if row < size}
    specials = _special_rows(files, pieces, size)
    rest = [row for row in range(size) if row not in specials]
    entries = []
    for row in rest:
        piece = pieces.get(row)
        if piece is None or piece in SPECIALS:
            entries.append((f"<row:{row}>", NOT_TEXT))
        elif piece in table.control:
            entries.append((piece, NOT_TEXT))
        else:
            entries.append((piece, ADDED_WORD if piece in table.words else ORDINARY))
    return ImportedSide(specials + rest, Vocabulary(entries), TextProcessing(table.subwords, conventions))


def _special_rows(files: TokeniserFiles, pieces: dict[int, str], size: int) -> list[int]:
    """Those of BOS, PAD, EOS and UNK. Where one row has two roles, the later role gets it."""
    row_of = {piece: row for row, piece in pieces.items()}
    names = [files.setting(f"{role}_token", str) for role in ("bos", "pad", "eos", "unk")]
    rows = [row_of.get(name or usual, MISSING) for name, usual in zip(names, SPECIALS, strict=True)]
    if rows[EOS] == MISSING or rows[EOS] in rows[EOS + 1 :]:
        raise InputError(f"{files.folder}: the tokeniser has no piece of its own to end a sentence")
    rows = [MISSING if row in rows[number + 1 :] else row for number, row in enumerate(rows)]
    if rows[BOS] == MISSING:  # it adds no text, and nor does a row with no piece; so the model need not grow
        rows[BOS] = next((row for row in reversed(range(size)) if row not in pieces), MISSING)
    return rows
