"""resume.py SAVE_DIR makes checkpoint_last.pt the newest whole checkpoint, and prints its update (0 for none)."""

import shutil
import sys
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.files import atomic_file


def restore(folder: Path) -> int:
    if not any(folder.glob("checkpoint*.pt")):
        return 0
    from aan_plugin.storage.averaging import RUN_FILE
    from aan_plugin.storage.checkpoints import load_checkpoint, num_updates, verify_checkpoint

    last, whole = folder / "checkpoint_last.pt", {}
    for path in sorted(folder.glob("checkpoint*.pt")):
        if not RUN_FILE.fullmatch(path.name) and path.name != "checkpoint_best.pt":
            continue
        try:
            verify_checkpoint(path)
            whole[path] = num_updates(load_checkpoint(path))
        except InputError as error:
            print(f"{error}; setting it aside as {path.name}.broken", file=sys.stderr)
            path.replace(f"{path}.broken")
    if not whole:
        print("there is no whole checkpoint; training starts again", file=sys.stderr)
        return 0
    newest = max(whole, key=lambda path: (whole[path], path == last))
    if newest != last:
        with open(newest, "rb") as source, atomic_file(last) as copy:
            shutil.copyfileobj(source, copy)
    print(f"resuming from {newest}, at update {whole[newest]}", file=sys.stderr)
    return whole[newest]


if __name__ == "__main__":
    print(restore(Path(sys.argv[1])))
