"""Score translations against raw references: sacreBLEU, chrF, tokenised BLEU and the paper's compound-split BLEU."""

import argparse
import json

from aan_plugin.cli import options
from aan_plugin.text.scoring import LABELS, score_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("hypotheses", metavar="HYPOTHESES", help="one translation a line, or a log of fairseq-generate; - for stdin")
    add("references", nargs="+", metavar="REFERENCE", help="untokenised: plain text, or WMT's .sgm or .xml")
    add("--lang", help="the target language, which chooses the tokeniser; the two Moses scores need it")
    add("--tokenize", metavar="NAME", help="one of sacreBLEU's tokenisers, such as 13a, intl, zh, ja-mecab or char")
    add("--tokenized", action="store_true", help="the hypotheses are Moses tokens, with compounds split or not")
    add("--json", action="store_true", help="print one JSON object")
    options.add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    from tabulate import tabulate

    scores = score_files(args.hypotheses, args.references, args.lang, args.tokenized, args.encoding, args.tokenize)
    if args.json:
        print(json.dumps(scores))
        return
    rows = [
        (scores[name], f"{label}: needs --lang" if scores[name] is None else label) for name, label in LABELS.items()
    ]
    print(tabulate(rows, tablefmt="plain", floatfmt=".2f", missingval="-"))
    print(f"signature: {scores['signature']}")
