"""Score translations against a raw reference: sacreBLEU, chrF, tokenised BLEU and the paper's compound-split BLEU."""

import argparse
import json

from aan_plugin.cli import options
from aan_plugin.text.scoring import LABELS, score_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("hypotheses", metavar="HYPOTHESES", help="one translation a line, or a log of fairseq-generate; - for stdin")
    add("reference", metavar="REFERENCE", help="the untokenised reference: plain text or .sgm")
    add("--lang", required=True, help="the target language, for tokenising")
    add("--tokenized", action="store_true", help="the hypotheses are Moses tokens, with compounds split or not")
    add("--json", action="store_true", help="print one JSON object")
    options.add_encoding(parser)


def run(args: argparse.Namespace) -> None:
    scores = score_files(args.hypotheses, args.reference, args.lang, args.tokenized, args.encoding)
    if args.json:
        print(json.dumps(scores))
        return
    for name, label in LABELS.items():
        print(f"{scores[name]:6.2f}  {label}")
    print(f"signature: {scores['signature']}")
