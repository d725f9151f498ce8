"""A tokeniser's pieces as transformers numbers them, with the subword model that makes them."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from aan_plugin.conversion.importing.pieces.files import TokeniserFiles
from aan_plugin.conversion.importing.pieces.wholeness import is_whole_sentencepiece
from aan_plugin.errors import InputError
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.imported_codecs import ImportedTokenizer
from aan_plugin.text.subwords import IMPORTED_JSON_FILE, IMPORTED_SPM_FILE, load_processor

JSON = "tokenizer.json"
NO_TAGS = re.compile("(?!)")


class Table(NamedTuple):
    """One side of a tokeniser.

    Attributes:
        pieces: by the model's row.
        control: the pieces that are not text.
        subwords, content: the subword model's name in a model folder, and its bytes.
        words: the pieces that were added to the subword model's own, and are cut out of the text first.
    """

    pieces: dict[int, str]
    control: set[str]
    subwords: str
    content: bytes
    words: frozenset[str] = frozenset()


def with_added(files: TokeniserFiles, table: Table, tags: re.Pattern[str] = NO_TAGS) -> Table:
    """With the pieces that the settings add, in the rows that they give."""
    placed = {added.piece: row for row, added in files.added.items()}
    pieces = {row: piece for row, piece in table.pieces.items() if piece not in placed}
    pieces |= {row: piece for piece, row in placed.items()}
    specials = {added.piece for added in files.added.values() if added.is_special}
    control = table.control | files.specials | specials | set(filter(tags.fullmatch, pieces.values()))
    words = [added for added in files.added.values() if added.piece not in control]
    for word in words:
        if "single_word" in word.options or not word.piece:
            raise InputError(f"{files.folder}: the tokeniser's added piece {word.piece!r} needs a {JSON} to be read")
    return table._replace(pieces=pieces, control=control, words=frozenset(word.piece for word in words))


def sentencepiece_table(files: TokeniserFiles, name: str, subwords: str = IMPORTED_SPM_FILE) -> Table:
    """In sentencepiece's own order."""
    content, processor = files.read(name), load_processor(files.folder / name)
    if not is_whole_sentencepiece(content):
        raise files.damaged(name, "it is cut short")
    rows = list(range(len(processor)))
    try:
        pieces = dict(enumerate(processor.id_to_piece(rows)))
    except UnicodeDecodeError:
        raise files.damaged(name, "a piece is not UTF-8 text") from None
    control = {pieces[row] for row in rows if processor.is_control(row) or processor.is_unknown(row)}
    return Table(pieces, control, subwords, content)


def either_table(
    files: TokeniserFiles, name: str, renumber: Callable[[Table], Table], tags: re.Pattern[str] = NO_TAGS
) -> Table:
    """From the sentencepiece model ``name``, which ``renumber`` gives the model's rows, or from tokenizer.json.

    With both, transformers reads the second alone. So that gives the rows, and sentencepiece, which is faster and in
    every install, cuts the text if it has the same pieces.
    """
    if not files.has(JSON):
        if not files.has(name):
            raise InputError(f"{files.folder} has no tokeniser: it needs {name} or {JSON}")
        return with_added(files, renumber(sentencepiece_table(files, name)), tags)
    table = json_table(files, files.json(JSON), tags)
    if files.has(name):
        plain = sentencepiece_table(files, name)
        control = table.control | plain.control
        if not table.words and set(plain.pieces.values()) - control == set(table.pieces.values()) - control:
            return plain._replace(pieces=table.pieces, control=control)
    return table


def json_table(
    files: TokeniserFiles, tokenizer: dict[str, Any], tags: re.Pattern[str] = NO_TAGS, name: str = JSON
) -> Table:
    """``tokenizer`` is what a tokenizer.json holds, and is changed. ``name`` is blamed for any fault in it."""
    try:
        model, added = tokenizer["model"], tokenizer.get("added_tokens") or []
        is_unigram = isinstance(model["vocab"], list)
        if is_unigram:
            pieces = {row: piece for row, (piece, _) in enumerate(model["vocab"])}
        else:
            pieces = files.numbered(name, model["vocab"])
        pieces |= {entry["id"]: entry["content"] for entry in added}
        control = files.specials | {entry["content"] for entry in added if entry["special"]}
        control |= set(filter(tags.fullmatch, pieces.values()))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise files.damaged(name, f"it does not list a tokeniser's pieces ({error!r})") from None

    # No text may come out as a control piece. A piece with a space never matches, since spaces have become ▁.
    tokenizer["added_tokens"] = [entry for entry in added if entry["content"] not in control]
    if is_unigram:
        model["vocab"] = [[f" {piece}" if piece in control else piece, score] for piece, score in model["vocab"]]
    tokenizer |= {"truncation": None, "padding": None, "post_processor": None}
    if "dropout" in model:
        model["dropout"] = None
    content = json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")
    ImportedTokenizer(content, files.folder / name, None, Conventions())  # refuses now what would not load later
    words = frozenset(entry["content"] for entry in tokenizer["added_tokens"])
    return Table(pieces, control, IMPORTED_JSON_FILE, content, words)


def extended(table: Table, control: Iterable[str]) -> Table:
    """With those of these control pieces that it lacks, in the rows after its last."""
    present = set(table.pieces.values())
    new = [piece for piece in dict.fromkeys(control) if piece not in present]
    pieces = table.pieces | dict(enumerate(new, max(table.pieces, default=-1) + 1))
    return table._replace(pieces=pieces, control=table.control | set(new))
