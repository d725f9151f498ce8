"""Translate raw text with a model folder. Line N of the output is the translation of line N of the input.

The input is plain text or a WMT test set (.sgm or .xml), in UTF-8 or UTF-16, and may be compressed.
The output is UTF-8.
"""

import argparse
import logging
from dataclasses import replace

from aan_plugin.cli import options, translation_flags
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.column import ColumnReader
from aan_plugin.inference.output import open_output
from aan_plugin.inference.selection import SelectorNotice
from aan_plugin.inference.streaming import StreamJob, translate_stream
from aan_plugin.text.lines import LineReader
from aan_plugin.text.segments import PACKED, open_segments
from aan_plugin.workers import threads_per_worker, usable_workers

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder made by aan export or aan import")
    add = parser.add_argument_group("input and output").add_argument
    add("-i", "--input", default="-", metavar="FILE", help="default: standard input")
    add("--column", type=options.positive, metavar="N", help="translate column N of tab-separated rows, from 1")
    add("-o", "--output", metavar="FILE", help="it appears only when whole (default: standard output)")
    add("--resume", action="store_true", help="go on with an -o job that was stopped")
    add("--scores", action="store_true", help="write line number, score and translation, separated by tabs")
    add(
        "--nbest",
        type=options.positive,
        default=1,
        metavar="N",
        help="write the N best, or N samples; implies --scores",
    )
    add("--jsonl", action="store_true", help="write one JSON object for each line")
    options.add_encoding(parser)
    translation_flags.add_arguments(parser)
    add = parser.add_argument_group("speed").add_argument
    add("--device", default="auto", help="cpu, cuda or cuda:N; several, such as cuda:0,cuda:1, share the input")
    text = "processes on each device, at most one for each core (default: 1)"
    add("--workers", type=options.positive, default=1, metavar="N", help=text)
    add("--threads", type=options.positive, metavar="N", help="CPU threads of each process (default: all cores in all)")
    add("--batch-size", type=options.positive, metavar="N", help="sentences in flight (default: by device and beam)")
    options.add_precision(parser)


def run(args: argparse.Namespace) -> None:
    model = ModelFolder.open(args.model)
    settings = translation_flags.settings(args, model, args.nbest)
    source, target = model.directions.choose(args.source, args.target)
    style = "jsonl" if args.jsonl else "scores" if args.scores or args.nbest > 1 else "text"
    settings = replace(settings, source=source, target=target, scored=style != "text")
    if len(model.directions) > 1:  # the folder's default may not be what the user takes it for
        logger.info("translating %s to %s", source or "any language", target)
    SelectorNotice().check(model, settings)
    devices = [device.strip() for device in args.device.split(",")] * usable_workers(args.workers)
    threads = args.threads or (threads_per_worker(len(devices)) if len(devices) > 1 else None)
    job = StreamJob(args.model, devices, args.precision, threads, args.batch_size, settings, style, model.checksum)
    record = {"model": model.checksum, **settings.record(), "output form": style}
    record |= {"--precision": args.precision, "--column": args.column}
    with _open_input(args) as reader, open_output(args.output, reader, model, record, args.resume) as output:
        translate_stream(job, reader, output)


def _open_input(args: argparse.Namespace) -> LineReader:
    if args.column:
        return ColumnReader(args.input, args.encoding, args.column)
    if args.input.lower().endswith(tuple(".tsv" + ending for ending in PACKED)):
        logger.warning("every cell of %s is translated; --column N picks one column", args.input)
    return open_segments(args.input, args.encoding, with_layout=True)
