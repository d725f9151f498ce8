"""`aan distil`: runs a teacher once over a folder of text, and keeps its translations and its likeliest pieces."""

import logging
from collections.abc import Sequence
from pathlib import Path

from aan_plugin.engine.search import Request
from aan_plugin.engine.top_tokens import TopTokens
from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.predictions import ShardOrigin, digest, read_shard, shards_of, teacher_digest, write_shard
from aan_plugin.inference.model import Model
from aan_plugin.inference.settings import Settings
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import read_lines

logger = logging.getLogger(__name__)


def distil(model: Model, encoding: Encoding, data: Path, split: str) -> None:
    """Follows SPLIT.target if it is there, and else writes it. Shards that still hold are not made again."""
    source_file, target_file = data / f"{split}.source", data / f"{split}.target"
    sources = read_lines(source_file)
    given = read_lines(target_file) if target_file.exists() else None
    if not sources:
        raise InputError(f"{source_file} is empty")
    if given is not None and len(given) != len(sources):
        raise InputError(f"{source_file} has {len(sources)} lines but {target_file} has {len(given)}")
    if given is not None:
        logger.info("following the translations in %s", target_file)
    requests = _requests(model, encoding, (source_file, target_file), sources, given)

    teacher, translations = teacher_digest(model.folder, encoding.langs), []
    for path, lines in shards_of(data, split, len(sources)):
        targets = None if given is None else given[lines]
        shard, stored = read_shard(path) if path.exists() else ([], None)
        if stored is None or not stored.is_for(teacher, sources[lines], targets):
            if stored and targets and stored.translator == "teacher" and stored.target == digest(targets):
                raise InputError(
                    f"{target_file} was written for another source, teacher or direction. Remove it to translate "
                    f"again, or remove {path.parent} to follow it as it is"
                )
            shard = model.engine.top_tokens(requests[lines])
            digests = digest(sources[lines]), digest(targets or _texts(encoding, shard))
            write_shard(path, shard, ShardOrigin(teacher, *digests, "given" if targets else "teacher"))
            logger.info("%s: %d of %d lines", split, min(lines.stop, len(sources)), len(sources))
        translations += _texts(encoding, shard)
    if given is None:
        with atomic_file(target_file, "w") as file:
            file.writelines(f"{line}\n" for line in translations)


def _requests(
    model: Model, encoding: Encoding, files: tuple[Path, Path], sources: list[str], targets: list[str] | None
) -> list[Request]:
    frame, requests = encoding.frame, []
    rooms = encoding.positions, model.folder.spec.decoder.max_positions - len(frame.forced)
    for number, line in enumerate(sources):
        source, target = encoding.source.encode(line), encoding.target.encode(targets[number]) if targets else []
        for file, ids, room in zip(files, (source, target), rooms, strict=True):
            if len(ids) > room:
                raise InputError(f"{file}, line {number + 1}, has {len(ids)} pieces; the model takes {room}")
        limit = len(frame.forced) + (len(target) or Settings().length_limit(len(source)))
        requests.append(Request(frame.wrap(source), limit, None, [*frame.forced, *target], frame.start))
    return requests


def _texts(encoding: Encoding, shard: Sequence[TopTokens]) -> list[str]:
    """As they are read back from a file."""
    return [clean(encoding.target.decode(each.tokens[len(encoding.frame.forced) :].tolist())) for each in shard]
