"""Finds the newest whole checkpoint of a run.

One that is cut short or damaged is set aside. One that cannot be read for any other reason stops the recipe.
"""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file
from aan_plugin.workflow.recipes.keep import free_name

# How a user tells the bundled fairseq, which is about to load the same file, that it may run pickled code.
TRUST_VARIABLE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


def read_as_fairseq_would(path: Path) -> dict[str, Any]:
    from aan_plugin.formats import checkpoints

    trusted = os.environ.get(TRUST_VARIABLE, "").lower() in ("1", "y", "yes", "true")
    try:
        return checkpoints.load_checkpoint(path, trusted)
    except checkpoints.PickledCodeError as error:
        raise checkpoints.PickledCodeError(str(path), error.held, f"set {TRUST_VARIABLE}=1") from None


def examine(paths: list[Path]) -> tuple[dict[Path, int], dict[Path, InputError]]:
    """The update of each whole checkpoint, and the fault of each damaged one. Changes nothing."""
    from aan_plugin.formats import checkpoints
    from aan_plugin.formats.averaging import RUN_FILE

    whole: dict[Path, int] = {}
    damaged: dict[Path, InputError] = {}
    for path in paths:
        if not RUN_FILE.fullmatch(path.name) and path.name != "checkpoint_best.pt":
            continue
        try:
            checkpoints.verify_checkpoint(path)
            whole[path] = checkpoints.num_updates(read_as_fairseq_would(path))
        except checkpoints.DamagedCheckpointError as error:
            damaged[path] = error
    return whole, damaged


def restore(folder: Path) -> int:
    """Makes that checkpoint the folder's checkpoint_last.pt, and returns its update (0 for none)."""
    # Not glob, to which a folder that it may not read is empty.
    paths = sorted(path for path in folder.iterdir() if path.match("checkpoint*.pt")) if folder.exists() else []
    if not paths:
        return 0
    whole, damaged = examine(paths)
    for path, fault in damaged.items():
        broken = free_name(path, "broken")
        print(f"{fault}; setting it aside as {broken.name}", file=sys.stderr)
        path.rename(broken)
    if not whole:
        print("there is no whole checkpoint; training starts again", file=sys.stderr)
        return 0
    last = folder / "checkpoint_last.pt"
    newest = max(whole, key=lambda path: (whole[path], path == last))
    if newest != last:
        with open(newest, "rb") as source, atomic_file(last) as copy:
            shutil.copyfileobj(source, copy)
    print(f"resuming from {newest}, at update {whole[newest]}", file=sys.stderr)
    return whole[newest]


def newest_update(folder: Path) -> int:
    """What `restore` would return. It changes nothing, and is for every node but the first."""
    return max(map(_update_of, list(folder.iterdir())), default=0)


def _update_of(path: Path) -> int:
    """0 for a damaged checkpoint, which the first node may be setting aside or replacing at this moment."""
    try:
        whole, _ = examine([path])
    except InputError:
        if not path.exists():
            return 0
        whole, _ = examine([path])  # it may be a whole one by now; any other fault comes again
    return whole.get(path, 0)
