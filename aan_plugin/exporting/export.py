"""Turns a checkpoint and its data folder into a model folder."""

import logging
import shutil
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.exporting import inspecting
from aan_plugin.fairseq_compat.describe import describe
from aan_plugin.fairseq_compat.loading import load_model
from aan_plugin.fairseq_compat.multilingual import refuse_multilingual
from aan_plugin.files import atomic_folder
from aan_plugin.preparing.data_folder import RECORD
from aan_plugin.storage import datasets, folder, identity
from aan_plugin.storage.checkpoints import Checkpoint, load_checkpoint, settings, verify_checkpoint
from aan_plugin.storage.tensors import save_weights
from aan_plugin.text.alignment import Dataset
from aan_plugin.text.shortlist import learn_shortlist
from aan_plugin.text.subwords import (
    BPE_FILE,
    SPM_FILE,
    TARGET_BPE_FILE,
    TARGET_SPM_FILE,
    find_subword_model,
    is_bpe_file,
)
from aan_plugin.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_PLAIN_TASKS = ("translation", "aan_translation", "translation_multi_simple_epoch")


def export(
    checkpoint: str,
    data: str,
    output: str,
    *,
    spm: str | None = None,
    bpe_codes: str | None = None,
    target_spm: str | None = None,
    target_bpe_codes: str | None = None,
    langs: tuple[str | None, str | None] = (None, None),
    cases: tuple[str, str] = ("auto", "auto"),
    tokenizers: tuple[str, str] = ("auto", "auto"),
    storage: str = "fp32",
    shortlist: bool = False,
    split: str = "sentences",
    trust_pickle: bool = False,
) -> None:
    """The arguments are the flags of `aan export`."""
    verify_checkpoint(checkpoint)
    state = load_checkpoint(checkpoint, trust_pickle)
    _check_task(state, checkpoint)
    source, target = pair = _languages(state, checkpoint, data, langs)
    paths = [Path(data, f"dict.{lang}.txt") for lang in pair]
    vocabularies = [Vocabulary.load(path) for path in paths]
    identity.check(
        identity.stored_in(state), identity.identify(source, target, *(v.symbols for v in vocabularies)), data
    )
    subwords = [_subword_model(data, spm, bpe_codes)]
    subwords.append(_target_subword_model(target_spm, target_bpe_codes) or subwords[0])
    sides = [
        inspecting.Side(lang, path, *inspecting.count_pieces(data, pair, lang, vocabulary), file, is_bpe_file(name))
        for lang, path, vocabulary, (file, name) in zip(pair, paths, vocabularies, subwords, strict=True)
    ]
    inspecting.check_subwords(*sides)
    for side in sides:
        inspecting.refuse_language_tags(side)
    # Whoever gave `aan prepare` segmented text knows what the model reads.
    inspecting.check_word_segmentation(sides[0], accepted=tokenizers[0] != "auto" or Path(data, RECORD).exists())
    text = [
        folder.Text(name, inspecting.choose_conventions(side, case, tokenizer))
        for (_, name), side, case, tokenizer in zip(subwords, sides, cases, tokenizers, strict=True)
    ]
    spec, weights = describe(load_model(state, checkpoint))
    for path, vocabulary, stack in zip(paths, vocabularies, (spec.encoder, spec.decoder), strict=True):
        if len(vocabulary) != stack.vocabulary:
            raise InputError(
                f"{path} has {len(vocabulary)} symbols, but {checkpoint} was trained on {stack.vocabulary}"
            )
    training = _training_data(data, pair, vocabularies) if shortlist else None

    with atomic_folder(output, folder.FILES if Path(output, folder.DICTIONARIES[0]).exists() else ()) as draft:
        tied = save_weights(draft / folder.WEIGHTS, weights, storage)
        del state, weights  # the shortlist can use their memory
        for file, name in set(subwords):
            shutil.copyfile(file, draft / name)
        for name, vocabulary in zip(folder.DICTIONARIES, vocabularies, strict=True):
            vocabulary.save(draft / name)
        if training:
            logger.info("learning the shortlist")
            learn_shortlist(training[0], training[1], vocabularies).save(draft / folder.SHORTLIST)
        folder.seal(draft, pair, spec, tied, split, text)
    logger.info("wrote %s (%s to %s, %s weights)", output, source, target, storage)


def _check_task(state: Checkpoint, name: str) -> None:
    options = settings(state, "task")
    refuse_multilingual(options, name)
    task = options.get("task") or options.get("_name")
    if task and task not in _PLAIN_TASKS:
        logger.warning("%s was trained with --task %s; nothing that it adds to a sentence is added", name, task)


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


def _target_subword_model(spm: str | None, bpe_codes: str | None) -> tuple[Path, str] | None:
    if given := spm or bpe_codes:
        return Path(given), TARGET_SPM_FILE if spm else TARGET_BPE_FILE
    return None


def _training_data(data: str, langs: tuple[str, str], vocabularies: list[Vocabulary]) -> list[Dataset]:
    sides = []
    for lang in langs:
        if (prefix := inspecting.dataset_prefix(data, "train", langs, lang)) is None:
            raise InputError(
                f"--shortlist needs the training data, but there is no {data}/train.{'-'.join(langs)}.{lang}.idx"
            )
        sides.append(datasets.read_dataset(prefix))
    too_high = any(ids.max() >= len(words) for (ids, _), words in zip(sides, vocabularies, strict=True))
    if too_high or len(sides[0][1]) != len(sides[1][1]):
        raise InputError(f"{data}/train.* do not match each other or the dictionaries")
    return sides
