"""A loaded model, turned to one of its directions."""

import numpy as np

from aan_plugin.text.subwords import in_language
from aan_plugin.text.unknown import Alphabet
from aan_plugin.translating.model import Model


class Direction:
    """``source`` and ``target`` are as the user gave them.

    Attributes:
        langs: in the model's own codes.
        positions: how many ids a sentence may have, with its EOS, so that it fits the model once it is framed.
    """

    def __init__(self, model: Model, source: str | None, target: str | None) -> None:
        folder, self._engine = model.folder, model.engine
        self.langs = folder.directions.choose(source, target)
        source_codec, self.target_codec = map(in_language, (model.source_codec, model.target_codec), self.langs)
        self.source, self.target = Alphabet(source_codec, model.source), Alphabet(self.target_codec, model.target)
        self.frame = folder.framing.frame(self.langs, (model.source, model.target), source_codec.encode)
        self.positions = self.frame.room(folder.spec.encoder.max_positions)

    def score(self, sources: list[str], translations: list[str], batch_size: int | None = None) -> list[np.ndarray]:
        """The log-probabilities of each translation's own pieces and EOS."""
        frame = self.frame
        left = [frame.wrap(self.source.encode(line)) for line in sources]
        right = [[*frame.forced, *self.target.encode(line)] for line in translations]
        return [scores[len(frame.forced) :] for scores in self._engine.score(left, right, batch_size, frame.start)]
