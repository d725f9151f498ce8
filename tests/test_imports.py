import ast
import sys

import pytest

from tests.helpers import FORMAT_1, ROOT, spawn

# A part may import from its own level and those after it.
LEVELS = [
    {"__main__", "cli"},
    {"bench", "demo"},
    {"translating", "exporting", "preparing", "tasks"},
    {"training"},
    {"fairseq_compat"},
    {"models"},
    {"storage"},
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


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                yield parts[1] if parts[0] == "aan_plugin" and len(parts) > 1 else parts[0]


def test_every_part_has_a_level():
    package = ROOT / "aan_plugin"
    parts = {path.relative_to(package).parts[0].removesuffix(".py") for path in package.rglob("*.py")}
    assert parts == {"__init__", *LEVEL}


@pytest.mark.parametrize("part", sorted(LEVEL))
def test_imports_run_one_way(part):
    package = ROOT / "aan_plugin"
    files = [*package.glob(f"{part}.py"), *package.glob(f"{part}/**/*.py")]
    assert files
    for file in files:
        for name in imported_by(file):
            assert LEVEL.get(name, len(LEVELS)) >= LEVEL[part], f"{file} imports {name}"
            assert name not in FORBIDDEN.get(part, ()), f"{file} imports {name}"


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
