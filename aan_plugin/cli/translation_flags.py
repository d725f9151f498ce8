"""The flags that decide a translation, for every command that translates."""

import argparse

from aan_plugin.cli import options
from aan_plugin.engine.search import RULES
from aan_plugin.translating.settings import SHORTLIST_SIZE, SPLITS, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text").add_argument
    add("--split", choices=SPLITS, help="none keeps each line whole (default: sentences, or the model folder's choice)")
    text = "copy addresses, tags, placeholders and what the model does not know to the translation (default: on)"
    add("--carry", action=argparse.BooleanOptionalAction, default=True, help=text)
    add = parser.add_argument_group("search").add_argument
    add("--beam", type=options.positive, default=4, metavar="N", help="default: 4")
    add("--lenpen", type=float, default=1.0, metavar="X", help="higher favours longer output (default: 1)")
    add("--search", choices=RULES, default="fairseq", help="the length penalty and stopping rule (default: fairseq)")
    add("--max-len-a", type=float, default=2, metavar="A", help="at most A x source pieces + B pieces (default: 2)")
    add("--max-len-b", type=int, default=10, metavar="B", help="default: 10")
    add("--no-repeat-ngram-size", type=int, default=0, metavar="N", help="never repeat N pieces in a row")
    add("--shortlist", action="store_true", help="choose from the model's lexical shortlist only: faster, not exact")
    add("--shortlist-size", type=options.positive, metavar="N", help=f"implies --shortlist (default: {SHORTLIST_SIZE})")


def settings(args: argparse.Namespace, nbest: int = 1, default_split: str | None = None) -> Settings:
    return Settings.from_options(
        beam=args.beam,
        nbest=nbest,
        lenpen=args.lenpen,
        search=args.search,
        max_len_a=args.max_len_a,
        max_len_b=args.max_len_b,
        no_repeat_ngram_size=args.no_repeat_ngram_size,
        shortlist=args.shortlist,
        shortlist_size=args.shortlist_size,
        split=args.split or default_split,
        carry=args.carry,
    )
