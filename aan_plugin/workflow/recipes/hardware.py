"""Turns the hardware into fairseq's flags, keeping the tokens per update whatever the number of processes."""

import sys

from aan_plugin.errors import InputError, explaining_missing_packages
from aan_plugin.workflow.recipes import devices
from aan_plugin.workflow.recipes.options import RecipeOptions

_NEED_NO_GPU = {"download", "prepare", "average", "score", "export", "report"}


def plan(options: RecipeOptions, one_gpu_by_default: bool, fits_fp16: bool) -> list[str]:
    """Settles the GPUs and the training precision in `options`, and returns fairseq-generate's flags for them."""
    usable, fastest = _find_devices(options)
    if options.gpus is None:
        options.gpus = min(usable, 1) if one_gpu_by_default else usable
    tokens, batches, processes = options.tokens, options.batches, world_size(options)
    if tokens % batches:
        raise InputError(f"--batches {batches} does not divide the {tokens} tokens of an update")
    if batches % processes:
        raise InputError(
            f"{processes} processes cannot share the {batches} batches ({tokens} tokens) of an update; "
            f"use a number of GPUs that divides {batches}, or another --batches"
        )
    if options.nodes > 1 and ":" not in options.master:
        raise InputError("--nodes needs --master HOST:PORT, the address of node 0")
    if options.precision == "fp16" and not fits_fp16:
        raise InputError(f"{options.teacher} overflows fp16; give --precision bf16 or fp32")
    if options.precision == "fp16" and not options.gpus and _runs_a_model(options):
        raise InputError("--precision fp16 needs a GPU")
    takes_int8 = options.trains_a_folder and not options.gpus
    if options.precision == "int8" and not takes_int8:
        raise InputError("--precision int8 is for training a model folder on the CPU")

    asked, fastest = options.precision, "int8" if takes_int8 else fastest
    if asked == "auto":
        options.precision = "fp32" if fastest == "fp16" and not fits_fp16 else fastest
    if not options.gpus:
        return ["--cpu"]  # in fp32: the engine's CPU kernels have no half precision
    # fp16 decodes as fast as bf16, and is more exact.
    return ["--fp16"] if asked in ("auto", "fp16") else ["--aan-precision", asked]


def world_size(options: RecipeOptions) -> int:
    return (options.gpus or options.cpu_processes) * options.nodes


def training_flags(options: RecipeOptions) -> list[str]:
    flags = ["--distributed-world-size", str(world_size(options)), "--aan-fast"]
    flags += {"bf16": ["--aan-bf16"], "fp16": ["--fp16"], "fp32": [], "int8": ["--aan-int8"]}[options.precision]
    if options.compile:
        flags.append("--aan-compile")
    if not options.gpus:
        flags += ["--cpu", "--num-workers", "0", "--distributed-backend", "gloo", "--ddp-backend", "legacy_ddp"]
    return flags


def launcher(options: RecipeOptions) -> list[str]:
    """What comes before fairseq-train. On one node's GPUs, fairseq starts the processes itself."""
    if options.nodes > 1:
        host, _, port = options.master.rpartition(":")
        meeting = ["--nnodes", str(options.nodes), "--node-rank", str(options.node_rank)]
        meeting += ["--master-addr", host, "--master-port", port]
    elif not options.gpus and options.cpu_processes > 1:
        meeting = ["--standalone", "--local-addr", "127.0.0.1"]
    else:
        return []
    processes = str(options.gpus or options.cpu_processes)
    return [sys.executable, "-m", "torch.distributed.run", *meeting, "--nproc-per-node", processes, "--no-python"]


def _runs_a_model(options: RecipeOptions) -> bool:
    return not _NEED_NO_GPU.issuperset(options.stages)


def _find_devices(options: RecipeOptions) -> tuple[int, str]:
    """The usable GPUs and their fastest precision. A dry run, like a download, may be meant for another machine."""
    on_trust = (options.gpus, "bf16") if options.gpus else (0, "fp32")
    if not _runs_a_model(options) or (options.dry_run and options.gpus):
        return on_trust
    if options.gpus == 0:
        return 0, devices.cpu_precision()
    try:
        with explaining_missing_packages():
            return devices.usable_gpus(options.gpus)
    except InputError as error:
        if not options.dry_run:
            raise
        print(f"warning: {error}", file=sys.stderr)
        return on_trust
