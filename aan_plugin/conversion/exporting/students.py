"""Exports a checkpoint of ``--task aan_folder``: new weights, and all else from the model folder that it began with."""

import argparse
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from aan_plugin.conversion.calibration import calibrating
from aan_plugin.conversion.exporting.behaviour import Behaviour
from aan_plugin.conversion.exporting.runs import export_job
from aan_plugin.errors import InputError
from aan_plugin.formats import folder, identity
from aan_plugin.formats.checkpoints import Checkpoint, settings
from aan_plugin.formats.replacing import new_model_folder
from aan_plugin.formats.tensors import save_weights
from aan_plugin.models.adapters import merged
from aan_plugin.models.pretrained import load_folder, resolve_options, student_spec

logger = logging.getLogger(__name__)

_TABLES = ("embed_tokens.weight", "output_projection.weight")


def export_student(
    state: Checkpoint,
    name: str,
    path: str,
    output: str,
    storage: str,
    interpolate: float,
    sample: list[str] | None,
    split: str | None,
    behaviour: Behaviour,
    overwrite: bool,
) -> None:
    """The student offers only the direction that it learnt, since its mixers have seen no other."""
    teacher, stored = folder.ModelFolder.open(path), state["task_state"][identity.FOLDER_KEY]
    langs = stored["source_lang"], stored["target_lang"]
    identity.check_folder(stored, teacher, langs)
    if Path(output).resolve() == teacher.path.resolve():
        raise InputError(f"-o {output} would replace the model folder that {name} needs")
    options = argparse.Namespace(**settings(state, "model"))
    resolve_options(options)
    spec, weights = student_spec(teacher, options), merged(state["model"])
    if {key: tuple(value.shape) for key, value in weights.items()} != spec.shapes():
        raise InputError(f"the weights in {name} do not fit its own settings")
    if interpolate < 1:
        if spec != teacher.spec:
            raise InputError(f"--interpolate needs the mixer and the sizes of {teacher.path}, but {name} has others")
        old = load_folder(teacher).state_dict()
        weights = {key: old[key].lerp(value.float(), interpolate) for key, value in weights.items()}
    # A checkpoint from a GPU holds a copy of each tied weight.
    weights = weights | {key: weights[twin] for key, twin in teacher.tied.items() if key.endswith(_TABLES)}
    framing = replace(teacher.framing, pairs=(langs,)) if len(teacher.directions) > 1 else teacher.framing
    default = langs if len(teacher.directions) > 1 else teacher.langs
    defaults = behaviour.apply_lengths(teacher.defaults, spec.decoder.max_positions - len(framing.target))
    evidence = None if teacher.translates else f"{teacher.path} does not"
    if default != teacher.langs:
        evidence = evidence or folder.evidence_against_translating(default, framing)
    translates = behaviour.decide_translates(evidence)
    usual_split = "sentences" if translates else "none"
    split = split or (teacher.split if translates == teacher.translates else usual_split)

    job = export_job(state, name, output, storage)
    with new_model_folder(output, job, overwrite) as draft:
        tied = save_weights(draft / folder.WEIGHTS, weights, storage)
        with teacher.reading():
            for file in teacher.files.keys() - {folder.WEIGHTS, folder.SELECTOR, folder.ROUNDING}:
                shutil.copyfile(teacher.path / file, draft / file)
        inherited: dict[str, Any] = {"framing": framing, "defaults": defaults, "origin": teacher.origin}
        folder.seal(draft, default, spec, tied, split, teacher.text, translates=translates, job=job, **inherited)
        if sample:
            calibrating.calibrate(draft, sample)
    logger.info("wrote %s (%s, %s weights)", output, folder.ModelFolder.open(output).directions, storage)
