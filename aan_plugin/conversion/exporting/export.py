"""Turns a checkpoint and its data folder into a model folder."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from aan_plugin.conversion.calibration import calibrating
from aan_plugin.conversion.exporting import inspecting, students, trees
from aan_plugin.conversion.exporting.behaviour import Behaviour
from aan_plugin.conversion.exporting.languages import Given, Languages, find_languages
from aan_plugin.conversion.exporting.runs import export_job
from aan_plugin.engine.spec import ModelSpec
from aan_plugin.errors import InputError
from aan_plugin.formats import datasets, folder, identity
from aan_plugin.formats.checkpoints import Checkpoint, load_checkpoint, verify_checkpoint
from aan_plugin.formats.replacing import new_model_folder
from aan_plugin.formats.tensors import save_weights
from aan_plugin.plugin.compat.loading import load_model
from aan_plugin.plugin.describe import describe
from aan_plugin.text.alignment import Dataset
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.directions import Directions
from aan_plugin.text.framing import Framing
from aan_plugin.text.shortlist import learn_shortlist
from aan_plugin.text.subwords import (
    BPE_FILE,
    SPM_FILE,
    TARGET_BPE_FILE,
    TARGET_SPM_FILE,
    find_subword_model,
    is_bpe_file,
)

logger = logging.getLogger(__name__)


def export(
    checkpoint: str,
    data: str | None,
    output: str,
    *,
    spm: str | None = None,
    bpe_codes: str | None = None,
    target_spm: str | None = None,
    target_bpe_codes: str | None = None,
    langs: tuple[str | None, str | None] = (None, None),
    fixed_dictionary: str | None = None,
    lang_list: str | None = None,
    lang_dict: str | None = None,
    lang_pairs: str | None = None,
    cases: tuple[str, str] = ("auto", "auto"),
    tokenizers: tuple[str, str] = ("auto", "auto"),
    storage: str = "fp32",
    interpolate: float = 1,
    shortlist: bool = False,
    calibrate: str | None = None,
    split: str | None = None,
    behaviour: Behaviour | None = None,
    trust_pickle: bool = False,
    encoding: str | None = None,
    overwrite: bool = False,
) -> None:
    """The arguments are the flags of `aan export`, except that ``langs`` is -s and -t, and ``lang_list`` --langs."""
    if data is None:
        if fixed_dictionary is None:
            raise InputError("name the training run's data folder, or the model folder that it began with, as --data")
        data = str(Path(fixed_dictionary).parent)
    behaviour = behaviour or Behaviour()
    sample = None if calibrate is None else calibrating.read_sample(calibrate, encoding)
    verify_checkpoint(checkpoint)
    state = load_checkpoint(checkpoint, trust_pickle)
    if identity.folder_in(state):
        fixed = spm, bpe_codes, target_spm, target_bpe_codes, *langs, fixed_dictionary, lang_list, lang_dict, lang_pairs
        if shortlist or any(fixed) or {*cases, *tokenizers} != {"auto"}:
            raise InputError(
                f"{checkpoint} takes its languages, subwords and shortlist from its model folder, so only --data, "
                "--weights, --interpolate, --calibrate, --split, --translates and the length limits apply"
            )
        students.export_student(
            state, checkpoint, data, output, storage, interpolate, sample, split, behaviour, overwrite
        )
        return
    if interpolate < 1:
        raise InputError(f"--interpolate is for a checkpoint of --task aan_folder, which {checkpoint} is not")
    job = export_job(state, checkpoint, output, storage)
    given = Given(langs, fixed_dictionary, lang_list, lang_dict, lang_pairs)
    languages, spec, weights = _read_checkpoint(state, checkpoint, data, given)
    vocabularies = languages.vocabularies
    subwords = [_subword_model(data, spm, bpe_codes)]
    subwords.append(_target_subword_model(target_spm, target_bpe_codes) or subwords[0])
    source, target = _inspect_text(data, languages, subwords, tokenizers[0])
    _check_sizes(languages, spec, checkpoint)

    framing = languages.framing or Framing()
    writes_trees = len(framing.target_tags) <= 1 and trees.are_trees(target.counts, target.is_bpe)
    evidence = "it writes bracketed trees" if writes_trees else None
    translates = behaviour.decide_translates(
        evidence or folder.evidence_against_translating(languages.default, framing)
    )
    split = split or ("sentences" if translates else "none")
    own_lengths = trees.LENGTH_LIMIT if writes_trees else folder.Defaults()
    defaults = behaviour.apply_lengths(own_lengths, spec.decoder.max_positions - len(framing.target))
    found = _infer_conventions(source, target, writes_trees, translates)
    conventions = map(inspecting.choose_conventions, (source, target), found, cases, tokenizers)
    text = [folder.TextProcessing(name, chosen) for (_, name), chosen in zip(subwords, conventions, strict=True)]
    training = _training_data(data, languages) if shortlist else None
    if sample:
        calibrating.check_direction(Directions(framing, languages.default))

    with new_model_folder(output, job, overwrite) as draft:
        tied = save_weights(draft / folder.WEIGHTS, weights, storage)
        del state, weights  # the shortlist and the selector can use their memory
        for file, name in set(subwords):
            shutil.copyfile(file, draft / name)
        for name, vocabulary in zip(folder.DICTIONARIES, vocabularies, strict=True):
            vocabulary.save(draft / name)
        if training:
            logger.info("learning the shortlist")
            learn_shortlist(training[0], training[1], vocabularies).save(draft / folder.SHORTLIST)
        folder.seal(
            draft,
            languages.default,
            spec,
            tied,
            split,
            text,
            framing=languages.framing,
            defaults=defaults,
            translates=translates,
            job=job,
        )
        if sample:
            calibrating.calibrate(draft, sample)
    logger.info("wrote %s (%s, %s weights)", output, folder.ModelFolder.open(output).directions, storage)


def _read_checkpoint(
    state: Checkpoint, name: str, data: str, given: Given
) -> tuple[Languages, ModelSpec, dict[str, Any]]:
    """What is wrong with its languages and with its layers is told together."""
    problems = []
    try:
        languages = find_languages(state, name, data, given)
    except InputError as error:
        problems.append(str(error))
    try:
        spec, weights = describe(load_model(state, name))
    except InputError as error:
        problems.append(str(error))
    if problems:
        raise InputError("; and ".join(problems))
    return languages, spec, weights


def _check_sizes(languages: Languages, spec: ModelSpec, name: str) -> None:
    sides = zip(languages.dictionaries, languages.vocabularies, (spec.encoder, spec.decoder), strict=True)
    for path, vocabulary, stack in sides:
        if len(vocabulary) != stack.vocabulary:
            tags = " with the language tags" if languages.framing else ""
            cure = "; check --fixed-dictionary, and --langs or --lang-dict" if languages.framing else ""
            raise InputError(
                f"{path} has {len(vocabulary)} symbols{tags}, but {name} was trained on {stack.vocabulary}{cure}"
            )


def _inspect_text(
    data: str, languages: Languages, subwords: list[tuple[Path, str]], source_tokenizer: str
) -> list[inspecting.ExportedSide]:
    """All the languages of a side are taken to have been prepared alike."""
    sides = []
    for index, (file, name) in enumerate(subwords):
        pair_of = {pair[index]: pair for pair in reversed(languages.pairs)}
        counts, openings = inspecting.count_pieces(data, pair_of, languages.vocabularies[index])
        lang = next(iter(pair_of)) if len(pair_of) == 1 else ("source", "target")[index]
        sides.append(
            inspecting.ExportedSide(lang, languages.dictionaries[index], counts, openings, file, is_bpe_file(name))
        )
    inspecting.check_subwords(*sides)
    for side in sides:
        inspecting.refuse_language_tags(side)
    # Whoever gave `aan prepare` segmented text knows what the model reads.
    accepted = source_tokenizer != "auto" or Path(data, datasets.RECORD).exists()
    for lang in sorted({source for source, _ in languages.pairs}):
        inspecting.check_word_segmentation(replace(sides[0], lang=lang), accepted)
    return sides


def _infer_conventions(
    source: inspecting.ExportedSide, target: inspecting.ExportedSide, writes_trees: bool, translates: bool
) -> tuple[Conventions, Conventions]:
    read, written = (Conventions.infer(side.counts, side.is_bpe, side.openings) for side in (source, target))
    if not writes_trees:
        return read, written
    return read if translates else trees.sentence_conventions(source, read), trees.tree_conventions(written)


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


def _training_data(data: str, languages: Languages) -> list[Dataset]:
    langs, vocabularies, framing = languages.default, languages.vocabularies, languages.framing
    if framing and (len(framing.target_tags) > 1 or not all(langs)):
        raise InputError(
            "--shortlist is learnt from one direction, so it needs a model with one target language, "
            "and -s if there are several source languages"
        )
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
