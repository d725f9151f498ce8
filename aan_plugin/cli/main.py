"""Parses the command line, runs one subcommand, and turns the ways in which it can end into exit codes."""

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from aan_plugin.errors import InputError, OptionError, explaining_missing_packages, with_flags
from aan_plugin.workers import hold_libraries_to_quota, starting_up

# The summaries stand here so that `aan --help` imports no subcommand, and each subcommand only itself.
COMMANDS = {
    "demo": "prepare, train, translate and score a small synthetic corpus",
    "path": "print the folder to give to fairseq's --user-dir",
    "prepare": "turn parallel text into a fairseq data folder",
    "average": "average the weights of checkpoints",
    "convert": "turn a trained Transformer into a starting point for an AAN model",
    "distil": "keep a model's translations and likeliest pieces, for a student to learn from",
    "export": "turn a checkpoint into a model folder",
    "import": "turn a Hugging Face model into a model folder",
    "info": "describe a model: its origin, licence, languages and shape",
    "translate": "translate lines of text, or a whole file",
    "serve": "serve model folders over HTTP, with LibreTranslate's API",
    "score": "score translations against a reference",
    "bench": "measure speed and memory, side by side with other systems",
}

BAD_INPUT = 2
INTERRUPTED = 128 + signal.SIGINT
CLOSED_PIPE = 128 + 13  # as if by SIGPIPE, which Windows does not define


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `aan` with these arguments (by default the process's own) and returns its exit code."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = arguments[0] if arguments and arguments[0] in COMMANDS else None
    hold_libraries_to_quota()
    if command in ("translate", "serve"):
        # numpy's BLAS gets no work from these. Its idle threads would spin for a while first, one on each core.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # the shortest
    try:
        with explaining_missing_packages(), _logging_to_stderr():
            with starting_up():
                args = _build_parser(command).parse_args(arguments)
            importlib.import_module(f"aan_plugin.cli.{command}").run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_stdout()
        return CLOSED_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except (InputError, OSError) as error:
        print(f"aan {command}: error: {_describe(error)}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _discard_stdout()
        return BAD_INPUT
    return 0


class _Version(argparse.Action):
    """Like argparse's version action, but looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata

        try:
            print(f"aan {metadata.version('aan-plugin')}")
        except metadata.PackageNotFoundError:
            print("aan (not installed, running from a checkout)")
        parser.exit()


def _build_parser(command: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="aan",
        description="Average Attention Networks for fairseq, and a fast engine to translate with them.",
        epilog="`aan COMMAND --help` describes one command. Results go to stdout, all else to stderr.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="print the version")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        # An abbreviated flag would stop working when a later release added one with the same start.
        subparser = subparsers.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
        )
        if name == command:
            module = importlib.import_module(f"aan_plugin.cli.{name}")
            subparser.description = module.__doc__
            module.add_arguments(subparser)
    return parser


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        if record.name.startswith("aan_plugin"):
            # Only the template names parameters: the values may be a user's file names or text.
            record = logging.makeLogRecord({**vars(record), "msg": with_flags(str(record.msg))})
        return level + super().format(record)


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    """Shows our progress and everyone's warnings. A handler on the root stops fairseq from adding one for stdout."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    ours = logging.getLogger("aan_plugin")
    level = ours.level
    ours.setLevel(logging.INFO)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        ours.setLevel(level)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return with_flags(str(error)) if isinstance(error, OptionError) else str(error)


def _discard_stdout() -> None:
    """Python flushes stdout once more as it exits, and would report the same failure with a traceback."""
    if sys.__stdout__ is not None and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())
