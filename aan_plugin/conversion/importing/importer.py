"""Turns a Hugging Face model into a model folder."""

import logging
import os
import re
from dataclasses import replace

from aan_plugin.conversion.calibration import calibrating
from aan_plugin.conversion.exporting.behaviour import Behaviour
from aan_plugin.conversion.importing.config import Config
from aan_plugin.conversion.importing.families import FAMILIES
from aan_plugin.conversion.importing.generation import merge_settings, read_defaults
from aan_plugin.conversion.importing.pieces import TOKENISER_FILES, ImportedText, read_text
from aan_plugin.conversion.importing.pieces.tables import JSON
from aan_plugin.conversion.importing.plan import ImportPlan
from aan_plugin.conversion.importing.shards import Shards
from aan_plugin.conversion.importing.source import CONFIG, GENERATION, Source
from aan_plugin.conversion.importing.weights import ConvertedWeights
from aan_plugin.engine.spec import PAD, Unsupported
from aan_plugin.errors import InputError, OptionError, with_flags
from aan_plugin.formats import folder
from aan_plugin.formats.replacing import job_digest, new_model_folder, relative_place
from aan_plugin.formats.tensors import write_weights
from aan_plugin.text.cleaning import clean
from aan_plugin.text.directions import Directions
from aan_plugin.text.framing import PROMPT, TEXT, Framing

logger = logging.getLogger(__name__)

Langs = tuple[str | None, str | None]

_OTHER_HEADS = re.compile("Classification|QuestionAnswering|CausalLM|EncoderModel")


def import_model(
    name: str,
    output: str,
    langs: Langs = (None, None),
    storage: str = "fp32",
    prompt: str | None = None,
    calibrate: str | None = None,
    behaviour: Behaviour | None = None,
    *,
    revision: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> None:
    """The arguments are those of `aan import`."""
    behaviour = behaviour or Behaviour()
    sample = None if calibrate is None else calibrating.read_sample(calibrate, encoding)
    place = {"folder": relative_place(name, output)} if os.path.exists(name) else {"hub": name}
    job = job_digest("import", place, revision, langs, prompt, storage)
    with new_model_folder(output, job, overwrite) as draft:
        source = Source(name, revision)
        config, generation = Config(source.read_json(CONFIG)), source.read_json(GENERATION)
        text, pair, plan, shards = _inspect(source, config, langs, prompt, bool(sample))

        settings = merge_settings(config.values, generation, pair)
        given, positions = len(text.framing.target), plan.spec.decoder.max_positions
        defaults, ignored = read_defaults(settings, given, text.target.rows[PAD], positions, plan.has_padding)
        if ignored:
            logger.warning("these generation settings of the model are not followed: %s", ", ".join(ignored))
        defaults = behaviour.apply_lengths(defaults, positions - given)
        translates = behaviour.decide_translates(_evidence_against_translating(config, langs, pair, text.framing))
        weights = ConvertedWeights(plan, shards, text.source.rows, text.target.rows)
        write_weights(draft / folder.WEIGHTS, weights, storage)
        text.write(draft)
        reads_passages = not translates or config.get("model_type") == "bart"
        split = "none" if reads_passages else "sentences"
        origin = source.provenance()
        folder.seal(
            draft,
            pair,
            weights.spec,
            weights.tied,
            split,
            text.text,
            framing=text.framing,
            defaults=defaults,
            origin=origin,
            translates=translates,
            job=job,
        )
        if sample:
            calibrating.calibrate(draft, sample)
    logger.info("wrote %s (%s weights); its licence is %s", output, storage, origin.licence or "not stated")


def _inspect(
    source: Source, config: Config, langs: Langs, prompt: str | None, needs_direction: bool
) -> tuple[ImportedText, tuple[str, str], ImportPlan, Shards]:
    """Refuses with all the reasons. Weights are downloaded only for a model that has passed every other check."""
    _check_kind(config)
    family = FAMILIES.get(str(config.get("model_type")))
    if family is None:
        config.refuse("model_type", f"not one of {', '.join(FAMILIES)}")
        raise _refusal(source, config.problems)

    spec, problems = family(config, ()).spec, config.problems
    source.fetch(JSON, "tokenizer_config.json")
    source.fetch(*TOKENISER_FILES, optional=(source.folder / JSON).exists())
    try:
        text = read_text(source.folder, (spec.encoder.vocabulary, spec.decoder.vocabulary))
        text = _prompted(text, config, langs, prompt)
        pair = _default_direction(text, langs)
        if needs_direction:
            calibrating.check_direction(Directions(text.framing, pair))
    except InputError as error:
        problems.append(str(error))
    if problems and source.is_remote:
        raise _refusal(source, problems)

    try:
        shards = Shards(source)
        plan = family(config, shards.shapes)
        problems += plan.mismatches(shards.shapes)
    except InputError as error:
        problems.append(str(error))
    if problems:
        raise _refusal(source, problems)
    return text, pair, plan, shards


def _evidence_against_translating(config: Config, asked: Langs, pair: tuple[str, str], framing: Framing) -> str | None:
    """A fine-tuned model keeps its parent's tasks in its config, so a direction that the user names counts for more."""
    tasks = config.get("task_specific_params")
    kinds = {task.partition("_")[0] for task in tasks} if isinstance(tasks, dict) else set()
    if "summarization" in kinds and "translation" not in kinds and not all(asked):
        return "its config says that it summarises"
    return folder.evidence_against_translating(pair, framing)


def _check_kind(config: Config) -> None:
    if config.get("auto_map"):
        config.problems.append(f"{CONFIG}: it needs code of its own (auto_map), and none is ever run")
    if config.get("quantization_config"):
        config.problems.append(f"{CONFIG}: it is quantised; import the model that it was made from")
    if _OTHER_HEADS.search(str(config.get("architectures"))):
        config.refuse("architectures", "not an encoder and a decoder that write text")


def _refusal(source: Source, problems: list[str]) -> Unsupported:
    reasons = "".join(f"\n  - {problem}" for problem in dict.fromkeys(problems))
    return Unsupported(f"cannot import {source.name}:{reasons}")


def _prompted(text: ImportedText, config: Config, langs: Langs, prompt: str | None) -> ImportedText:
    """Many T5 models need a prompt that their files do not give. Without it they would write no translation."""
    takes_prompt = config.get("model_type") == "t5" and not text.framing.tags
    if prompt is None:
        if takes_prompt and langs[1] and not text.framing.prompts:
            raise InputError(
                "its files do not say what tells it to translate; give that as in "
                '--prompt "translate English to German:", or --prompt "" if it was trained with none'
            )
        return text
    if not takes_prompt:
        raise InputError("--prompt is only for a T5 model without language tags")
    source, target = langs
    if not (source and target):
        raise InputError("--prompt needs -s and -t, to name the direction that it asks for")
    framing = replace(text.framing, source=(PROMPT, TEXT, "</s>"), prompts={source: {target: clean(prompt)}})
    return replace(text, framing=framing, langs=langs)


def _default_direction(text: ImportedText, asked: Langs) -> tuple[str, str]:
    """In the model's own codes, with "" for a side left open. Where its files name no language, any code will do."""
    source, target = (lang or "" for lang in text.langs)
    directions = Directions(text.framing, (source, target or asked[1] or ""))
    try:
        source = directions.own_source(asked[0]) if asked[0] else source
        target = directions.own_target(asked[1]) if asked[1] else target
        return directions.choose(source, target) if source and target else (source, target)
    except OptionError as error:
        raise InputError(with_flags(str(error), {"source": "-s", "target": "-t"})) from None
