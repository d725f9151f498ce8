"""Registers the plugin with fairseq, whichever of the two is imported first.

fairseq skips a ``--user-dir`` that has been imported already, so we cannot count on it to load our folders. Nor can we
import fairseq ourselves: translating from a model folder does without it.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

_PACKAGES = ("aan_plugin.models", "aan_plugin.plugin.training", "aan_plugin.plugin.tasks")


def register_with_fairseq() -> None:
    """Register now if fairseq is loaded, and otherwise right after it has been."""
    if sys.modules.get("fairseq") is None:
        sys.meta_path.insert(0, _Watcher())
    else:
        _register()


def _register() -> None:
    for package in _PACKAGES:
        importlib.import_module(package)
    importlib.import_module("aan_plugin.plugin.compat.batching").keep_every_sentence()
    importlib.import_module("aan_plugin.plugin.compat.checkpoint_types").allow_plain_data()
    importlib.import_module("aan_plugin.plugin.compat.prefetching").stop_prefetching_at_exit()
    importlib.import_module("aan_plugin.plugin.compat.resuming").resume_on_any_hardware()


class _Watcher:
    """An import hook that waits for fairseq, registers the plugin, and removes itself.

    It also follows our own modules: one that is importing fairseq is only half made, so registration waits for its end.
    """

    def __init__(self) -> None:
        self.open_imports = 0
        self.seeking: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self.seeking or not (name == "fairseq" or name.startswith("aan_plugin.")):
            return None
        self.seeking.add(name)  # other finders may ask all the rest in turn, as this one does
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self.seeking.remove(name)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            self._follow(spec.loader)
        return spec

    def _follow(self, loader: SourceFileLoader) -> None:
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            self.open_imports += 1
            try:
                execute(module)
            finally:
                self.open_imports -= 1
            if not self.open_imports and sys.modules.get("fairseq") is not None and self in sys.meta_path:
                sys.meta_path.remove(self)
                _register()

        loader.exec_module = exec_module  # type: ignore[method-assign]
