"""Turns a checkpoint and its data folder into a model folder."""

import logging
import shutil
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_folder
from aan_plugin.host.describe import describe
from aan_plugin.host.loading import load_model
from aan_plugin.storage import folder, identity
from aan_plugin.storage.checkpoints import Checkpoint, load_checkpoint, settings, verify_checkpoint
from aan_plugin.storage.tensors import save_weights
from aan_plugin.text import binary
from aan_plugin.text.shortlist import Dataset, learn_shortlist
from aan_plugin.text.subwords import BPE_FILE, SPM_FILE, MosesBPE, SentencePiece, find_subword_model
from aan_plugin.text.vocabulary import UNK, Vocabulary

logger = logging.getLogger(__name__)

_COMMON_PIECES = 500


def export(
    checkpoint: str,
    data: str,
    output: str,
    *,
    spm: str | None = None,
    bpe_codes: str | None = None,
    langs: tuple[str | None, str | None] = (None, None),
    storage: str = "fp32",
    shortlist: bool = False,
    split: str = "sentences",
    trust_pickle: bool = False,
) -> None:
    """The arguments are the flags of `aan export`."""
    verify_checkpoint(checkpoint)
    state = load_checkpoint(checkpoint, trust_pickle)
    source, target = _languages(state, checkpoint, data, langs)
    paths = [Path(data, f"dict.{lang}.txt") for lang in (source, target)]
    vocabularies = [Vocabulary.load(path) for path in paths]
    identity.check(
        identity.stored_in(state), identity.identify(source, target, *(v.symbols for v in vocabularies)), data
    )
    subwords, subwords_name = _subword_model(data, spm, bpe_codes)
    _check_subwords(subwords, subwords_name, source, vocabularies[0], paths[0])
    spec, weights = describe(load_model(state, checkpoint))
    for path, vocabulary, stack in zip(paths, vocabularies, (spec.encoder, spec.decoder), strict=True):
        if len(vocabulary) != stack.vocabulary:
            raise InputError(
                f"{path} has {len(vocabulary)} symbols, but {checkpoint} was trained on {stack.vocabulary}"
            )
    training = _training_data(data, (source, target), vocabularies) if shortlist else None

    with atomic_folder(output, folder.FILES if Path(output, folder.DICTIONARIES[0]).exists() else ()) as draft:
        tied = save_weights(draft / folder.WEIGHTS, weights, storage)
        shutil.copyfile(subwords, draft / subwords_name)
        for name, vocabulary in zip(folder.DICTIONARIES, vocabularies, strict=True):
            vocabulary.save(draft / name)
        if training:
            logger.info("learning the shortlist")
            learn_shortlist(training[0], training[1], vocabularies).save(draft / folder.SHORTLIST)
        folder.seal(draft, (source, target), spec, tied, split)
    logger.info("wrote %s (%s to %s, %s weights)", output, source, target, storage)


def _languages(state: Checkpoint, name: str, data: str, given: tuple[str | None, str | None]) -> tuple[str, str]:
    task = identity.stored_in(state) or settings(state, "task")
    trained = task.get("source_lang"), task.get("target_lang")
    if all(trained) and given[::-1] == trained and given != trained:
        raise InputError(f"{name} translates {trained[0]} to {trained[1]}, not {given[0]} to {given[1]}")
    # fairseq takes the direction from the file names where its flags leave it out.
    named = {tuple(path.name.split(".")[1].split("-")) for path in Path(data).glob("*.*-*.*.idx")}
    found = named.pop() if len(named) == 1 else (None, None)
    source, target = (a or b or c for a, b, c in zip(given, trained, found, strict=False))
    if not source or not target:
        raise InputError(f"{name} does not record its languages; pass -s and -t")
    return source, target


def _subword_model(data: str, spm: str | None, bpe_codes: str | None) -> tuple[Path, str]:
    if given := spm or bpe_codes:
        return Path(given), SPM_FILE if spm else BPE_FILE
    if found := find_subword_model(data):
        return found, found.name
    raise InputError(f"{data} has no {SPM_FILE} or {BPE_FILE}; name the subword model with --spm or --bpe-codes")


def _check_subwords(path: Path, name: str, lang: str, vocabulary: Vocabulary, dictionary: Path) -> None:
    """The right model can make nearly all of the dictionary's longer pieces, and another model cannot."""
    pieces = [
        piece for piece in vocabulary.decode(range(UNK + 1, len(vocabulary))) if len(piece.removesuffix("@@")) > 1
    ]
    pieces = pieces[:: 1 + len(pieces) // _COMMON_PIECES]
    if name == SPM_FILE:
        processor = SentencePiece(path).processor
        known = sum(processor.piece_to_id(piece) != processor.unk_id() for piece in pieces)
    else:
        made = MosesBPE(path, lang).pieces
        known = sum(piece in made for piece in pieces)
    if known < 0.9 * len(pieces):
        raise InputError(f"{path} is not the subword model behind {dictionary}: it lacks many of its pieces")


def _training_data(data: str, langs: tuple[str, str], vocabularies: list[Vocabulary]) -> list[Dataset]:
    for pair in ("-".join(langs), "-".join(langs[::-1])):
        if Path(data, f"train.{pair}.{langs[0]}.idx").exists():
            sides = [binary.read_dataset(f"{data}/train.{pair}.{lang}") for lang in langs]
            too_high = any(ids.max() >= len(words) for (ids, _), words in zip(sides, vocabularies, strict=True))
            if too_high or len(sides[0][1]) != len(sides[1][1]):
                raise InputError(f"{data}/train.{pair}.* do not match each other or the dictionaries")
            return sides
    raise InputError(
        f"--shortlist needs the training data, but there is no {data}/train.{'-'.join(langs)}.{langs[0]}.idx"
    )
