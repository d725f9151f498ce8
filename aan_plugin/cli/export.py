"""Turn a checkpoint (an AAN model or a stock Transformer) into a model folder: all that aan translate needs."""

import argparse
from functools import partial

from aan_plugin.cli import options
from aan_plugin.text.conventions import CASES, TOKENIZERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="a fairseq checkpoint")
    add(
        "--data",
        metavar="DIR",
        help="its run's data folder, for the dictionaries; for --task aan_folder, its model folder",
    )
    add("-o", "--output", required=True, metavar="MODEL", help="the model folder to write")
    options.add_overwrite(parser)
    subwords = parser.add_mutually_exclusive_group()
    subwords.add_argument("--spm", metavar="FILE", help="the sentencepiece model (default: the data folder's)")
    subwords.add_argument("--bpe-codes", metavar="FILE", help="subword-nmt's or fastBPE's codes")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--target-spm", metavar="FILE", help="the target's sentencepiece model, if it has its own")
    target.add_argument("--target-bpe-codes", metavar="FILE", help="the target's BPE codes, if it has its own")
    for flag, choices, what in (("--case", CASES, "letter case"), ("--tokenizer", TOKENIZERS, "tokens")):
        add(
            flag,
            type=partial(_each_side, ("auto", *choices)),
            default=("auto", "auto"),
            metavar="SRC[,TGT]",
            help=f"the training text's {what}: {', '.join(choices)}, or auto (the default) to find out from the data",
        )
    options.add_weights(parser)
    text = "move the weights only this share of the way from those of the model folder in --data (default: 1)"
    add("--interpolate", type=options.share, default=1.0, metavar="SHARE", help=text)
    options.add_calibrate(parser)
    options.add_encoding(parser)
    add("--shortlist", action="store_true", help="learn a lexical shortlist from the folder's training data")
    add(
        "--split",
        choices=("sentences", "none"),
        help="the folder's default for aan translate --split; none suits a model trained on paragraphs "
        "(default: sentences; none if the model does not translate; or as the model folder in --data)",
    )
    add(
        "-s",
        "--source-lang",
        metavar="SRC",
        help="for a checkpoint that does not record its languages; for a multilingual one, the folder's default",
    )
    add("-t", "--target-lang", metavar="TGT", help="likewise")
    options.add_trust(parser)
    options.add_behaviour(parser)

    multilingual = parser.add_argument_group("for a multilingual checkpoint whose files are not in --data")
    multilingual.add_argument("--fixed-dictionary", metavar="FILE", help="the dictionary; then --data is not needed")
    order = multilingual.add_mutually_exclusive_group()
    order.add_argument("--langs", metavar="LANG,...", help="all the languages, in the order that training had")
    order.add_argument("--lang-dict", metavar="FILE", help="the same, one on each line")
    multilingual.add_argument(
        "--lang-pairs", metavar="PAIRS", help="the only directions to offer: en-de,en-fr, or a file of them"
    )


def _each_side(choices: tuple[str, ...], text: str) -> tuple[str, str]:
    values = text.split(",")
    if len(values) > 2 or not set(values) <= set(choices):
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(choices)}, or two with a comma, not {text!r}")
    return values[0], values[-1]


def run(args: argparse.Namespace) -> None:
    from aan_plugin.conversion.exporting.behaviour import Behaviour
    from aan_plugin.conversion.exporting.export import export

    export(
        args.checkpoint,
        args.data,
        args.output,
        spm=args.spm,
        bpe_codes=args.bpe_codes,
        langs=(args.source_lang, args.target_lang),
        fixed_dictionary=args.fixed_dictionary,
        lang_list=args.langs,
        lang_dict=args.lang_dict,
        lang_pairs=args.lang_pairs,
        target_spm=args.target_spm,
        target_bpe_codes=args.target_bpe_codes,
        cases=args.case,
        tokenizers=args.tokenizer,
        storage=args.weights,
        interpolate=args.interpolate,
        shortlist=args.shortlist,
        calibrate=args.calibrate,
        split=args.split,
        behaviour=Behaviour(args.translates, args.min_len, args.max_len_a, args.max_len_b),
        trust_pickle=args.trust_pickle,
        encoding=args.encoding,
        overwrite=args.overwrite,
    )
