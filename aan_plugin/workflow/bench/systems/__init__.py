"""One adapter for each system. To add a peer, write a module here and give it a row in the catalogue.

An adapter has ``load(subject, setup, **keywords) -> LoadedSystem``, which runs in the system's own process.
It may also have ``prepare(subject, setup, most_workers) -> list[Setup]``, which runs once before that: it converts
the model, and returns the variants among which the fastest is sought.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from aan_plugin.errors import InputError
from aan_plugin.workflow.bench.catalogue import Contender
from aan_plugin.workflow.bench.contract import Launch, Setup
from aan_plugin.workflow.bench.subject import Subject

logger = logging.getLogger(__name__)

_CURE = 'Repeat the install command with ".[bench]" in place of "."'


def choose(offered: Mapping[str, Contender], asked: Sequence[str] | None) -> dict[str, Contender]:
    """In the catalogue's order. A missing package is an error if its row was asked for, and otherwise a warning."""
    chosen = {}
    for name, contender in offered.items():
        if not (name in asked if asked else contender.by_default):
            continue
        if missing := [package for package in contender.needs if find_spec(package) is None]:
            problem = f"the row {name} needs {' and '.join(missing)}, which this install lacks. {_CURE}"
            if asked:
                raise InputError(problem)
            logger.warning("leaving out a row: %s", problem)
        else:
            chosen[name] = contender
    return chosen


def launches(name: str, contender: Contender, subject: Subject, setup: Setup, most_workers: int = 1) -> list[Launch]:
    """A row's variants, the plainest first. It has none if its system cannot convert the model."""
    adapter = import_module(f"{__name__}.{contender.system}")
    precision = contender.precision or setup.precision
    variants = [replace(setup, precision=precision, scratch=setup.scratch / name, preload=subject.late_imports)]
    if hasattr(adapter, "prepare"):
        logger.info("converting the model for %s", name)
        try:
            variants = adapter.prepare(subject, variants[0], most_workers)
        except Exception as error:
            logger.warning("leaving out %s, whose converter failed: %s: %s", name, type(error).__name__, error)
            return []
    return [Launch(name, partial(adapter.load, subject, **contender.keywords), variant) for variant in variants]
