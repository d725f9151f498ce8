"""The codecs of imported models. Each cuts text as the model's own tokeniser does, and respells nothing.

In an imported dictionary, a count of 0 marks a piece that is not text: a tag, a mask, or a row with no piece. Decoding
leaves those out, and `<unk>` too.
"""

from collections.abc import Callable, Sequence
from itertools import compress, filterfalse
from operator import not_
from typing import Any

from aan_plugin.errors import InputError, explaining_missing_packages
from aan_plugin.files import StrPath
from aan_plugin.text import moses
from aan_plugin.text.cleaning import clean
from aan_plugin.text.vocabulary import SPECIALS, Vocabulary


class _Imported:
    def __init__(self, vocabulary: Vocabulary | None) -> None:
        uncounted = compress(vocabulary.symbols, map(not_, vocabulary.counts)) if vocabulary else ()
        self._is_silent = frozenset([*SPECIALS, *uncounted]).__contains__

    def _spoken(self, pieces: Sequence[str]) -> list[str]:
        return list(filterfalse(self._is_silent, pieces))


class ImportedSentencePiece(_Imported):
    def __init__(self, processor: Any, vocabulary: Vocabulary | None) -> None:
        super().__init__(vocabulary)
        self._processor = processor

    def encode(self, text: str) -> list[str]:
        return self._processor.encode(text, out_type=str)

    def decode(self, pieces: Sequence[str]) -> str:
        if not (spoken := self._spoken(pieces)):
            return ""
        # sentencepiece leaves the space mark in a piece that is not its own, such as one of Marian's other side.
        return clean(self._processor.decode_pieces(spoken).replace("▁", " "))


class ImportedTokenizer(_Imported):
    """A tokenizer.json, which the library `tokenizers` runs. ``path`` is named in errors."""

    def __init__(self, content: bytes, path: StrPath, vocabulary: Vocabulary | None) -> None:
        with explaining_missing_packages():
            import tokenizers

        super().__init__(vocabulary)
        try:
            self._tokenizer = tokenizers.Tokenizer.from_buffer(content)
        except BaseException as error:  # some damage makes the library panic, which is no Exception
            if isinstance(error, KeyboardInterrupt | SystemExit):
                raise
            raise InputError(f"{path} is not a tokeniser, or is damaged ({error})") from None
        if self._tokenizer.decoder is None:
            raise InputError(f"{path} has no decoder, so it cannot turn pieces into text")
        self._join = self._tokenizer.decoder.decode

    def encode(self, text: str) -> list[str]:
        # Not `tokens`, where an added piece has the spaces that it swallowed.
        return list(map(self._tokenizer.id_to_token, self._tokenizer.encode(text, add_special_tokens=False).ids))

    def decode(self, pieces: Sequence[str]) -> str:
        return clean(self._join(self._spoken(pieces)))


class ImportedMoses(_Imported):
    """FSMT's way: Moses' plain punctuation and tokens, with hyphens split. ``segment`` is BPE, on a line of tokens."""

    def __init__(
        self, segment: Callable[[str], list[str]], lang: str, is_lower_cased: bool, vocabulary: Vocabulary | None
    ) -> None:
        import sacremoses

        super().__init__(vocabulary)
        self._segment, self._lang, self._is_lower_cased = segment, lang, is_lower_cased
        self._normalizer = sacremoses.MosesPunctNormalizer(
            lang, pre_replace_unicode_punct=True, post_remove_control_chars=True
        )
        self._detokenizer = sacremoses.MosesDetokenizer(lang)

    def encode(self, text: str) -> list[str]:
        plain = self._normalizer.normalize(text.lower() if self._is_lower_cased else text)
        return self._segment(moses.tokenize(plain, self._lang, split_hyphens=True))

    def decode(self, pieces: Sequence[str]) -> str:
        tokens = (" ".join(self._spoken(pieces)) + " ").replace("@@ ", "").split()
        return clean(self._detokenizer.detokenize(tokens))
