"""A loaded model folder: its vocabularies, subword models, engine, shortlist and selector."""

import logging
import os
from typing import NamedTuple

from aan_plugin.engine.choosing import choose_kernels
from aan_plugin.engine.engine import Engine
from aan_plugin.errors import InputError, OptionError, explaining_missing_packages
from aan_plugin.files import StrPath
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.folder import SHORTLIST, WEIGHTS, ModelFolder
from aan_plugin.text.conventions import LANGUAGE_TAG
from aan_plugin.text.shortlist import Shortlist

logger = logging.getLogger(__name__)


class Origin(NamedTuple):
    """All that another process needs to load the same model."""

    path: str
    device: str
    precision: str
    threads: int | None
    checksum: str


class Model:
    """Holds in memory all that it needs, as it was verified, so the folder may then be changed or removed.

    Args:
        checksum: `ModelFolder.checksum` as a job found it, so that each of its workers loads the same model.
        with_shortlist, with_selector: False saves the memory of one that will not be used.
    """

    def __init__(
        self,
        path: StrPath,
        device: str,
        precision: str,
        threads: int | None,
        checksum: str | None = None,
        with_shortlist: bool = True,
        with_selector: bool = True,
    ) -> None:
        self.folder = folder = ModelFolder.open(path)
        if checksum not in (None, folder.checksum):
            raise InputError(f"{folder.path} was replaced by another model after it was first loaded; start again")
        self.origin = Origin(os.path.realpath(path), device, precision, threads, folder.checksum)
        with explaining_missing_packages(), folder.reading() as wait_for_checksums:
            # The weights go first, since packing them takes the most memory, and long enough to check the files.
            self.engine = _load_engine(folder, device, precision, threads, with_selector)
            wait_for_checksums()
            self.source, self.target = vocabularies = folder.load_vocabularies()
            self.source_codec, self.target_codec = folder.load_codecs(vocabularies)
            wanted = with_shortlist and SHORTLIST in folder.files
            self._shortlist = Shortlist.load(folder.path / SHORTLIST) if wanted else None
        logger.info("%s, with %s", folder.directions, self.engine.description)
        if folder.text[1].conventions is None and not folder.framing.tags:
            self._warn_of_language_tags()

    @property
    def shortlist(self) -> Shortlist:
        if self._shortlist is None:
            raise InputError(f"{self.folder.path} has no shortlist; make the folder with `aan export --shortlist`")
        return self._shortlist

    def encoding(self, source: str | None, target: str | None) -> Encoding:
        codecs = self.source_codec, self.target_codec
        return Encoding(self.folder, (self.source, self.target), codecs, source, target)

    def _warn_of_language_tags(self) -> None:
        """Format 1 took multilingual checkpoints. Tags prove nothing: a bilingual model may inherit them."""
        tags = list(filter(LANGUAGE_TAG.fullmatch, self.target.symbols))
        if len(tags) > 1:
            message = "%s has language tags such as %s; if it is multilingual, its output may not be in %s"
            logger.warning(message, self.folder.path, tags[0], self.folder.langs[1])


def _load_engine(folder: ModelFolder, device: str, precision: str, threads: int | None, with_selector: bool) -> Engine:
    kernels = choose_kernels(device, precision, threads, folder.spec.fits_fp16)
    weights = folder.load_weights()
    selector = folder.load_selector() if with_selector else None
    try:
        return Engine(folder.spec, weights, kernels=kernels, selector=selector)
    except OptionError:
        raise
    except InputError as error:
        raise InputError(f"{folder.path / WEIGHTS}: {error}") from None
