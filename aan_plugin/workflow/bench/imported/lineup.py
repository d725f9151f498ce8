"""Which rows can run here, and how each is loaded."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.workflow.bench.catalogue import CONTENDERS
from aan_plugin.workflow.bench.contract import Setup
from aan_plugin.workflow.bench.imported import with_engine
from aan_plugin.workflow.bench.imported.subject import Subject
from aan_plugin.workflow.bench.turns import Launch

logger = logging.getLogger(__name__)

_NEEDS = {"engine": (), "transformers": ("transformers",), "ctranslate2": ("ctranslate2", "transformers")}
_CURE = 'Repeat the install command with ".[bench]" in place of "."'


def choose(asked: Sequence[str] | None) -> list[str]:
    """In the catalogue's order. A missing package is an error if its row was asked for, and otherwise a warning."""
    chosen = []
    for name, contender in CONTENDERS.items():
        if not (name in asked if asked else contender.by_default):
            continue
        if missing := [package for package in _NEEDS[contender.system] if find_spec(package) is None]:
            problem = f"the row {name} needs {' and '.join(missing)}, which this install lacks. {_CURE}"
            if asked:
                raise InputError(problem)
            logger.warning("leaving out a row: %s", problem)
        else:
            chosen.append(name)
    return chosen


def launches(subject: Subject, names: Sequence[str], setup: Setup, scratch: Path) -> list[Launch]:
    """CTranslate2's conversion is made in ``scratch``. If its converter fails, its row is left out."""
    if found := list(_launches(subject, names, setup, scratch)):
        return found
    raise InputError("none of the systems could be loaded")


def _launches(subject: Subject, names: Sequence[str], setup: Setup, scratch: Path) -> Iterator[Launch]:
    for name in names:
        contender = CONTENDERS[name]
        own = replace(setup, precision=contender.precision or setup.precision)
        if contender.system == "engine":
            yield Launch(name, partial(with_engine.load, subject, contender.keywords), own)
            continue
        if own.device != "cpu" and own.precision == "auto":
            own = replace(own, precision="fp16" if subject.folder.spec.fits_fp16 else "bf16")
        if contender.system == "transformers":
            from aan_plugin.workflow.bench.imported import with_transformers

            yield Launch(name, partial(with_transformers.load, subject), own)
            continue
        from aan_plugin.workflow.bench.imported import with_ctranslate2

        logger.info("converting %s for CTranslate2", subject.original)
        try:
            with_ctranslate2.convert(subject, own, scratch / name)
        except Exception as error:
            logger.warning("leaving out %s, whose converter failed: %s: %s", name, type(error).__name__, error)
        else:
            yield Launch(name, partial(with_ctranslate2.load, subject, scratch / name), own)
