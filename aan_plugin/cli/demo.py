"""Prepare, train, translate and score a small synthetic English-German corpus, offline, showing each command."""

import argparse
from pathlib import Path

from aan_plugin.demo.steps import run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", default="aan-demo", metavar="DIR", help="where to work (default: aan-demo)"
    )


def run(args: argparse.Namespace) -> None:
    run_demo(Path(args.folder))
