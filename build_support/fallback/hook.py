"""aan-plugin's patched fairseq lies in this folder. It is imported only where no other fairseq can be.

A .pth file calls `install` when Python starts, so this module imports nothing that is not loaded by then. An entry at
the end of sys.path would be simpler, but would shadow an editable install and any site folder that is read later.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


class FallbackFinder:
    """Supplies `fairseq` and `fairseq_cli` after every other finder has failed to."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in ("fairseq", "fairseq_cli") or cls._found_elsewhere("fairseq"):
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [os.path.dirname(__file__)])

    @classmethod
    def _found_elsewhere(cls, name: str) -> bool:
        for finder in sys.meta_path:
            if finder is not cls and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, None)
                # A mere folder of that name, such as a clone in the working directory, has no origin.
                if spec is not None and spec.origin is not None:
                    return True
        return False


def install() -> None:
    if FallbackFinder not in sys.meta_path:
        sys.meta_path.insert(0, FallbackFinder)
