"""A loaded model folder: its vocabularies, subword models, engine and shortlist."""

import logging
from functools import cached_property

from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.storage.folder import DICTIONARIES, SHORTLIST, WEIGHTS, ModelFolder
from aan_plugin.text.shortlist import Shortlist
from aan_plugin.text.subwords import load_codec
from aan_plugin.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

SHORTLIST_SIZE = 2048


class Model:
    def __init__(self, path: StrPath, device: str, precision: str, threads: int | None) -> None:
        self.folder = folder = ModelFolder.open(path)
        verified = folder.start_verifying()
        # Imported here so that the files are checked while torch loads.
        from aan_plugin.engine.engine import Engine
        from aan_plugin.engine.kernels import choose_kernels
        from aan_plugin.storage.tensors import StoredWeights

        kernels = choose_kernels(device, precision, threads)
        verified()
        joint = folder.files[DICTIONARIES[0]] == folder.files[DICTIONARIES[1]]
        self.source = Vocabulary.load(folder.path / DICTIONARIES[0])
        self.target = self.source if joint else Vocabulary.load(folder.path / DICTIONARIES[1])
        self.source_codec, self.target_codec = (load_codec(folder.subword_model, lang) for lang in folder.langs)
        weights = StoredWeights(folder.path / WEIGHTS, folder.tied)
        try:
            self.engine = Engine(folder.spec, weights, kernels=kernels)
        except InputError as error:
            raise InputError(f"{folder.path / WEIGHTS}: {error}") from None
        logger.info("%s to %s, with %s", *folder.langs, self.engine.description)

    @cached_property
    def shortlist(self) -> Shortlist:
        if SHORTLIST not in self.folder.files:
            raise InputError(f"{self.folder.path} has no shortlist; export the model with --shortlist")
        return Shortlist.load(self.folder.path / SHORTLIST)
