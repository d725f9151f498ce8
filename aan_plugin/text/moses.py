"""Moses tokenisation as the WMT literature uses it: escapes on, quotes left alone, compounds optionally split."""

import re
from functools import cache
from typing import Any

from aan_plugin.text.languages import base_language
from aan_plugin.text.spacing import join_tokens

COMPOUND_MARK = "##AT##-##AT##"

_ESCAPED = {
    "&amp;": "&",
    "&apos;": "'",
    "&quot;": '"',
    "&lt;": "<",
    "&gt;": ">",
    "&#91;": "[",
    "&#93;": "]",
    "&#124;": "|",
    "&bra;": "[",  # these three are from early versions of Moses
    "&ket;": "]",
    "&bar;": "|",
}
ESCAPE = re.compile("|".join(_ESCAPED))
_COMPOUND = re.compile(r"(\S)-(\S)")
_SPLIT_HYPHEN = re.compile(rf" ?(?:{COMPOUND_MARK}|@-@) ?")


@cache
def load_tokenizer(lang: str) -> Any:
    import sacremoses  # takes most of a second, which users of sentencepiece never pay

    return sacremoses.MosesTokenizer(lang=re.split("[-_]", lang)[0].lower())


def tokenize(text: str, lang: str, split_hyphens: bool = False) -> str:
    """`split_hyphens` is the Moses script's `-a`: "e-mail" becomes "e @-@ mail"."""
    return load_tokenizer(lang).tokenize(text, aggressive_dash_splits=split_hyphens, return_str=True)


def detokenize(tokens: str, lang: str) -> str:
    return join_tokens(unescape(join_compounds(tokens)).split(), base_language(lang))


def unescape(tokens: str) -> str:
    """The tokens as the Moses script's `-no-escape` writes them."""
    return ESCAPE.sub(lambda found: _ESCAPED[found[0]], tokens)


def split_compounds(tokens: str) -> str:
    """Split hyphenated words as Stanford's WMT14 files do, and the scores of the papers that use them."""
    return _COMPOUND.sub(rf"\1 {COMPOUND_MARK} \2", tokens)


def join_compounds(tokens: str) -> str:
    """Undo `split_compounds`, and Moses' own hyphen splitting."""
    return _SPLIT_HYPHEN.sub("-", tokens)
