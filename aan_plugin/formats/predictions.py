"""A teacher's predictions for SPLIT.source, as `aan distil` keeps them: SPLIT.teacher/00000.safetensors, and so on.

Each shard is for ``SHARD_LINES`` lines. It holds their ``lengths``, and for all their positions end to end, the fields
of `TopTokens`. Its metadata are digests of what it was made from, so that no stale one is learnt from.
"""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from aan_plugin.engine.top_tokens import TopTokens
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath, atomic_file
from aan_plugin.formats import identity
from aan_plugin.formats.folder import ModelFolder

SHARD_LINES = 2000


class ShardOrigin(NamedTuple):
    """Digests of the model with its direction, of the shard's source lines, and of its target lines.

    Attributes:
        translator: "teacher" if it chose the target lines, and "given" if it followed them.
    """

    teacher: str
    source: str
    target: str
    translator: str

    def is_for(self, teacher: str, sources: Sequence[str], targets: Sequence[str] | None) -> bool:
        """Without ``targets``, they must be the teacher's own."""
        has_targets = self.translator == "teacher" if targets is None else self.target == digest(targets)
        return has_targets and self.teacher == teacher and self.source == digest(sources)


def teacher_digest(folder: ModelFolder, langs: tuple[str, str]) -> str:
    return digest(list(identity.identify_folder(folder, langs).values()))


def digest(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def shards_of(data: StrPath, split: str, lines: int) -> Iterator[tuple[Path, slice]]:
    """Each shard's file, and its lines."""
    for number, start in enumerate(range(0, lines, SHARD_LINES)):
        yield Path(data, f"{split}.teacher", f"{number:05}.safetensors"), slice(start, start + SHARD_LINES)


def write_shard(path: Path, predictions: Sequence[TopTokens], origin: ShardOrigin) -> None:
    tokens, ids, log_probabilities = map(np.concatenate, zip(*predictions, strict=True))
    lengths = np.array([len(each.tokens) for each in predictions], np.int32)
    arrays = {"lengths": lengths, "tokens": tokens, "ids": ids, "log_probabilities": log_probabilities}
    with atomic_file(path) as file:
        file.write(safetensors.numpy.save(arrays, origin._asdict()))


def read_shard(path: Path) -> tuple[list[TopTokens], ShardOrigin]:
    try:
        with safetensors.safe_open(path, "np") as file:
            starts = file.get_tensor("lengths").cumsum()[:-1]
            by_line = (np.split(file.get_tensor(name), starts) for name in TopTokens._fields)
            return list(map(TopTokens, *by_line)), ShardOrigin(**file.metadata())
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is damaged, or not from `aan distil` ({error}); remove it") from None


def read_predictions(
    data: StrPath, split: str, sources: Sequence[str], targets: Sequence[str], teacher: str
) -> list[TopTokens]:
    """One for each line. ``teacher`` is the `teacher_digest` of the model that they must be from."""
    predictions = []
    for path, lines in shards_of(data, split, len(sources)):
        cure = f"run `aan distil MODEL {data}`"
        if not path.is_file():
            raise InputError(f"there is no {path}; {cure}")
        shard, origin = read_shard(path)
        if origin.teacher != teacher:
            raise InputError(f"{path} is from another teacher or direction; {cure}")
        if not origin.is_for(teacher, sources[lines], targets[lines]):
            raise InputError(f"{split}.source or {split}.target has changed since {path} was written; {cure}")
        predictions += shard
    return predictions
