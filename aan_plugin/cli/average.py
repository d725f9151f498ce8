"""Average the weights of checkpoints. For a run's last five: aan average SAVE_DIR --last 5 -o average.pt"""

import argparse
import logging

from aan_plugin.cli import options
from aan_plugin.files import refuse_overwriting

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="files, or a run's --save-dir")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the checkpoint to write")
    parser.add_argument(
        "--last", type=options.positive, metavar="N", help="only the N newest, the final update included"
    )
    options.add_trust(parser)


def run(args: argparse.Namespace) -> None:
    from aan_plugin.formats import averaging
    from aan_plugin.formats.checkpoints import save_checkpoint

    files = averaging.choose(args.checkpoints, args.last, args.trust_pickle)
    refuse_overwriting(args.output, files)
    if args.last and len(files) < args.last:
        logger.warning("there are only %d checkpoints, not %d", len(files), args.last)
    logger.info("averaging %s", ", ".join(files))
    save_checkpoint(averaging.average(files, args.trust_pickle), args.output)
