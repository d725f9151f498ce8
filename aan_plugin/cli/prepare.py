"""Clean parallel text, learn subwords, and write a data folder for fairseq-train.

A PREFIX names PREFIX.SRC and PREFIX.TGT, each plain or ending in .gz, .xz or .sgm; or WMT's PREFIX-src.SRC.sgm and
PREFIX-ref.TGT.sgm; or WMT's .xml file; or a .tsv file, whose first two columns are the source and the target; or a
.tmx or .jsonl file.
The corpora of one split are joined in the order given. Only training pairs are ever dropped, and then whole.
"""

import argparse

from aan_plugin.cli import options
from aan_plugin.errors import InputError
from aan_plugin.workers import default_workers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-s", "--source-lang", required=True, type=options.language, metavar="SRC", help="the source language")
    add("-t", "--target-lang", required=True, type=options.language, metavar="TGT", help="the target language")
    add("--train", required=True, nargs="+", action="extend", metavar="PREFIX", help="one or more training corpora")
    add("--valid", required=True, nargs="+", action="extend", metavar="PREFIX", help="one or more validation sets")
    add("--test", nargs="+", action="extend", metavar="PREFIX", help="one or more test sets")
    add("--columns", type=_columns, metavar="S,T", help="the source and target columns of .tsv files (default: 1,2)")
    add("-o", "--output", required=True, metavar="DIR", help="the data folder to write")
    add(
        "--subwords",
        choices=("sentencepiece", "bpe"),
        help="bpe is Moses tokens and subword-nmt (default: sentencepiece)",
    )
    add(
        "--vocab-size",
        type=options.positive,
        metavar="N",
        help="pieces or merges (default: 32000, less for little text)",
    )
    add("--separate-vocabularies", action="store_true", help="a dictionary for each language, not a joint one")
    add("--like", metavar="DIR", help="reuse the subword model and dictionaries of this data folder")
    add("--train-tokenized", action="store_true", help="the training text is Moses-tokenised; implies --subwords bpe")
    add(
        "--no-stand-ins",
        action="store_true",
        help="do not teach the model to copy the placeholders of URLs and variables",
    )
    add(
        "--max-length",
        type=options.positive,
        default=250,
        metavar="N",
        help="drop pairs with more pieces (default: 250)",
    )
    add(
        "--max-ratio",
        type=float,
        default=3,
        metavar="R",
        help="drop pairs whose lengths differ more; inf turns this off (default: 3)",
    )
    add(
        "--workers",
        type=options.positive,
        default=default_workers(),
        metavar="N",
        help="processes, at most one for each core (default: all cores, or OMP_NUM_THREADS if that is less)",
    )
    options.add_encoding(parser)


def _columns(text: str) -> tuple[int, int]:
    source, comma, target = text.partition(",")
    if not comma or options.positive(source) == options.positive(target):
        raise argparse.ArgumentTypeError(f"must be two different column numbers, such as 2,3, not {text!r}")
    return int(source), int(target)


def run(args: argparse.Namespace) -> None:
    from aan_plugin.workflow.preparing.prepare import Preparation, prepare
    from aan_plugin.workflow.preparing.segmenting import LengthLimits

    if args.source_lang == args.target_lang:
        raise InputError("-s and -t must differ, since they name the files")
    if not args.max_ratio >= 1:
        raise InputError(f"--max-ratio must be at least 1, or inf for no limit, not {args.max_ratio}")
    if args.like and (args.subwords or args.vocab_size or args.separate_vocabularies):
        raise InputError("--like excludes --subwords, --vocab-size and --separate-vocabularies")
    if args.train_tokenized and args.subwords == "sentencepiece":
        raise InputError("--train-tokenized excludes --subwords sentencepiece, which takes raw text")
    job = Preparation(
        langs=(args.source_lang, args.target_lang),
        train=args.train,
        held_out={split: prefixes for split in ("valid", "test") if (prefixes := getattr(args, split))},
        limits=LengthLimits(args.max_length, args.max_ratio),
        subwords=args.subwords or ("bpe" if args.train_tokenized else "sentencepiece"),
        vocab_size=args.vocab_size,
        separate_vocabularies=args.separate_vocabularies,
        train_tokenized=args.train_tokenized,
        like=args.like,
        encoding=args.encoding,
        columns=args.columns,
        placeholders=not args.no_stand_ins,
        workers=args.workers,
    )
    record = prepare(job, args.output)
    pairs = ", ".join(f"{count} {split}" for split, count in record["pairs"].items())
    print(f"{args.output}: {pairs} pairs; dictionaries of {record['vocabulary'][0]} and {record['vocabulary'][1]}")
