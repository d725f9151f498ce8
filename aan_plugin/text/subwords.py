"""Text to subword pieces and back: sentencepiece, or Moses tokenisation with subword-nmt's BPE."""

import copy
import hashlib
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakValueDictionary

from aan_plugin.caching import cached_property
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.text import moses
from aan_plugin.text.cleaning import clean
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.imported_codecs import ImportedMoses, ImportedSentencePiece, ImportedTokenizer
from aan_plugin.text.preprocessing import Preprocessor
from aan_plugin.text.respelling import respell, unmerge
from aan_plugin.text.vocabulary import BYTE_PIECE, Vocabulary

SPM_FILE = "spm.model"
BPE_FILE = "bpe.codes"
TARGET_SPM_FILE = "spm.target.model"  # where the target has its own
TARGET_BPE_FILE = "bpe.target.codes"
# Of imported models: see imported_codecs.py.
IMPORTED_SPM_FILE = "imported.spm"
IMPORTED_TARGET_SPM_FILE = "imported.target.spm"
IMPORTED_JSON_FILE = "imported.tokenizer.json"
IMPORTED_BPE_FILE = "imported.codes"
IMPORTED_FILES = (IMPORTED_SPM_FILE, IMPORTED_TARGET_SPM_FILE, IMPORTED_JSON_FILE, IMPORTED_BPE_FILE)

_CACHED_WORDS = 100_000
_LONGEST_WORD = 1000  # BPE is quadratic in a word's length, so longer runs of letters are cut first

_processors: WeakValueDictionary[bytes, Any] = WeakValueDictionary()


class Codec(Protocol):
    """One language's subword model. Safe to call from several threads."""

    def encode(self, text: str) -> list[str]:
        """The pieces of a cleaned, untokenised line."""

    def decode(self, pieces: Sequence[str]) -> str:
        """A cleaned, detokenised line."""


class SentencePiece:
    """A sentencepiece model. The arguments are those of `load_codec`."""

    def __init__(
        self,
        path: StrPath,
        lang: str = "",
        vocabulary: Vocabulary | None = None,
        conventions: Conventions | None = None,
    ) -> None:
        self.processor = load_processor(path)
        self._vocabulary = vocabulary
        hyphens = "@-@" if self._score("▁@-@") is not None else "-"
        self._text = Preprocessor(lang, conventions or Conventions(), vocabulary if conventions else None, hyphens)

    def segment(self, text: str) -> list[str]:
        """The pieces of text that is already written as the training text was."""
        pieces, known = self.processor.encode(text, out_type=str), self._vocabulary
        if known is None or all(piece in known for piece in pieces):
            return pieces
        return [piece for run in self._runs(pieces) for piece in self._known_pieces(run, known)]

    def encode(self, text: str) -> list[str]:
        return self.segment(self._text.apply(text, self.segment))

    def decode(self, pieces: Sequence[str]) -> str:
        if not pieces:
            return ""
        # sentencepiece leaves the space mark in a piece that is not its own.
        return clean(self._text.undo(self.processor.decode_pieces(list(pieces)).replace("▁", " ")))

    def can_make(self, piece: str) -> bool:
        """A run of characters that the model lacks comes out as one piece, too."""
        return self._score(piece) is not None or all(self._score(letter) is None for letter in piece)

    def _score(self, piece: str) -> float | None:
        number = self.processor.piece_to_id(piece)
        return None if number == self.processor.unk_id() else self.processor.get_score(number)

    @cached_property
    def _is_bpe(self) -> bool:
        """BPE's scores are ranks, and the unigram model's are log-probabilities."""
        last = range(len(self.processor))[-100:]
        return all(self.processor.get_score(number).is_integer() for number in last)

    def _runs(self, pieces: list[str]) -> list[list[str]]:
        """The words, with each byte and each unknown character apart."""
        runs: list[list[str]] = []
        was_letters = False
        for piece in pieces:
            is_letters = self._score(piece) is not None and not BYTE_PIECE.fullmatch(piece)
            if is_letters and was_letters and not piece.startswith("▁"):
                runs[-1].append(piece)
            else:
                runs.append([piece])
            was_letters = is_letters
        return runs

    def _known_pieces(self, run: list[str], known: Vocabulary) -> list[str]:
        if all(piece in known or len(piece) == 1 or BYTE_PIECE.fullmatch(piece) for piece in run):
            return run
        if self._is_bpe and self._score(run[0]) is not None:
            pieces = [part for piece in run for part in unmerge(piece, known, self._score)]
            if all(piece in known for piece in pieces):
                return pieces
        return respell("".join(run), known)


class MosesBPE:
    """subword-nmt's (or fastBPE's) codes, by default on Moses tokens. The arguments are those of `load_codec`.

    The codes show how their corpus wrote hyphenated words (`##AT##-##AT##`, `@-@` or whole), and `encode` does
    the same.
    """

    def __init__(
        self, path: StrPath, lang: str, vocabulary: Vocabulary | None = None, conventions: Conventions | None = None
    ) -> None:
        from subword_nmt.apply_bpe import BPE

        header, merges = read_codes(path)
        self.lang, self._vocabulary = lang, vocabulary
        self._bpe = BPE(io.StringIO(header + "".join(f"{left} {right}\n" for left, right in merges)))
        self._halves = _halves(merges, first_version=not header.endswith("0.2\n"))
        hyphens = _hyphens("\n".join(left + right for left, right in merges))
        usual = Conventions(tokenizer="moses")
        self._text = Preprocessor(lang, conventions or usual, vocabulary if conventions else None, hyphens)

    def can_make(self, piece: str) -> bool:
        """For a piece of two or more letters."""
        return piece in self._halves

    def tokenize(self, text: str) -> str:
        return self._text.apply(text, self.segment)

    def segment(self, tokens: str) -> list[str]:
        """The pieces of a line that is already tokenised."""
        if len(self._bpe.cache) > _CACHED_WORDS:
            self._bpe.cache = {}  # not cleared: another thread may be reading it
        words = tokens.split()
        if len(tokens) <= _LONGEST_WORD:
            return self._segment_words(words)
        pieces: list[str] = []
        for word in words:
            for start in range(0, len(word), _LONGEST_WORD):
                if start:
                    pieces[-1] += "@@"
                pieces += self._segment_words([word[start : start + _LONGEST_WORD]])
        return pieces

    def _segment_words(self, words: list[str]) -> list[str]:
        pieces, known = self._bpe.segment_tokens(words), self._vocabulary
        if known is None or all(piece in known for piece in pieces):
            return pieces
        return [piece for word in words for piece in self._known_pieces(word, known)]

    def _known_pieces(self, word: str, known: Vocabulary) -> list[str]:
        """Undoing merges gives what fewer codes would, and what subword-nmt's `--vocabulary` does."""
        pieces, waiting = [], self._bpe.segment_tokens([word])[::-1]
        while waiting:
            piece = waiting.pop()
            if piece in known:
                pieces.append(piece)
            elif piece in self._halves:
                waiting += self._halves[piece][::-1]
            else:
                return respell(word, known, "@@")
        return pieces

    def encode(self, text: str) -> list[str]:
        return self.segment(self.tokenize(text))

    def decode(self, pieces: Sequence[str]) -> str:
        return clean(self._text.undo(join_bpe(" ".join(pieces))))


def load_codec(
    path: StrPath, lang: str, vocabulary: Vocabulary | None = None, conventions: Conventions | None = None
) -> Codec:
    """The codec of a prepared or model folder's subword model, chosen by the file's name.

    A piece that `vocabulary` lacks is split into pieces that it has, unless the model is an imported one.
    `conventions` default to those of `aan prepare`.
    """
    name, imported = Path(path).name, conventions or Conventions()
    if name in (IMPORTED_SPM_FILE, IMPORTED_TARGET_SPM_FILE):
        return ImportedSentencePiece(load_processor(path), vocabulary, imported)
    if name == IMPORTED_JSON_FILE:
        return ImportedTokenizer(_read(path), path, vocabulary, imported)
    if name == IMPORTED_BPE_FILE:
        return ImportedMoses(MosesBPE(path, lang).segment, lang, vocabulary, imported)
    kind = MosesBPE if is_bpe_file(path) else SentencePiece
    return kind(path, lang, vocabulary, conventions)


def in_language(codec: Codec, lang: str) -> Codec:
    """A multilingual model's codec for one of its languages. Only Moses' rules differ among them."""
    if isinstance(codec, SentencePiece | MosesBPE):
        codec = copy.copy(codec)
        codec._text = codec._text.in_language(lang)
    return codec


def is_bpe_file(path: StrPath) -> bool:
    return Path(path).name in (BPE_FILE, TARGET_BPE_FILE)


def find_subword_model(folder: StrPath) -> Path | None:
    """A folder's `spm.model` or `bpe.codes`."""
    return next((path for name in (SPM_FILE, BPE_FILE) if (path := Path(folder, name)).is_file()), None)


def join_bpe(pieces: str) -> str:
    """Join subword-nmt's pieces into tokens."""
    return (pieces + " ").replace("@@ ", "").rstrip()


def _hyphens(symbols: str) -> str:
    """How the text behind these symbols wrote a hyphen inside a word."""
    if "#AT" in symbols or "AT#" in symbols:
        return moses.COMPOUND_MARK
    return "@-@" if "@-@" in symbols else "-"


def _halves(merges: list[tuple[str, str]], first_version: bool) -> dict[str, tuple[str, str]]:
    """Each piece that the merges make, with the two that it is made from, all written as in a dictionary."""
    halves: dict[str, tuple[str, str]] = {}
    for left, right in merges:
        ending = right.removesuffix("</w>")
        if ending == right:
            halves.setdefault(f"{left}{right}@@", (f"{left}@@", f"{right}@@"))
        if ending and (ending != right or first_version):  # there, a word's last piece may lack the end mark
            halves.setdefault(left + ending, (f"{left}@@", ending))
    return halves


def load_processor(path: StrPath) -> Any:
    """sentencepiece's processor. It is never changed, so the two sides of a joint vocabulary share one."""
    import sentencepiece

    model = _read(path)
    digest = hashlib.sha256(model).digest()
    if (processor := _processors.get(digest)) is None:
        processor = sentencepiece.SentencePieceProcessor()
        try:
            processor.LoadFromSerializedProto(model)
        except (RuntimeError, OSError):
            raise InputError(f"{path} is not a sentencepiece model, or is damaged") from None
        _processors[digest] = processor
    return processor


def _read(path: StrPath) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the subword model {path}: {error.strerror}") from None


def read_codes(path: StrPath) -> tuple[str, list[tuple[str, str]]]:
    """The version line and the merges. subword-nmt would end the process on a bad line, so check them here."""
    try:
        lines = _read(path).decode("utf-8-sig").rstrip("\r\n").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a file of BPE codes: it is not UTF-8 text") from None
    versioned = re.fullmatch(r"#version: 0\.[12]\s*", lines[0]) is not None
    header = lines[0].strip() + "\n" if versioned else ""
    merges = []
    for number, line in enumerate(lines[versioned:], 1 + versioned):
        fields = line.strip("\r ").split(" ")
        if len(fields) == 3 and fields[2].isdecimal():  # fastBPE adds a count, and has no version line
            header = "#version: 0.2\n"
        elif len(fields) != 2:
            raise InputError(f"{path}, line {number}: expected a BPE merge of two symbols, not {line[:60]!r}")
        merges.append((fields[0], fields[1]))
    if not merges:
        raise InputError(f"{path} holds no BPE merges")
    return header, merges
