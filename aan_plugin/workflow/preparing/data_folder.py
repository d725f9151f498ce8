"""Which files of a data folder are ours to replace. People keep logs, outputs and other language pairs there too."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_folder, folder_update, sha256
from aan_plugin.formats import datasets
from aan_plugin.formats.datasets import RECORD
from aan_plugin.text.subwords import BPE_FILE, SPM_FILE

logger = logging.getLogger(__name__)

FORMAT = 1

_DATASET = re.compile(r"(?P<split>.+)\.(?P<pair>\w+-\w+)\.(?P<lang>\w+)\.idx")


class DataFolder:
    """The folder at `path`, as a run that writes `splits` of `langs` from the files `inputs` may change it."""

    def __init__(self, path: str, langs: tuple[str, str], splits: Sequence[str], inputs: Sequence[str]) -> None:
        self.path, self.langs, self.splits = Path(path), langs, splits
        self.inputs = {Path(name).resolve() for name in inputs}
        self.record: dict[str, Any] = {"format": FORMAT, "source_lang": langs[0], "target_lang": langs[1]}

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield a folder to fill, and `record` with it. Nothing changes unless the block ends without an error."""
        if not (self.path / RECORD).exists():
            with atomic_folder(self.path) as draft:
                yield draft
                self._write_record(draft, _digests(draft))
            return
        with folder_update(self.path, self._plan) as draft:
            self._check_free(_split_files(self.langs, self.splits), self._recorded())  # before the long work
            yield draft

    def _plan(self, draft: Path) -> tuple[list[str], list[str]]:
        """Dictionaries go first and come last, so that fairseq never opens a folder that is half way."""
        recorded, new = self._recorded(), _digests(draft)
        present = {name: sha256(self.path / name) for name in {*recorded, *new} if (self.path / name).is_file()}
        ours = {name for name in recorded.keys() & present if recorded[name] in (None, present[name])}
        ours -= {name for name in ours if self._is_input(name)}
        changed = {name for name in new if present.get(name) != new[name]}
        self._refuse_foreign(changed - ours)
        needed = self._needed_by_others(ours, recorded, changed)
        stale = ours - new.keys() - needed
        files = {name: new.get(name) or present[name] for name in (ours - stale) | changed}
        self._write_record(draft, files)
        order = sorted(changed | stale, key=lambda name: (name.startswith("dict."), name))
        return order[::-1], [RECORD, *(name for name in order if name in changed)]

    def _needed_by_others(self, ours: set[str], recorded: dict[str, str | None], changed: set[str]) -> set[str]:
        """The files that go with the datasets which this run leaves in place. It may not change them."""
        needed: set[str] = set()
        for index in sorted(self.path.glob("*.idx")):
            found = _DATASET.fullmatch(index.name)
            if not found or index.name in _split_files(self.langs, self.splits):
                continue
            if index.name in ours and found["pair"] == "-".join(self.langs):
                continue  # a split of the last run that this one lacks
            dictionary = f"dict.{found['lang']}.txt"
            files = {index.name, f"{index.stem}.bin", dictionary}
            if dictionary in recorded or found["lang"] in self.langs:
                files |= {SPM_FILE, BPE_FILE}
            if index.name in recorded:
                files.add(f"{found['split']}.{found['lang']}")
            needed |= files
            if clash := ", ".join(sorted(files & changed)):
                try:
                    datasets.read_dataset(str(index.with_suffix("")))
                except InputError:
                    logger.warning("%s is kept, but may not fit the new %s", index, clash)
                    needed -= {SPM_FILE, BPE_FILE}
                    continue
                raise InputError(
                    f"{index} depends on {clash}, which this run would change. Name another folder with -o, "
                    f"or move that dataset away; --like {self.path} keeps the subword model and dictionaries"
                )
        return needed

    def _check_free(self, names: Sequence[str], recorded: dict[str, str | None]) -> None:
        self._refuse_foreign({name for name in names if name not in recorded or self._is_input(name)})

    def _refuse_foreign(self, names: set[str]) -> None:
        for name in sorted(names):
            path = self.path / name
            if path.exists() or path.is_symlink():
                why = "is an input" if self._is_input(name) else "was not written by aan prepare, or has changed since"
                raise InputError(f"{path} {why}, and would be replaced; move it away, or name another folder with -o")

    def _is_input(self, name: str) -> bool:
        return (self.path / name).resolve() in self.inputs

    def _recorded(self) -> dict[str, str | None]:
        """Each file's SHA-256. The first records list no files, but their names follow from the rest."""
        try:
            record = json.loads((self.path / RECORD).read_bytes())
            newer = record["format"] > FORMAT
            langs = record["source_lang"], record["target_lang"]
            names = [record["subwords"], *(f"dict.{lang}.txt" for lang in langs), *_split_files(langs, record["pairs"])]
            files = dict(record.get("files", dict.fromkeys(names)))
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path / RECORD} is damaged, or is not ours; name another folder with -o") from None
        if newer:
            raise InputError(f"{self.path / RECORD} is from a newer release; name another folder with -o")
        return {entry.name: files[entry.name] for entry in self.path.iterdir() if entry.name in files}

    def _write_record(self, draft: Path, files: dict[str, str]) -> None:
        self.record["files"] = dict(sorted(files.items()))
        (draft / RECORD).write_text(json.dumps(self.record, indent=2) + "\n")


def _split_files(langs: tuple[str, str], splits: Sequence[str]) -> list[str]:
    pair = "-".join(langs)
    return [
        name
        for split in splits
        for lang in langs
        for name in (f"{split}.{lang}", f"{split}.{pair}.{lang}.bin", f"{split}.{pair}.{lang}.idx")
    ]


def _digests(folder: Path) -> dict[str, str]:
    return {file.name: sha256(file) for file in folder.iterdir()}
