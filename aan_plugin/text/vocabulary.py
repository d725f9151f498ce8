"""fairseq's dictionary (dict.LANG.txt), without fairseq."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from aan_plugin.caching import cached_property
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath, atomic_file

BOS, PAD, EOS, UNK = range(4)
SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")
BYTE_PIECE = re.compile(r"<0x[0-9A-F]{2}>")  # of sentencepiece's byte fallback

_OVERWRITE = " #fairseq:overwrite"
_QUOTED = " #aan:quoted"  # the row's piece is a JSON string
_NEEDS_QUOTES = re.compile(r"[\n\r\ud800-\udfff]|^\ufeff")
_JSON_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"')
_UNUSUAL_ROW = re.compile(r"\n(?![^ \n]+ [0-9]+$)", re.MULTILINE)
_FILLER = re.compile(r"madeupword\d{4}")


class Vocabulary:
    """Pieces and their ids, numbered as fairseq numbers them. `symbols` and `counts` include the four specials."""

    def __init__(self, entries: Iterable[tuple[str, int]]) -> None:
        """`entries` are the (piece, count) rows of the file, which leaves the specials out."""
        self.symbols, self.counts = list(SPECIALS), [1] * len(SPECIALS)
        for symbol, count in entries:
            self.symbols.append(symbol)
            self.counts.append(count)
        # The specials are left out: `</s>` or `<pad>` in a user's text must never act as a control id.
        self._ids = dict(zip(self.symbols[UNK + 1 :], range(UNK + 1, len(self)), strict=True))
        fillers = _FILLER.findall(" ".join(self.symbols))
        self._silent = {BOS, PAD, EOS} | {self._ids[filler] for filler in fillers if filler in self._ids}

    @classmethod
    def load(cls, path: StrPath) -> "Vocabulary":
        try:
            text = Path(path).read_text(encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot read the dictionary {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not a fairseq dictionary: it is not UTF-8 text") from None
        text = text.removeprefix("\ufeff").rstrip()
        if not _UNUSUAL_ROW.search("\n" + text):  # then splitting it all at once takes a third of the time
            fields = text.replace("\n", " ").split(" ")
            plain = cls(zip(fields[::2], map(int, fields[1::2]), strict=True))
            if len(plain._ids) + len(SPECIALS) == len(plain) and not any(special in plain for special in SPECIALS):
                return plain
        return cls(_checked_rows(text, path))

    @classmethod
    def from_counts(cls, counts: Mapping[str, int]) -> "Vocabulary":
        """As fairseq-preprocess builds it: by falling count, ties in code-point order, padded to a multiple of 8."""
        entries = sorted(((s, n) for s, n in counts.items() if s not in SPECIALS), key=lambda row: (-row[1], row[0]))
        fillers = (name for i in range(10_000) if (name := f"madeupword{i:04d}") not in counts)
        entries += [(next(fillers), 0) for _ in range(-(len(entries) + len(SPECIALS)) % 8)]
        return cls(entries)

    def save(self, path: StrPath) -> None:
        seen = set(SPECIALS)
        with atomic_file(path, "w") as file:
            for symbol, count in zip(self.symbols[UNK + 1 :], self.counts[UNK + 1 :], strict=True):
                row = f"{json.dumps(symbol)} {count}{_QUOTED}" if _NEEDS_QUOTES.search(symbol) else f"{symbol} {count}"
                file.write(f"{row}{_OVERWRITE if symbol in seen else ''}\n")
                seen.add(symbol)

    def reserve(self, pieces: Iterable[str]) -> None:
        """Treat these pieces as the specials are: no text is encoded to them, and they are not decoded."""
        self._silent.update(self._ids.pop(piece) for piece in pieces if piece in self._ids)

    def __len__(self) -> int:
        return len(self.symbols)

    def __contains__(self, piece: object) -> bool:
        """Whether text can be written with `piece`, which rules out the specials."""
        return piece in self._ids

    def count(self, piece: str) -> int:
        """As the file gives it, or 0 for a piece that it lacks."""
        return self.counts[self._ids[piece]] if piece in self._ids else 0

    @cached_property
    def usage(self) -> dict[str, int]:
        """The pieces that the training text had, and how often.

        fairseq sorts a dictionary by falling count. One that is not so was made from a list of pieces, with constants,
        scores or ids in place of counts, and each of its pieces counts once.
        """
        listed = [count for i, count in enumerate(self.counts) if i > UNK and i not in self._silent]
        half = len(listed) // 2
        has_counts = max(listed, default=0) > 1 and sum(listed[:half]) > sum(listed[len(listed) - half :]) + half
        return self.usage_of(self.counts if has_counts else [1] * len(self))

    def usage_of(self, counts: Sequence[int]) -> dict[str, int]:
        """As `usage`, from a count for each id."""
        return {piece: counts[i] for piece, i in self._ids.items() if counts[i] > 0 and i not in self._silent}

    def cost(self, piece: str) -> float:
        """The piece's negative log-frequency."""
        return self._log_total - math.log(self.usage.get(piece, 0.01))

    @cached_property
    def _log_total(self) -> float:
        return math.log(1 + sum(self.usage.values()))

    def encode(self, pieces: Iterable[str]) -> list[int]:
        """The ids of `pieces`, then EOS."""
        find = self._ids.get
        return [*(find(piece, UNK) for piece in pieces), EOS]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The pieces of `ids`, without BOS, PAD, EOS and the fillers that pad the dictionary."""
        return [self.symbols[i] for i in ids if i not in self._silent]


def _checked_rows(text: str, path: StrPath) -> Iterator[tuple[str, int]]:
    seen = set(SPECIALS)
    for number, line in enumerate(text.split("\n"), 1):
        row = line.rstrip()
        entry = row.removesuffix(_OVERWRITE)
        symbol, space, count = entry.removesuffix(_QUOTED).rpartition(" ")
        if not space or not count.removeprefix("-").isdecimal():
            raise InputError(f"{path}, line {number}: expected a piece, a space and a count, not {line[:60]!r}")
        if entry.endswith(_QUOTED):
            if not _JSON_STRING.fullmatch(symbol):
                raise InputError(f"{path}, line {number}: expected a piece in JSON's quotes, not {symbol[:60]!r}")
            symbol = json.loads(symbol)
        if symbol in seen and not row.endswith(_OVERWRITE):
            raise InputError(f"{path}, line {number}: {symbol!r} is in the dictionary twice")
        seen.add(symbol)
        yield symbol, int(count)
