"""Reads the settings and tables that transformers saves with a tokeniser."""

from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from aan_plugin.caching import cached_property
from aan_plugin.conversion.importing.json_files import parse_object
from aan_plugin.errors import InputError

T = TypeVar("T")

_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json")
_MODEL_SETTINGS = ("generation_config.json", "config.json")
# All that any family may need, beside the model's settings.
TOKENISER_FILES = (
    *_SETTINGS,
    *("added_tokens.json", "tokenizer.json", "spiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm"),
    *("vocab.json", "target_vocab.json", "vocab-src.json", "vocab-tgt.json", "merges.txt"),
)
ADDED_OPTIONS = ("single_word", "lstrip", "rstrip", "normalized")


class Added(NamedTuple):
    """A piece that transformers looks for in the text before it cuts the rest. A special one is not text.

    ``options`` are those of `ADDED_OPTIONS` that are on.
    """

    piece: str
    is_special: bool
    options: frozenset[str] = frozenset()


class TokeniserFiles:
    """``sizes`` are the numbers of rows in the model's source and target embeddings."""

    def __init__(self, folder: Path, sizes: tuple[int, int]) -> None:
        self.folder, self.sizes = folder, sizes
        self._settings = {name: self.json(name) for name in (*_SETTINGS, *_MODEL_SETTINGS) if self.has(name)}

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the tokeniser's file {self.folder / name}: {error.strerror}") from None

    def json(self, name: str) -> dict[str, Any]:
        return parse_object(self.read(name), self.folder / name)

    def damaged(self, name: str, fault: str) -> InputError:
        return InputError(f"{self.folder / name} is damaged: {fault}")

    def setting(self, key: str, kind: type[T]) -> T | None:
        """One of the tokeniser's settings."""
        return self._first(_SETTINGS, key, kind)

    def model_setting(self, key: str, kind: type[T]) -> T | None:
        """One of the model's settings, those for generating first."""
        return self._first(_MODEL_SETTINGS, key, kind)

    def _first(self, names: tuple[str, ...], key: str, kind: type[T]) -> T | None:
        for name in names:
            value = self._settings.get(name, {}).get(key)
            if key.endswith("_token"):
                value = _spelling(value)
            elif key.endswith("_token_id") and isinstance(value, list) and len(value) == 1:
                value = value[0]
            if isinstance(value, kind):
                return value
            if value is not None:
                raise InputError(f"{self.folder / name}: {key} should be of type {kind.__name__}, not {value!r:.60}")
        return None

    def numbered(self, name: str, table: Any = None) -> dict[int, str]:
        """The pieces by row, from a file that gives each piece's row, or from such a ``table`` inside it."""
        table = self.json(name) if table is None else table
        if not isinstance(table, dict) or not all(type(row) is int and row >= 0 for row in table.values()):
            raise self.damaged(name, "it does not give each piece a number")
        pieces = {row: piece for piece, row in table.items()}
        if len(pieces) < len(table):
            twin = next(piece for piece, row in table.items() if pieces[row] != piece)
            raise self.damaged(name, f"{twin!r} and {pieces[table[twin]]!r} have the same number")
        return pieces

    @cached_property
    def listed_specials(self) -> list[str]:
        """Those beyond the usual few, in the order of their rows."""
        for name in _SETTINGS:
            for key in ("extra_special_tokens", "additional_special_tokens"):
                if (listed := self._settings.get(name, {}).get(key)) and isinstance(listed, list):
                    return [str(_spelling(entry)) for entry in listed]
        return []

    @cached_property
    def specials(self) -> set[str]:
        roles = ("bos", "pad", "eos", "unk", "sep", "cls", "mask")
        named = (self.setting(f"{role}_token", str) for role in roles)
        return {"<s>", "<pad>", "</s>", "<unk>", "<mask>", *filter(None, named), *self.listed_specials}

    @cached_property
    def added(self) -> dict[int, Added]:
        """By row, as the settings give them. tokenizer.json has its own list."""
        listed = self.numbered("added_tokens.json") if self.has("added_tokens.json") else {}
        added = {row: Added(piece, piece in self.specials) for row, piece in listed.items()}
        for row, entry in (self.setting("added_tokens_decoder", dict) or {}).items():
            if not (row.isdecimal() and isinstance(entry, dict) and isinstance(piece := entry.get("content"), str)):
                raise self.damaged(_SETTINGS[0], f"added_tokens_decoder has no piece for {row!r}")
            is_special = bool(entry.get("special")) or piece in self.specials
            added[int(row)] = Added(piece, is_special, frozenset(filter(entry.get, ADDED_OPTIONS)))
        return added


def _spelling(entry: Any) -> Any:
    """A special piece is saved as a string, or as an object with its options."""
    return entry.get("content", entry) if isinstance(entry, dict) else entry
