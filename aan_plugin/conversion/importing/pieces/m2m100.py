"""M2M-100: sentencepiece with ids from vocab.json. The languages' tags follow, in an order that no file gives."""

import re

from aan_plugin.conversion.importing.pieces.files import TokeniserFiles
from aan_plugin.conversion.importing.pieces.imported import ImportedSides, ImportedText
from aan_plugin.conversion.importing.pieces.multilingual import TAG_FIRST, tagged
from aan_plugin.conversion.importing.pieces.tables import JSON, Table, json_table, sentencepiece_table, with_added
from aan_plugin.errors import InputError

_SPM = "sentencepiece.bpe.model"
_TAG = re.compile(r"__([a-z]{2,3}(?:_[A-Za-z]+)?)__")
_LANGUAGES = {
    "m2m100": (
        "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu "
        "hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt "
        "ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu"
    ),
    "wmt21": "en ha is ja cs ru zh de",
}


def read(files: TokeniserFiles) -> ImportedText:
    return tagged(files, ImportedSides(files, _table(files)), _TAG, TAG_FIRST)


def _table(files: TokeniserFiles) -> Table:
    if files.has(JSON) and not files.has(_SPM):
        return json_table(files, files.json(JSON), _TAG)
    codes = files.setting("language_codes", str) or "m2m100"
    if codes not in _LANGUAGES:
        raise InputError(f"{files.folder}: language_codes is {codes!r}, and not one of {', '.join(_LANGUAGES)}")
    pieces = files.numbered("vocab.json")
    tags = dict(enumerate((f"__{lang}__" for lang in _LANGUAGES[codes].split()), len(pieces)))
    table = with_added(files, sentencepiece_table(files, _SPM)._replace(pieces=pieces), _TAG)
    # Whatever rows the settings give these tags, transformers feeds them by their order.
    others = {row: piece for row, piece in table.pieces.items() if row in pieces or piece not in tags.values()}
    return table._replace(pieces=others | tags, control=table.control | set(tags.values()))
