"""Where a model comes from: a folder, or a name on the Hugging Face Hub, whose files are fetched as they are needed."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError
from huggingface_hub.repocard import metadata_load
from huggingface_hub.utils import tqdm

from aan_plugin.errors import InputError
from aan_plugin.importing.json_files import parse_object
from aan_plugin.storage.folder import Provenance

logger = logging.getLogger(__name__)

CONFIG, GENERATION, CARD = "config.json", "generation_config.json", "README.md"


class Source:
    """``folder`` holds the config and the model card from the start, and any other file once it has been fetched."""

    def __init__(self, name: str) -> None:
        self.name, self.is_remote = name, not os.path.exists(name)
        self.folder = self._download([GENERATION, CARD], None, _NoBar) if self.is_remote else Path(name)
        if not self.folder.is_dir():
            raise InputError(f"{name} is a file; name the folder that holds the model's {CONFIG}")
        if not (self.folder / CONFIG).is_file():
            raise InputError(f"{name} is not a Hugging Face model: it has no {CONFIG}")

    def fetch(self, *names: str, show_progress: bool = False) -> None:
        """Those that the model has, from the same commit as its config."""
        if self.is_remote:
            self._download(names, self.folder.name, None if show_progress else _NoBar)

    def read_json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        path = self.folder / name
        return parse_object(path.read_bytes(), path) if path.exists() else {}

    def provenance(self) -> Provenance:
        return Provenance(self.name if self.is_remote else self.folder.resolve().name, self._licence())

    def _licence(self) -> str | None:
        path = self.folder / CARD
        try:
            card = (metadata_load(path) if path.exists() else None) or {}
        except Exception:  # the card is free text, and its YAML may be at fault in many ways
            logger.warning("the header of %s cannot be read", path)
            return None
        licence = card.get("license_name") or card.get("license")
        if isinstance(licence, list):
            return ", ".join(map(str, licence))
        return str(licence) if licence else None

    def _download(self, names: Sequence[str], revision: str | None, bar: Any = None) -> Path:
        patterns = [CONFIG, *names]  # the Hub's client warns if nothing matches
        try:
            return Path(
                huggingface_hub.snapshot_download(self.name, revision=revision, allow_patterns=patterns, tqdm_class=bar)
            )
        except HFValidationError:
            raise InputError(f"{self.name} is neither a folder nor a name such as google-t5/t5-small") from None
        except Exception as error:  # its releases use several HTTP libraries, whose errors share no base
            reason = " ".join(str(error).split()) or type(error).__name__
            raise InputError(f"{self.name} is not a folder, and its download failed: {reason}") from None


class _NoBar(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})
