"""Print the folder to give to fairseq's --user-dir."""

import argparse
from pathlib import Path

import aan_plugin


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Example: fairseq-train DATA --user-dir "$(aan path)" --arch transformer_aan ...'


def run(args: argparse.Namespace) -> None:
    # Not resolved: fairseq compares --user-dir, as text, with the path from which the package was imported.
    print(Path(aan_plugin.__file__).absolute().parent)
