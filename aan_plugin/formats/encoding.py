"""A loaded model, turned to one of its directions."""

from collections.abc import Sequence

from aan_plugin.formats.folder import ModelFolder
from aan_plugin.text.pipeline.alphabet import Alphabet
from aan_plugin.text.subwords import Codec, in_language
from aan_plugin.text.vocabulary import Vocabulary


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
        source_codec, target_codec = map(in_language, codecs, self.langs)
        self.source = Alphabet(source_codec, vocabularies[0], self.langs[0])
        self.target = Alphabet(target_codec, vocabularies[1], self.langs[1])
        self.frame = folder.framing.frame(self.langs, vocabularies, source_codec.encode)
        self.positions = self.frame.room(folder.spec.encoder.max_positions)
