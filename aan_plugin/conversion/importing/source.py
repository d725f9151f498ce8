"""Where a model comes from: a folder, or a name on the Hugging Face Hub, whose files are fetched as they are needed."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError
from huggingface_hub.repocard import metadata_load
from huggingface_hub.utils import tqdm

from aan_plugin.conversion.importing.json_files import parse_object
from aan_plugin.errors import InputError
from aan_plugin.formats.folder import Provenance

logger = logging.getLogger(__name__)

CONFIG, GENERATION, CARD = "config.json", "generation_config.json", "README.md"
_IN_CACHE = re.compile(r".*/models--([^/]+)/snapshots/([0-9a-f]{40})")


class NotCachedError(InputError):
    """The Hub cannot be reached, and the cache lacks a file."""


class Source:
    """``folder`` holds the config and the model card from the start, and any other file once it has been fetched."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self.is_remote = name, not os.path.exists(name)
        if revision is not None and not self.is_remote:
            raise InputError(f"--revision is for a name on the Hugging Face Hub, but {name} is on this machine")
        self.folder = self._download([GENERATION], revision, _NoBar) if self.is_remote else Path(name)
        if not self.folder.is_dir():
            raise InputError(f"{name} is a file; name the folder that holds the model's {CONFIG}")
        if not (self.folder / CONFIG).is_file():
            raise InputError(f"{name} is not a Hugging Face model: it has no {CONFIG}")
        self.fetch(CARD, optional=True)

    def fetch(self, *names: str, show_progress: bool = False, optional: bool = False) -> None:
        """Those that the model has, from the same commit as its config.

        Offline, the cache may lack ``optional`` ones: transformers downloads only what it needs itself.
        """
        if not self.is_remote:
            return
        try:
            self._download(names, self.folder.name, None if show_progress else _NoBar)
        except NotCachedError:
            if not optional:
                raise

    def read_json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        path = self.folder / name
        return parse_object(path.read_bytes(), path) if path.exists() else {}

    def provenance(self) -> Provenance:
        if self.is_remote:
            return Provenance(self.name, self._licence(), self.folder.name)
        path = self.folder.resolve()
        if cached := _IN_CACHE.fullmatch(path.as_posix()):
            return Provenance(cached[1].replace("--", "/"), self._licence(), cached[2])
        return Provenance(path.name, self._licence())

    def _licence(self) -> str | None:
        path = self.folder / CARD
        if self.is_remote and not path.exists():
            logger.warning("%s has no model card, or the cache lacks it; look its licence up on the Hub", self.name)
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
            kind = NotCachedError if isinstance(error, LocalEntryNotFoundError) else InputError
            raise kind(f"{self.name} is not a folder, and its download failed: {reason}") from None


class _NoBar(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})
