"""A loaded model, turned to one of its directions."""

from collections.abc import Sequence

import numpy as np

from aan_plugin.storage.folder import ModelFolder
from aan_plugin.text.pipeline.unknown import Alphabet
from aan_plugin.text.subwords import Codec, in_language
from aan_plugin.text.vocabulary import Vocabulary
from aan_plugin.translating.model import Model


class Encoding:
    """How the text of one direction becomes ids. ``source`` and ``target`` are as the user gave them.

    Attributes:
        langs: in the model's own codes.
        positions: how many ids a sentence may have, with its EOS, so that it fits the model once it is framed.
    """

    def __init__(
        self,
        folder: ModelFolder,
        vocabularies: Sequence[Vocabulary],
        codecs: Sequence[Codec],
        source: str | None,
        target: str | None,
    ) -> None:
        self.langs = folder.directions.choose(source, target)
        source_codec, self.target_codec = map(in_language, codecs, self.langs)
        self.source, self.target = Alphabet(source_codec, vocabularies[0]), Alphabet(self.target_codec, vocabularies[1])
        self.frame = folder.framing.frame(self.langs, vocabularies, source_codec.encode)
        self.positions = self.frame.room(folder.spec.encoder.max_positions)


class Direction(Encoding):
    def __init__(self, model: Model, source: str | None, target: str | None) -> None:
        codecs = model.source_codec, model.target_codec
        super().__init__(model.folder, (model.source, model.target), codecs, source, target)
        self._engine = model.engine

    def score(self, sources: list[str], translations: list[str], batch_size: int | None = None) -> list[np.ndarray]:
        """The log-probabilities of each translation's own pieces and EOS."""
        frame = self.frame
        left = [frame.wrap(self.source.encode(line)) for line in sources]
        right = [[*frame.forced, *self.target.encode(line)] for line in translations]
        return [scores[len(frame.forced) :] for scores in self._engine.score(left, right, batch_size, frame.start)]
