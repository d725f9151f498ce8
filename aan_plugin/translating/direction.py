"""A loaded model, turned to one of its directions."""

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
        folder = model.folder
        self.langs = folder.directions.choose(source, target)
        source_codec, self.target_codec = map(in_language, (model.source_codec, model.target_codec), self.langs)
        self.source, self.target = Alphabet(source_codec, model.source), Alphabet(self.target_codec, model.target)
        self.frame = folder.framing.frame(self.langs, (model.source, model.target), source_codec.encode)
        self.positions = folder.spec.encoder.max_positions - len(self.frame.before) - len(self.frame.after) + 1
