"""The model folder: its files, its format version and its checksums. See docs/formats.md. Imports no torch."""

import hashlib
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aan_plugin.engine.spec import ModelSpec
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath, sha256
from aan_plugin.text.subwords import BPE_FILE, SPM_FILE

FORMAT = 2
CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
SHORTLIST = "shortlist.safetensors"
DICTIONARIES = ("dict.source.txt", "dict.target.txt")
FILES = (CONFIG, WEIGHTS, SHORTLIST, *DICTIONARIES, SPM_FILE, BPE_FILE)


@dataclass(frozen=True)
class ModelFolder:
    """``tied`` maps the name of a weight that is not stored to that of its stored twin. ``split`` is the default of
    `aan translate --split`.
    """

    path: Path
    langs: tuple[str, str]
    spec: ModelSpec
    tied: dict[str, str]
    files: dict[str, str]
    checksum: str
    split: str

    @classmethod
    def open(cls, path: StrPath) -> "ModelFolder":
        """Read and check the config alone."""
        path, file = Path(path), Path(path, CONFIG)
        if not file.is_file():
            found = f"it has no {CONFIG}" if path.is_dir() else "it is a file" if path.exists() else "it does not exist"
            raise InputError(f"{path} is not a model folder: {found}. `aan export` makes one from a checkpoint")
        try:
            config = json.loads(file.read_bytes())
            if config["format"] > FORMAT:
                raise InputError(
                    f"{file} has format {config['format']}, newer than this release's {FORMAT}; upgrade aan-plugin"
                )
            if config.pop("checksum") != (checksum := _digest(config)):
                raise InputError(f"{file} is damaged or was edited: it does not match its checksum")
            files, langs = config["files"], (config["source_lang"], config["target_lang"])
            if not {WEIGHTS, *DICTIONARIES} <= files.keys() <= set(FILES):
                raise KeyError("files")
            spec, split = ModelSpec.from_dict(config["model"]), config.get("split", "sentences")
            return cls(path, langs, spec, config["tied"], files, checksum, split)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file} is damaged, or is not the config of an AAN model folder ({error})") from None

    @property
    def subword_model(self) -> Path:
        return self.path / (BPE_FILE if BPE_FILE in self.files else SPM_FILE)

    def start_verifying(self) -> Callable[[], None]:
        """Check the files in the background. The returned function waits, and raises if one is wrong."""
        pool = ThreadPoolExecutor(1)
        future = pool.submit(self._verify)
        pool.shutdown(wait=False)
        return future.result

    def _verify(self) -> None:
        for name, digest in self.files.items():
            if not (self.path / name).is_file():
                raise InputError(f"{self.path / name} is missing; copy or export the model folder again")
            if sha256(self.path / name) != digest:
                raise InputError(f"{self.path / name} is damaged or from another model: it does not match its checksum")


def seal(folder: Path, langs: tuple[str, str], spec: ModelSpec, tied: dict[str, str], split: str = "sentences") -> None:
    """Write the config of a folder that holds all its other files."""
    config = {
        "format": FORMAT,
        "source_lang": langs[0],
        "target_lang": langs[1],
        "model": spec.to_dict(),
        "tied": tied,
        "split": split,
        "files": {file.name: sha256(file) for file in sorted(folder.iterdir()) if file.name != CONFIG},
    }
    (folder / CONFIG).write_text(json.dumps({**config, "checksum": _digest(config)}, indent=2) + "\n")


def _digest(config: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()
