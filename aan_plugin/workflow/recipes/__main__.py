"""`python -m aan_plugin.workflow.recipes STEP ...` calls `main(argv)` in the module of that name."""

import importlib
import logging
import signal
import sys
from collections.abc import Sequence

from aan_plugin.errors import InputError, OptionError, explaining_missing_packages, with_flags
from aan_plugin.workflow.recipes.commands import CommandError

STEPS = (
    "start",
    "stage",
    "unpack",
    "detokenize",
    "sample",
    "pairs",
    "linearise",
    "measure",
    "brackets",
    "report",
    "student-report",
    "tuning-report",
    "parsing-report",
)


def main(argv: Sequence[str]) -> int:
    if not argv or argv[0] not in STEPS:
        print(f"usage: python -m aan_plugin.workflow.recipes {{{','.join(STEPS)}}} ...", file=sys.stderr)
        return 2
    step, *arguments = argv
    try:
        with explaining_missing_packages():
            return importlib.import_module(f"aan_plugin.workflow.recipes.{step.replace('-', '_')}").main(arguments) or 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except CommandError as error:
        if str(error):
            print(f"error: {error}", file=sys.stderr)
        return error.status
    except (InputError, OSError) as error:
        print(f"error: {with_flags(str(error)) if isinstance(error, OptionError) else error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    sys.exit(main(sys.argv[1:]))
