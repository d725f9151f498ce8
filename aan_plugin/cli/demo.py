"""Prepare, train, translate and score a small synthetic English-German corpus, offline, showing each command."""

import argparse
import importlib.util
from pathlib import Path

from aan_plugin.workflow.demo.steps import run_demo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", default="aan-demo", metavar="DIR", help="where to work (default: aan-demo)"
    )


def run(args: argparse.Namespace) -> None:
    for package in ("torch", "fairseq"):  # only its later steps import them, in processes of their own
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(name=package)
    run_demo(Path(args.folder))
