"""Turn a trained fairseq Transformer into a starting point for fairseq-train --finetune-from-model.

Every weight is kept but decoder self-attention. Prints the model's flags, to pass on to fairseq-train.
"""

import argparse
import shlex

from aan_plugin.cli import options
from aan_plugin.files import refuse_overwriting
from aan_plugin.mixers import AAN_MIXERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="the Transformer")
    add("-o", "--output", required=True, metavar="FILE", help="the checkpoint to write")
    add("--aan-mixer", choices=AAN_MIXERS, default="average", help="default: average, the paper's")
    add("--aan-ffn", action="store_true", default=None, help="give the mixer the paper's feed-forward network")
    add("--no-aan-gate", action="store_false", default=None, dest="aan_gate", help="leave the gates out")
    add("--decoder-layers", type=options.positive, metavar="N", help="keep only N decoder layers, evenly spaced")
    options.add_trust(parser)


def run(args: argparse.Namespace) -> None:
    from aan_plugin.storage.checkpoints import load_checkpoint, save_checkpoint, verify_checkpoint

    refuse_overwriting(args.output, [args.checkpoint])
    verify_checkpoint(args.checkpoint)
    state = load_checkpoint(args.checkpoint, args.trust_pickle)

    from aan_plugin.training.converting import convert

    mixer = {name: getattr(args, name) for name in ("aan_mixer", "aan_ffn", "aan_gate")}
    converted, flags = convert(state, args.checkpoint, mixer, args.decoder_layers)
    save_checkpoint(converted, args.output)
    print(shlex.join(flags))
