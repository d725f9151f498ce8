"""BART: GPT-2's BPE over bytes, from tokenizer.json or from vocab.json and merges.txt."""

from typing import Any

from aan_plugin.conversion.importing.pieces.files import ADDED_OPTIONS, TokeniserFiles
from aan_plugin.conversion.importing.pieces.imported import ImportedSides, ImportedText
from aan_plugin.conversion.importing.pieces.tables import JSON, json_table
from aan_plugin.conversion.importing.pieces.wholeness import lacks_merges
from aan_plugin.errors import InputError
from aan_plugin.text.framing import TEXT, Framing
from aan_plugin.text.subwords import read_codes


def read(files: TokeniserFiles) -> ImportedText:
    if not (files.has(JSON) or files.has("vocab.json")):
        raise InputError(f"{files.folder} has no tokeniser: it needs {JSON}, or vocab.json and merges.txt")
    tokenizer, name = (files.json(JSON), JSON) if files.has(JSON) else (_from_tables(files), "merges.txt")
    if isinstance(splitter := tokenizer.get("pre_tokenizer"), dict) and splitter.get("type") == "ByteLevel":
        splitter["add_prefix_space"] = bool(files.setting("add_prefix_space", bool))  # the settings outrank the file
    sides = ImportedSides(files, json_table(files, tokenizer, name=name), may_tidy=False)
    return sides.framed(Framing(("<s>", TEXT, "</s>"), sides.opening("</s>"), free_prefix=True))


def _from_tables(files: TokeniserFiles) -> dict[str, Any]:
    """What tokenizer.json would hold."""
    rows = {piece: row for row, piece in files.numbered("vocab.json").items()}
    _, merges = read_codes(files.folder / "merges.txt")
    if lacks_merges(rows.keys() - files.specials - {added.piece for added in files.added.values()}, merges):
        raise files.damaged("merges.txt", "it is cut short, or does not belong with vocab.json")
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "added_tokens": [
            {"id": row, "content": piece, "special": is_special, **{name: name in options for name in ADDED_OPTIONS}}
            for row, (piece, is_special, options) in sorted(files.added.items())
        ],
        "pre_tokenizer": dict(byte_level),
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": rows, "merges": merges},
    }
