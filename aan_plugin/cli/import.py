"""Turn a Hugging Face model into a model folder: Marian (OPUS-MT), M2M-100, NLLB, BART, mBART, FSMT or T5."""

import argparse

from aan_plugin.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a folder, or a name on the Hugging Face Hub such as google-t5/t5-small")
    add("-o", "--output", required=True, metavar="MODEL", help="the model folder to write")
    options.add_overwrite(parser)
    add("--revision", metavar="REV", help="a branch, tag or commit on the Hub (default: main)")
    add("-s", "--source-lang", metavar="LANG", help="the folder's default source language")
    add("-t", "--target-lang", metavar="LANG", help="the folder's default target language")
    add("--prompt", metavar="TEXT", help="what a T5 model reads before each sentence, in place of its own tasks")
    options.add_weights(parser)
    options.add_calibrate(parser)
    options.add_encoding(parser)
    options.add_behaviour(parser)


def run(args: argparse.Namespace) -> None:
    from aan_plugin.conversion.exporting.behaviour import Behaviour
    from aan_plugin.conversion.importing.importer import import_model

    langs = args.source_lang, args.target_lang
    behaviour = Behaviour(args.translates, args.min_len, args.max_len_a, args.max_len_b)
    import_model(
        args.source,
        args.output,
        langs,
        args.weights,
        args.prompt,
        args.calibrate,
        behaviour,
        revision=args.revision,
        encoding=args.encoding,
        overwrite=args.overwrite,
    )
