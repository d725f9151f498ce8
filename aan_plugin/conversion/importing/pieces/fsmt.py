"""FSMT (WMT19): Moses tokens and BPE, with a vocabulary for each side. Pieces get fairseq's spelling back."""

from aan_plugin.conversion.importing.pieces.files import TokeniserFiles
from aan_plugin.conversion.importing.pieces.imported import ImportedSides, ImportedText
from aan_plugin.conversion.importing.pieces.tables import JSON, Table, json_table, with_added
from aan_plugin.conversion.importing.pieces.wholeness import lacks_merges
from aan_plugin.errors import InputError
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.framing import Framing
from aan_plugin.text.subwords import IMPORTED_BPE_FILE, read_codes

_END = "</w>"


def read(files: TokeniserFiles) -> ImportedText:
    langs = files.setting("langs", list) or files.model_setting("langs", list) or []
    if len(langs) != 2 or not all(isinstance(lang, str) for lang in langs):
        raise InputError(f"{files.folder}: langs should name the source and the target language, not {langs!r:.60}")
    if files.has(JSON) and not files.has("vocab-src.json"):
        sides = ImportedSides(files, json_table(files, files.json(JSON)))
    else:
        codes = _codes(files)
        source, target = (_table(files, f"vocab-{side}.json", codes) for side in ("src", "tgt"))
        if (source := with_added(files, source)).words:
            raise InputError(f"{files.folder}: FSMT's added pieces, such as {min(source.words)!r}, cannot be read")
        conventions = Conventions("lower" if files.setting("do_lower_case", bool) else "kept", "moses")
        sides = ImportedSides(files, source, target, conventions)
    return sides.framed(Framing(target=sides.opening("</s>"), free_prefix=True), (langs[0], langs[1]))


def _codes(files: TokeniserFiles) -> bytes:
    """Of a merge that is listed twice, transformers goes by the later place, and subword-nmt by the earlier."""
    _, merges = read_codes(files.folder / "merges.txt")
    if lacks_merges(set(files.numbered("vocab-src.json").values()) - files.specials, merges, _END):
        raise files.damaged("merges.txt", "it is cut short, or does not belong with vocab-src.json")
    once = reversed(dict.fromkeys(reversed(merges)))
    return "".join(["#version: 0.2\n", *(f"{left} {right}\n" for left, right in once)]).encode()


def _table(files: TokeniserFiles, name: str, codes: bytes) -> Table:
    def respelt(piece: str) -> str:
        if piece in files.specials:
            return piece
        return piece.removesuffix(_END) if piece.endswith(_END) else f"{piece}@@"

    pieces = {row: respelt(piece) for row, piece in files.numbered(name).items()}
    return Table(pieces, files.specials, IMPORTED_BPE_FILE, codes)
