"""A Hugging Face folder's tokeniser, as a model folder needs it. `read_text` is the way in."""

from collections.abc import Callable
from pathlib import Path

from aan_plugin.conversion.importing.pieces import bart, fsmt, m2m100, marian, mbart, t5
from aan_plugin.conversion.importing.pieces.files import TOKENISER_FILES, TokeniserFiles
from aan_plugin.conversion.importing.pieces.imported import MISSING, ImportedSide, ImportedText
from aan_plugin.errors import InputError

__all__ = ["MISSING", "TOKENISER_FILES", "ImportedSide", "ImportedText", "read_text"]

# By the tokeniser's class, without "Tokenizer" or "TokenizerFast".
_READERS: dict[str, Callable[[TokeniserFiles], ImportedText]] = {
    "Bart": bart.read,
    "Roberta": bart.read,
    "FSMT": fsmt.read,
    "M2M100": m2m100.read,
    "Marian": marian.read,
    "MBart": mbart.read_25,
    "MBart50": mbart.read_50,
    "Nllb": mbart.read_nllb,
    "T5": t5.read,
}
# For a folder that names no class, by the model's type.
_USUAL = {"bart": "Bart", "fsmt": "FSMT", "m2m_100": "M2M100", "marian": "Marian", "mbart": "MBart", "t5": "T5"}
_ANY_KIND = ("", "PreTrained", "TokenizersBackend")


def read_text(folder: Path, sizes: tuple[int, int]) -> ImportedText:
    """``sizes`` are the numbers of rows in the model's source and target embeddings."""
    files = TokeniserFiles(folder, sizes)
    name = files.setting("tokenizer_class", str) or files.model_setting("tokenizer_class", str) or ""
    kind = name.removesuffix("Fast").removesuffix("Tokenizer")
    if kind in _ANY_KIND:
        kind = _USUAL.get(files.model_setting("model_type", str) or "", kind)
    if kind not in _READERS:
        known = ", ".join(f"{kind}Tokenizer" for kind in _READERS)
        raise InputError(f"{folder}: its tokeniser, {name or 'of no named class'}, is not one of {known}")
    return _READERS[kind](files)
