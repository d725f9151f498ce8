"""The flags that decide a translation, for every command that translates."""

import argparse

from aan_plugin.cli import options
from aan_plugin.engine.search import RULES
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.settings import SHORTLIST_SIZE, SPLITS, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text").add_argument
    text = "a multilingual model's {} language, such as {}"
    add("-s", "--source", "--source-lang", metavar="LANG", help=text.format("source", "en"))
    add("-t", "--target", "--target-lang", metavar="LANG", help=text.format("target", "de"))
    add("--split", choices=SPLITS, help="none keeps each line whole (default: sentences, or the model folder's choice)")
    add(
        "--carry",
        action=argparse.BooleanOptionalAction,
        help="copy addresses, tags, placeholders and what the model does not know to the translation "
        "(default: on, unless the model folder says that it does not translate)",
    )
    add = parser.add_argument_group(
        "search", "The model folder's own settings come before these defaults."
    ).add_argument
    add("--fast", action="store_true", help="drop hopeless beams, and use what --calibrate learnt; not exact")
    add("--beam", type=options.positive, metavar="N", help="default: 4")
    add("--lenpen", type=float, metavar="X", help="higher favours longer output (default: 1)")
    add("--search", choices=RULES, default="fairseq", help="the length penalty and stopping rule (default: fairseq)")
    add("--max-len-a", type=float, metavar="A", help="at most A x source pieces + B pieces (default: 2)")
    add("--max-len-b", type=int, metavar="B", help="default: 10")
    add("--no-repeat-ngram-size", type=int, metavar="N", help="never repeat N pieces in a row")
    add("--shortlist", action="store_true", help="choose from the model's lexical shortlist only: faster, not exact")
    add("--shortlist-size", type=options.positive, metavar="N", help=f"implies --shortlist (default: {SHORTLIST_SIZE})")
    add = parser.add_argument_group("sampling").add_argument
    add("--sampling", action="store_true", help="draw each piece at random from the model's distribution, with no beam")
    add("--sampling-topk", type=options.positive, metavar="K", help="draw only from the K likeliest pieces")
    add("--sampling-topp", type=float, metavar="P", help="draw only from the fewest pieces that reach probability P")
    add("--temperature", type=float, default=1.0, metavar="T", help="lower favours the likeliest pieces (default: 1)")
    add("--seed", type=int, default=1, metavar="N", help="with a line's number, it decides the samples (default: 1)")


def settings(args: argparse.Namespace, folder: ModelFolder, nbest: int = 1) -> Settings:
    return Settings.from_options(
        folder.defaults,
        source=args.source,
        target=args.target,
        beam=args.beam,
        nbest=nbest,
        lenpen=args.lenpen,
        search=args.search,
        max_len_a=args.max_len_a,
        max_len_b=args.max_len_b,
        no_repeat_ngram_size=args.no_repeat_ngram_size,
        shortlist=args.shortlist,
        shortlist_size=args.shortlist_size,
        split=args.split or folder.split,
        carry=args.carry,
        fast=args.fast,
        sampling=args.sampling,
        sampling_topk=args.sampling_topk,
        sampling_topp=args.sampling_topp,
        temperature=args.temperature,
        seed=args.seed,
    )
