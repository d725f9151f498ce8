"""The scoring error: how far a target token's log-probability lies from transformers' in fp32, teacher-forced."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from aan_plugin.errors import InputError
from aan_plugin.workflow.bench import systems
from aan_plugin.workflow.bench.catalogue import Contender
from aan_plugin.workflow.bench.contract import Launch, Setup
from aan_plugin.workflow.bench.process import load_system
from aan_plugin.workflow.bench.subject import Subject

logger = logging.getLogger(__name__)

STANDARD = "transformers"


def measure(
    contenders: Mapping[str, Contender], subject: Subject, setup: Setup, sources: list[str], targets: list[str]
) -> list[dict[str, Any]]:
    """One row for each system, of which one must be ``STANDARD``. Nothing is timed, so all run in this process."""
    found = {}
    for name, contender in contenders.items():
        own = replace(setup, precision="fp32") if name == STANDARD else setup
        if variants := systems.launches(name, contender, subject, own):
            found[name] = _score(variants[0], sources, targets)
    counts = zip(*(map(len, scores) for _, scores in found.values()), strict=True)
    alike = [number for number, lengths in enumerate(counts) if len(set(lengths)) == 1]
    if not alike:
        raise InputError("the systems cut every reference into different pieces; is the original the right one?")
    if len(alike) < len(targets):
        logger.warning("leaving out %d lines that the systems cut into different pieces", len(targets) - len(alike))
    tokens = {name: np.concatenate([scores[number] for number in alike]) for name, (_, scores) in found.items()}
    rows = []
    for name, (description, _) in found.items():
        errors = np.abs(tokens[name] - tokens[STANDARD])
        row = {"system": name, "label": contenders[name].label, "settings": description, "sentences": len(alike)}
        row |= {"output_tokens": len(errors), "mean_log_probability": float(tokens[name].mean())}
        rows.append(row if name == STANDARD else row | {"error": errors.mean(), "worst_error": errors.max()})
    return rows


def _score(launch: Launch, sources: list[str], targets: list[str]) -> tuple[str, list[list[float]]]:
    logger.info("scoring with %s", launch.name)
    try:
        system = load_system(launch.load, launch.setup)
        assert system.score is not None
        return system.description, system.score(sources, targets)
    except (OSError, ValueError, IndexError, RuntimeError) as error:
        raise InputError(f"{launch.name} could not score the text: {error}") from None
