"""The codecs of imported models. Each cuts text as the model's own tokeniser does, and respells nothing."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, filterfalse
from typing import Any

from aan_plugin.errors import INSTALL_TOKENIZERS, InputError, explaining_missing_packages
from aan_plugin.files import StrPath
from aan_plugin.text import moses
from aan_plugin.text.cleaning import clean
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.vocabulary import SPECIALS, Vocabulary

# An imported dictionary has each piece's kind in place of its count.
NOT_TEXT = 0  # a tag, a mask, or a row with no piece
ADDED_WORD = 2  # cut out of the text before the subword model sees it
ORDINARY = 1000  # as a count, enough for a byte piece to be taken as known

# What transformers' clean_up_tokenization_spaces closes up, in its order.
_SPACED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


class _Imported:
    def __init__(self, vocabulary: Vocabulary | None, conventions: Conventions) -> None:
        self._is_silent = frozenset([*SPECIALS, *_pieces_of_kind(vocabulary, NOT_TEXT)]).__contains__
        self._conventions = conventions

    def _join(self, pieces: list[str]) -> str:
        raise NotImplementedError

    def decode(self, pieces: Sequence[str]) -> str:
        """Without `<unk>`, or any other piece that is not text."""
        spoken = list(filterfalse(self._is_silent, pieces))
        text = self._join(spoken) if spoken else ""
        if self._conventions.tidy_spaces:
            for spaced in _SPACED:
                text = text.replace(spaced, spaced.strip())
        return clean(text)


class ImportedSentencePiece(_Imported):
    def __init__(self, processor: Any, vocabulary: Vocabulary | None, conventions: Conventions) -> None:
        super().__init__(vocabulary, conventions)
        self._processor = processor
        longest_first = sorted(_pieces_of_kind(vocabulary, ADDED_WORD), key=len, reverse=True)
        self._added_word = re.compile(f"({'|'.join(map(re.escape, longest_first))})") if longest_first else None

    def encode(self, text: str) -> list[str]:
        if self._added_word is None:
            return self._processor.encode(text, out_type=str)
        pieces: list[str] = []
        for number, part in enumerate(self._added_word.split(text)):  # the odd parts are the words
            pieces += [part] if number % 2 else self._processor.encode(part, out_type=str)
        return pieces

    def _join(self, pieces: list[str]) -> str:
        # sentencepiece leaves the space mark in a piece that is not its own, such as one of Marian's other side.
        return self._processor.decode_pieces(pieces).replace("▁", " ")


class ImportedTokenizer(_Imported):
    """A tokenizer.json, which the library `tokenizers` runs. ``path`` is named in errors."""

    def __init__(self, content: bytes, path: StrPath, vocabulary: Vocabulary | None, conventions: Conventions) -> None:
        with explaining_missing_packages():
            import tokenizers
        if not tokenizers.__version__.startswith("0."):
            raise InputError(f"tokenizers {tokenizers.__version__} is too new for {path}. Run {INSTALL_TOKENIZERS}")

        super().__init__(vocabulary, conventions)
        try:
            self._tokenizer: Any = tokenizers.Tokenizer.from_buffer(content)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # some damage makes the library panic, which is no Exception
            raise InputError(f"{path} is not a tokeniser, or is damaged ({error})") from None
        self._decoder = self._tokenizer.decoder
        if self._decoder is None:
            raise InputError(f"{path} has no decoder, so it cannot turn pieces into text")

    def encode(self, text: str) -> list[str]:
        # Not `tokens`, where an added piece has the spaces that it swallowed.
        return list(map(self._tokenizer.id_to_token, self._tokenizer.encode(text, add_special_tokens=False).ids))

    def _join(self, pieces: list[str]) -> str:
        return self._decoder.decode(pieces)


class ImportedMoses(_Imported):
    """FSMT's way: Moses' plain punctuation and tokens, with hyphens split. ``segment`` is BPE, on a line of tokens."""

    def __init__(
        self, segment: Callable[[str], list[str]], lang: str, vocabulary: Vocabulary | None, conventions: Conventions
    ) -> None:
        import sacremoses

        super().__init__(vocabulary, conventions)
        self._segment, self._lang = segment, lang
        self._normalizer = sacremoses.MosesPunctNormalizer(
            lang, pre_replace_unicode_punct=True, post_remove_control_chars=True
        )
        self._detokenizer = sacremoses.MosesDetokenizer(lang)

    def encode(self, text: str) -> list[str]:
        plain = self._normalizer.normalize(text.lower() if self._conventions.case == "lower" else text)
        return self._segment(moses.tokenize(plain, self._lang, split_hyphens=True))

    def _join(self, pieces: list[str]) -> str:
        return self._detokenizer.detokenize((" ".join(pieces) + " ").replace("@@ ", "").split())


def _pieces_of_kind(vocabulary: Vocabulary | None, kind: int) -> Iterator[str]:
    return iter(()) if vocabulary is None else compress(vocabulary.symbols, map(kind.__eq__, vocabulary.counts))
