"""The text that a benchmark runs on."""

from typing import Any

import numpy as np

from aan_plugin.engine.spec import EOS, UNK
from aan_plugin.errors import InputError
from aan_plugin.inference.settings import Settings
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import read_lines
from aan_plugin.text.subwords import SentencePiece
from aan_plugin.workflow.bench.subject import RANDOM_VOCABULARY, Subject

_SYNTHETIC_SENTENCES = 3003
_LONGEST = 1000  # pieces; on ids a longer line is cut, since only its cost matters


def read_text(path: str, reference: str | None, most: int | None = None) -> tuple[list[str], list[str] | None]:
    """The first ``most`` lines that are not blank, and their references."""
    lines, references = read_lines(path), read_lines(reference) if reference else None
    if references is not None and len(references) != len(lines):
        raise InputError(f"{path} has {len(lines)} lines but {reference} has {len(references)}")
    filled = [i for i, line in enumerate(lines) if line][:most]
    if not filled:
        raise InputError(f"{path} has no text")
    return [lines[i] for i in filled], None if references is None else [references[i] for i in filled]


class BenchText:
    """The lines as one subject's systems get them (``sources``: text or ids), and their ``lengths`` in pieces."""

    def __init__(self, subject: Subject, lines: list[str], spm: str | None = None) -> None:
        self.subject, folder = subject, subject.folder
        self.sources: list[Any]
        if folder is None:
            self.sources = _random_sources(lines, spm, RANDOM_VOCABULARY[subject.size])
            self.lengths = list(map(len, self.sources))
            return
        source_vocabulary, self._vocabulary = vocabularies = folder.load_vocabularies()
        source_codec, self._codec = folder.load_codecs(vocabularies)
        frame, pieces = subject.frame(), list(map(source_codec.encode, lines))
        room = frame.room(folder.spec.encoder.max_positions)
        if subject.on_text:
            self.sources, self.lengths = lines, [len(own) + 1 for own in pieces]
            _refuse_long_lines(lines, self.lengths, room)
        else:
            self.sources = [frame.wrap(source_vocabulary.encode(own[: min(_LONGEST, room - 1)])) for own in pieces]
            self.lengths = list(map(len, self.sources))

    def length_limit(self, numbers: list[int]) -> int:
        """One limit for these lines, that of the longest, since the peers take no limit for each line."""
        folder, longest = self.subject.folder, max(self.lengths[number] for number in numbers)
        if folder is None:
            return longest
        if not self.subject.on_text:
            return 2 * longest + 10
        room = folder.spec.decoder.max_positions - len(folder.framing.target) - 1
        return min(Settings().length_limit(longest), room)

    def translation(self, output: Any) -> str:
        if self.subject.on_text:
            return clean(output.replace("<unk>", ""))  # as the peers' tokenisers drop the unknown piece
        return self._codec.decode(self._vocabulary.decode(output))

    def tokens(self, output: Any) -> int:
        """With EOS. Text is counted in our pieces, whichever system wrote it."""
        return len(self._codec.encode(self.translation(output))) + 1 if self.subject.on_text else len(output)


def _random_sources(lines: list[str], spm: str | None, vocabulary: int) -> list[list[int]]:
    """Random ids, as many as each line has pieces or words."""
    rng = np.random.default_rng(0)
    if lines:
        pieces = SentencePiece(spm).encode if spm else str.split
        lengths = np.array([min(_LONGEST, len(pieces(line))) for line in lines])
    else:
        lengths = rng.gamma(3.5, 8.5, _SYNTHETIC_SENTENCES).astype(int) + 1  # about as in news text
    return [[*map(int, rng.integers(UNK + 1, vocabulary, (length,))), EOS] for length in lengths]


def _refuse_long_lines(lines: list[str], lengths: list[int], room: int) -> None:
    """We would split a line that does not fit the model, and the peers would not."""
    for line, length in zip(lines, lengths, strict=True):
        if length > room:
            raise InputError(f"the line that starts {line[:40]!r} has {length} pieces, and the model takes {room}")
