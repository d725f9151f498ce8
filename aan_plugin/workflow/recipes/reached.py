"""reached SAVE_DIR prints the update that `resume` would, and changes nothing. It is for every node but the first."""

from collections.abc import Sequence
from pathlib import Path

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.resume import examine


def update_of(path: Path) -> int:
    """0 for a damaged checkpoint, which the first node may be setting aside or replacing at this moment."""
    try:
        whole, _ = examine([path])
    except InputError:
        if not path.exists():
            return 0
        whole, _ = examine([path])  # it may be a whole one by now; any other fault comes again
    return whole.get(path, 0)


def main(argv: Sequence[str]) -> None:
    (folder,) = argv
    print(max(map(update_of, list(Path(folder).iterdir())), default=0))
