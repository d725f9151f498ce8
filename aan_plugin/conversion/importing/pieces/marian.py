"""Marian (OPUS-MT): a sentencepiece model for each side, and ids from vocab.json. A tag may name the target."""

import re

from aan_plugin.conversion.importing.pieces.files import TokeniserFiles
from aan_plugin.conversion.importing.pieces.imported import ImportedSides, ImportedText, tagged_language, the_only
from aan_plugin.conversion.importing.pieces.tables import JSON, Table, json_table, sentencepiece_table, with_added
from aan_plugin.text.framing import TARGET, TEXT, Framing
from aan_plugin.text.subwords import IMPORTED_SPM_FILE, IMPORTED_TARGET_SPM_FILE

_TAG = re.compile(r">>([\w-]+)<<")
_CODE = re.compile(r"[a-z]{2,3}([_-]\w+)?")
# ISO 639-5's families and ISO 639-2's "multiple languages", by which OPUS-MT names its multilingual models.
_GROUPS = (
    "aav afa alv art bat ber bnt ccs cel cpf cpp cus dra euq fiu gem gmq gmw grk iir inc ine itc map mkh mul nic phi "
    "poz pqe pqw roa sal sem sit sla smi taw trk tut urj zhx zle zls zlw"
)


def read(files: TokeniserFiles) -> ImportedText:
    sides = ImportedSides(files, *_tables(files))
    tags = sides.source.tags(_TAG)
    source_lang, target_lang = (files.setting(f"{side}_lang", str) for side in ("source", "target"))
    # A model of several languages gives their group's name, or a list.
    any_source = source_lang is not None and not _is_one_language(source_lang)
    if tags:
        target_lang = tagged_language(target_lang, tags) or the_only(tags)
    source = (TARGET, TEXT, "</s>") if tags else (TEXT, "</s>")
    framing = Framing(source, sides.opening("<pad>"), target_tags=tags, any_source=any_source, free_prefix=True)
    is_target_known = target_lang is not None and (bool(tags) or _is_one_language(target_lang))
    return sides.framed(framing, (None if any_source else source_lang, target_lang if is_target_known else None))


def _is_one_language(code: str) -> bool:
    return code not in _GROUPS.split() and _CODE.fullmatch(code) is not None


def _tables(files: TokeniserFiles) -> tuple[Table, Table]:
    if files.has(JSON) and not files.has("source.spm"):
        table = json_table(files, files.json(JSON), _TAG)
        return table, table
    source = sentencepiece_table(files, "source.spm", IMPORTED_SPM_FILE)._replace(pieces=files.numbered("vocab.json"))
    source = with_added(files, source, _TAG)
    target = sentencepiece_table(files, "target.spm", IMPORTED_TARGET_SPM_FILE)
    is_separate = files.setting("separate_vocabs", bool)
    pieces = files.numbered("target_vocab.json") if is_separate else source.pieces
    return source, target._replace(pieces=pieces, control=source.control, words=source.words)
