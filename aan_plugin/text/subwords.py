"""Text to subword pieces and back: sentencepiece, or Moses tokenisation with subword-nmt's BPE."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.text import moses
from aan_plugin.text.cleaning import clean
from aan_plugin.text.respelling import respell
from aan_plugin.text.vocabulary import Vocabulary

SPM_FILE = "spm.model"
BPE_FILE = "bpe.codes"

_BYTE = re.compile(r"<0x[0-9A-F]{2}>")
_CACHED_WORDS = 100_000
_LONGEST_WORD = 1000  # BPE is quadratic in a word's length, so longer runs of letters are cut first


class Codec(Protocol):
    """One language's subword model. Safe to call from several threads."""

    def encode(self, text: str) -> list[str]:
        """The pieces of a cleaned, untokenised line."""

    def decode(self, pieces: Sequence[str]) -> str:
        """A cleaned, detokenised line."""


class SentencePiece:
    """A sentencepiece model. A piece that `vocabulary` lacks is split into pieces that it has."""

    def __init__(self, path: StrPath, vocabulary: Vocabulary | None = None) -> None:
        import sentencepiece

        self._vocabulary = vocabulary
        try:
            self.processor = sentencepiece.SentencePieceProcessor()
            self.processor.LoadFromSerializedProto(_read(path))
        except (RuntimeError, OSError):
            raise InputError(f"{path} is not a sentencepiece model, or is damaged") from None

    def encode(self, text: str) -> list[str]:
        pieces, known = self.processor.encode(text, out_type=str), self._vocabulary
        if known is None or all(piece in known for piece in pieces):
            return pieces
        return [
            part
            for piece in pieces
            for part in ([piece] if piece in known or _BYTE.fullmatch(piece) else respell(piece, known))
        ]

    def decode(self, pieces: Sequence[str]) -> str:
        return clean(self.processor.decode_pieces(list(pieces))) if pieces else ""


class MosesBPE:
    """subword-nmt's (or fastBPE's) codes, on Moses-tokenised text.

    The codes show how their corpus wrote hyphenated words (`##AT##-##AT##`, `@-@` or whole), and `encode` does
    the same. `pieces` holds those of two or more letters that it can make. A piece that `vocabulary` lacks is split
    into pieces that it has.
    """

    def __init__(self, path: StrPath, lang: str, vocabulary: Vocabulary | None = None) -> None:
        from subword_nmt.apply_bpe import BPE

        header, merges = _read_codes(path)
        self.lang, self._vocabulary = lang, vocabulary
        self._bpe = BPE(io.StringIO(header + "".join(f"{left} {right}\n" for left, right in merges)))
        merged = [left + right for left, right in merges]
        self._halves = _halves(merges, first_version=not header.endswith("0.2\n"))
        self.pieces = self._halves.keys()
        symbols = "\n".join(merged)
        self._splits_compounds = "#AT" in symbols or "AT#" in symbols
        self._splits_hyphens = "@-@" in symbols

    def tokenize(self, text: str) -> str:
        tokens = moses.tokenize(text, self.lang, self._splits_hyphens)
        return moses.split_compounds(tokens) if self._splits_compounds else tokens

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
        """Merges are undone first, as by subword-nmt's `--vocabulary`, which the training text may have been through."""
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
        return clean(moses.detokenize(join_bpe(" ".join(pieces)), self.lang))


def load_codec(path: StrPath, lang: str, vocabulary: Vocabulary | None = None) -> Codec:
    """The codec of a prepared or model folder's `spm.model` or `bpe.codes`, chosen by that name."""
    return MosesBPE(path, lang, vocabulary) if Path(path).name == BPE_FILE else SentencePiece(path, vocabulary)


def find_subword_model(folder: StrPath) -> Path | None:
    """A folder's `spm.model` or `bpe.codes`."""
    return next((path for name in (SPM_FILE, BPE_FILE) if (path := Path(folder, name)).is_file()), None)


def join_bpe(pieces: str) -> str:
    """Join subword-nmt's pieces into tokens."""
    return (pieces + " ").replace("@@ ", "").rstrip()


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


def _read(path: StrPath) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the subword model {path}: {error.strerror}") from None


def _read_codes(path: StrPath) -> tuple[str, list[tuple[str, str]]]:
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
