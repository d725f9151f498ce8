"""Translate raw text with a model folder. Line N of the output is the translation of line N of the input.

The input is plain text or a WMT test set (.sgm or .xml), in UTF-8 or UTF-16, and may be compressed.
HTML, Markdown, PO, JSON, SRT and WebVTT files, and wrapped text, are translated whole and keep their structure.
The output is UTF-8.
"""

import argparse
import logging
from dataclasses import replace

from aan_plugin.cli import options, translation_flags
from aan_plugin.errors import InputError
from aan_plugin.formats.documents.files import FORMATS, LINES, MAX_FILE_CHARS, format_of
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.column import ColumnReader
from aan_plugin.inference.files import read_document, translate_document
from aan_plugin.inference.hub import folder_of
from aan_plugin.inference.model import Model
from aan_plugin.inference.output import open_output
from aan_plugin.inference.pipelines import Pipelines
from aan_plugin.inference.results import LanguageWarning
from aan_plugin.inference.selection import SelectorNotice
from aan_plugin.inference.settings import Settings
from aan_plugin.inference.streaming import StreamJob, translate_stream
from aan_plugin.text.lines import LineReader
from aan_plugin.text.segments import PACKED, open_segments
from aan_plugin.workers import threads_per_worker, usable_workers

logger = logging.getLogger(__name__)

_LANGUAGE_SAMPLE = 100  # segments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder, or a name on the Hugging Face Hub")
    add = parser.add_argument_group("input and output").add_argument
    add("-i", "--input", default="-", metavar="FILE", help="default: standard input")
    text = "text is prose with wrapped paragraphs (default: by the input's suffix, and otherwise lines)"
    add("--format", choices=(LINES, *FORMATS), help=text)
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
    add("--token-scores", action="store_true", help="add each piece's log-probability; implies --jsonl")
    add("--alignment", action="store_true", help="add a word alignment, which takes much longer; implies --jsonl")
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
    file_format = _file_format(args)
    model = ModelFolder.open(folder_of(args.model))
    settings = translation_flags.settings(args, model, args.nbest)
    source, target = model.directions.choose(args.source, args.target)
    is_jsonl = args.jsonl or args.token_scores or args.alignment
    style = "jsonl" if is_jsonl else "scores" if args.scores or args.nbest > 1 else "text"
    settings = replace(settings, source=source, target=target, scored=style != "text")
    settings = replace(settings, token_scores=args.token_scores, alignment=args.alignment)
    if len(model.directions) > 1:  # the folder's default may not be what the user takes it for
        logger.info("translating %s to %s", source or "any language", target)
    SelectorNotice().check(model, settings)
    if file_format:
        _translate_file(args, file_format, model, settings)
        return
    devices = [device.strip() for device in args.device.split(",")] * usable_workers(args.workers)
    threads = args.threads or (threads_per_worker(len(devices)) if len(devices) > 1 else None)
    job = StreamJob(str(model.path), devices, args.precision, threads, args.batch_size, settings, style, model.checksum)
    record = {"model": model.checksum, **settings.record(), "output form": style}
    record |= {"--precision": args.precision, "--column": args.column}
    record |= {"--token-scores": args.token_scores or None, "--alignment": args.alignment or None}
    with _open_input(args) as reader, open_output(args.output, reader, model, record, args.resume) as output:
        translate_stream(job, reader, output)


def _file_format(args: argparse.Namespace) -> str | None:
    """None for lines."""
    for_lines = {
        "--column": args.column,
        "--resume": args.resume,
        "--scores": args.scores,
        "--nbest": args.nbest > 1,
        "--jsonl": args.jsonl,
        "--token-scores": args.token_scores,
        "--alignment": args.alignment,
        "--no-carry": args.carry is False,
        "--workers": args.workers > 1,
        "several devices": "," in args.device,
    }
    given = [flag for flag, is_given in for_lines.items() if is_given]
    chosen = None if args.format == LINES else args.format or format_of(args.input)
    if chosen and given:
        cure = "leave that out, or pass --format lines to translate each line by itself"
        raise InputError(f"a file in the format {chosen} is translated whole, and takes no {', '.join(given)}; {cure}")
    return chosen


def _translate_file(args: argparse.Namespace, file_format: str, folder: ModelFolder, settings: Settings) -> None:
    """The file is parsed before the model is loaded, so that a broken one is refused at once."""
    langs = settings.source or "", settings.target or ""
    with LineReader(args.input, args.encoding) as reader:
        document = read_document(reader.whole_text(MAX_FILE_CHARS), file_format, langs, reader.name)
        with open_output(args.output, reader, folder, {}, resume=False) as output:
            wanted = settings.shortlist is not None, settings.fast
            model = Model(folder.path, args.device, args.precision, args.threads, folder.checksum, *wanted)
            output.write([], translate_document(Pipelines(model), document, reader.name, settings, args.batch_size))
    language_warning = LanguageWarning(langs[0], is_file=True)
    language_warning.check([segment.text for segment in document.segments[:_LANGUAGE_SAMPLE]])
    language_warning.finish()


def _open_input(args: argparse.Namespace) -> LineReader:
    if args.column:
        return ColumnReader(args.input, args.encoding, args.column)
    if args.input.lower().endswith(tuple(".tsv" + ending for ending in PACKED)):
        logger.warning("every cell of %s is translated; --column N picks one column", args.input)
    return open_segments(args.input, args.encoding, with_layout=True)
