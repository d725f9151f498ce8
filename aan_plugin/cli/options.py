"""Flags and value checks that several subcommands share."""

import argparse
import math
import re


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number, at least 1, not {text!r}")
    return int(text)


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, at least 0, not {text!r}")
    return int(text)


def factor(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number, at least 0, not {text!r}")
    return value


def share(text: str) -> float:
    if not 0 < factor(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most 1, not {text}")
    return float(text)


def language(text: str) -> str:
    """fairseq reads languages out of file names, by their dots and hyphens."""
    if not re.fullmatch(r"\w+", text):
        raise argparse.ArgumentTypeError(f"must be letters, digits or _, such as de or pt_BR, not {text!r}")
    return text


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="of text that is not UTF-8 or UTF-16, such as latin-1")


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the output even if it is another model")


def add_trust(parser: argparse.ArgumentParser) -> None:
    text = "let a checkpoint that holds Python objects run code as it loads; only for files that you trust"
    parser.add_argument("--trust-pickle", action="store_true", help=text)


def add_precision(parser: argparse.ArgumentParser) -> None:
    choices = ("auto", "fp32", "fp16", "bf16", "int8")
    parser.add_argument("--precision", choices=choices, default="auto", help="default: int8 on a CPU, fp16 on a GPU")


def add_calibrate(parser: argparse._ActionsContainer) -> None:
    text = "source-language text, from which to learn the selector of the output layer that --fast uses"
    parser.add_argument("--calibrate", metavar="TEXT", help=text)


def add_behaviour(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the folder's defaults for aan translate").add_argument
    add(
        "--translates",
        action=argparse.BooleanOptionalAction,
        help="--no-translates suits a summariser or a parser: lines stay whole, and nothing is carried over, checked "
        "or repaired (default: told from the model)",
    )
    add("--min-len", type=positive, metavar="N", help="write at least N pieces")
    add("--max-len-a", type=factor, metavar="A", help="write at most A x source pieces + B pieces")
    add("--max-len-b", type=count, metavar="B", help="see --max-len-a")


def add_weights(parser: argparse.ArgumentParser) -> None:
    choices = ("fp32", "fp16", "int8")
    parser.add_argument("--weights", choices=choices, default="fp32", help="how to store them (default: fp32)")
