"""The kept bilingual model, dressed as a multilingual one: its rarest pieces are renamed as language tags."""

import shutil

from aan_plugin.formats.folder import DICTIONARIES, ModelFolder, seal
from aan_plugin.text.framing import Framing
from aan_plugin.text.vocabulary import UNK, Vocabulary
from tests.helpers import FORMAT_1

CODES = ("eng_Latn", "deu_Latn", "jpn_Jpan", "zho_Hans", "zho_Hant")
TAGS = {code: f"__{code}__" for code in CODES}
NLLB = Framing(("{source}", "{text}", "</s>"), ("</s>", "{target}"), TAGS, TAGS)
MADLAD = Framing(("{target}", "{text}", "</s>"), ("<pad>",), target_tags=TAGS, any_source=True)


def framed(path, framing, langs=("", ""), **keys):
    folder = ModelFolder.open(shutil.copytree(FORMAT_1 / "model", path))
    for name in DICTIONARIES:
        old = Vocabulary.load(path / name)
        symbols = [*old.symbols[UNK + 1 : -len(TAGS)], *TAGS.values()]
        Vocabulary(zip(symbols, old.counts[UNK + 1 :], strict=True)).save(path / name)
    seal(path, langs, folder.spec, folder.tied, folder.split, framing=framing, **keys)
    return path
