"""One model in its two forms: our model folder, and the Hugging Face original from which the peers start."""

from dataclasses import dataclass
from typing import NamedTuple

from aan_plugin.engine.search import SearchOptions
from aan_plugin.errors import InputError
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.settings import Settings
from aan_plugin.text.framing import PROMPT, SOURCE, TARGET, TEXT


class Wrapping(NamedTuple):
    """The pieces around a sentence, and the text before it. The decoder starts from ``start``, then says ``forced``."""

    before: list[str]
    prompt: str
    after: list[str]
    start: str
    forced: list[str]


@dataclass(frozen=True)
class Subject:
    """``original`` is a Hugging Face name or folder. ``langs`` is the direction, in the model's own codes."""

    folder: ModelFolder
    original: str
    langs: tuple[str, str]

    @property
    def lenpen(self) -> float:
        lenpen = self.folder.defaults.lenpen
        return SearchOptions.lenpen if lenpen is None else lenpen

    @property
    def no_repeat_ngram_size(self) -> int:
        return self.folder.defaults.no_repeat_ngram_size or 0

    @property
    def wrapping(self) -> Wrapping:
        framing, (source, target) = self.folder.framing, self.langs
        tags = {SOURCE: framing.source_tags.get(source, ""), TARGET: framing.target_tags.get(target, "")}
        source_side = [tags.get(slot, slot) for slot in framing.source if slot != PROMPT]
        start, *forced = (tags.get(slot, slot) for slot in framing.target)
        prompt = framing.prompts[source][target].strip() + " " if PROMPT in framing.source else ""
        at = source_side.index(TEXT)
        return Wrapping(source_side[:at], prompt, source_side[at + 1 :], start, forced)

    def length_limit(self, source_pieces: int) -> int:
        """Our usual limit, as far as the model's positions allow."""
        room = self.folder.spec.decoder.max_positions - len(self.folder.framing.target) - 1
        return min(Settings().length_limit(source_pieces), room)


class PieceCounter:
    """Counts a line's pieces, with EOS, in one way for all systems."""

    def __init__(self, subject: Subject) -> None:
        folder = subject.folder
        vocabularies = folder.load_vocabularies()
        self._source_codec, self._target_codec = folder.load_codecs(vocabularies)
        frame = folder.framing.frame(subject.langs, vocabularies, self._source_codec.encode)
        self._room = frame.room(folder.spec.encoder.max_positions)

    def source(self, line: str) -> int:
        """A line that does not fit the model is refused: we would split it, and the peers would not."""
        count = len(self._source_codec.encode(line)) + 1
        if count > self._room:
            raise InputError(f"the line that starts {line[:40]!r} has {count} pieces, and the model takes {self._room}")
        return count

    def target(self, line: str) -> int:
        return len(self._target_codec.encode(line)) + 1
