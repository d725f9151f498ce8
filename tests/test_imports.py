import ast
import functools
import graphlib
import re
import sys

import pytest

from tests.helpers import FORMAT_1, ROOT, spawn

# A part may import from the levels after its own, and from its own if that makes no cycle.
LEVELS = [
    {"__main__", "cli"},
    {"recipes"},
    {"bench", "demo"},
    {"serving"},
    {"translating", "importing", "exporting", "preparing", "converting", "tasks"},
    {"training"},
    {"fairseq_compat"},
    {"models"},
    {"storage", "formats"},
    {"engine", "text"},
    {"modules"},
    {"mixers"},
    {"workers", "caching", "cgroups", "files", "errors", "_registration"},
]
LEVEL = {part: number for number, parts in enumerate(LEVELS) for part in parts}
FORBIDDEN = {
    "engine": {"fairseq", "text"},
    "text": {"fairseq", "torch", "engine"},
    "modules": {"fairseq"},
    "storage": {"fairseq"},
}
PACKAGE = ROOT / "aan_plugin"
# Of the engine's modules, only the sets of kernels that are written in torch may import it.
TRANSLATING_PATH = ["cli/main.py", "cli/translate.py", "cli/serve.py", "serving", "translating", "text", "engine"]
IN_TORCH = ("engine/kernels/cuda", "engine/kernels/reference", "engine/kernels/torch_common")
FULL_INSTALL_ONLY = {"torch", "triton", "fairseq", "omegaconf", "sacrebleu", "matplotlib", "tokenizers"}


def files_of(name):
    return [*PACKAGE.glob(f"{name.removesuffix('.py')}.py"), *PACKAGE.glob(f"{name}/**/*.py")]


def imports_in(node, eager_only=False):
    """Dotted names. Eager imports are those that run when the module is imported."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        assert not getattr(node, "level", 0), "a relative import would escape these tests"
        yield from (f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names)
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    if not (eager_only and (is_for_types or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))):
        for child in ast.iter_child_nodes(node):
            yield from imports_in(child, eager_only)


@functools.cache
def tree_of(file):
    return ast.parse(file.read_text("utf-8"))


def imported_by(file):
    """Our parts, and other packages. What the package itself exports counts as the part that defines it."""
    exported = {"Translator": "translating", "Translation": "translating", "InputError": "errors"}
    for name in imports_in(tree_of(file)):
        package, *inside = name.split(".")
        yield exported.get(inside[0], inside[0]) if package == "aan_plugin" and inside else package


def test_every_part_has_a_level():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts == {"__init__", *LEVEL}


@pytest.mark.parametrize("part", sorted(LEVEL))
def test_imports_run_one_way(part):
    files = files_of(part)
    assert files
    for file in files:
        for name in imported_by(file):
            assert LEVEL.get(name, len(LEVELS)) >= LEVEL[part], f"{file} imports {name}"
            assert name not in FORBIDDEN.get(part, ()), f"{file} imports {name}"


def test_the_manual_gives_this_order():
    manual = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    table = manual.partition("| Part |")[2].partition("\n\n")[0]
    rows = [set(re.findall(r"`(\w+)(?:/|\.py)`", row.split("|")[1])) for row in table.splitlines()[2:]]
    listed = set().union(*rows)
    assert listed >= LEVEL.keys() - LEVELS[-1] - {"__main__"}
    assert rows == [parts & listed for parts in LEVELS if parts & listed]


def test_no_parts_import_each_other():
    graph = {part: {name for file in files_of(part) for name in imported_by(file)} - {part} for part in LEVEL}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # a cycle raises an error that names it
    assert order.index("errors") < order.index("files") < order.index("cli")


def test_no_module_on_the_translating_path_imports_torch_as_it_loads():
    files = [file for name in TRANSLATING_PATH for file in files_of(name)]
    waiting = [file for file in files if not file.relative_to(PACKAGE).as_posix().startswith(IN_TORCH)]
    seen = set(waiting)
    while waiting:
        file = waiting.pop()
        for name in imports_in(tree_of(file), eager_only=True):
            parts = name.split(".")
            assert parts[0] not in FULL_INSTALL_ONLY, f"{file} imports {name}"
            for stem in (ROOT.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)):
                reached = {path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()} - seen
                seen |= reached
                waiting += reached
    assert PACKAGE / "storage" / "tensors.py" in seen


def test_translating_needs_no_fairseq_changes_no_torch_setting_and_registration_follows():
    script = f"""
import sys
from aan_plugin import Translator
assert "torch" not in sys.modules
import torch
settings = lambda: (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(), torch.initial_seed())
before = settings()
assert Translator.load({str(FORMAT_1 / "model")!r}, threads=3).translate(["A dog sees a cat."])[0]
assert settings() == before and "fairseq" not in sys.modules
import fairseq
print("aan_translation" in fairseq.tasks.TASK_REGISTRY)
"""
    assert spawn(sys.executable, "-c", script).stdout.endswith("True\n")
