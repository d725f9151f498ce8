"""The package's structure: who may import whom, and what translating must do without."""

import ast
import functools
import graphlib
import re
import sys
from collections import Counter

import pytest

from tests.helpers import FORMAT_1, ROOT, spawn

PACKAGE = ROOT / "aan_plugin"
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}
PACKAGES = sorted(file.parent.name for file in PACKAGE.glob("*/__init__.py"))
FORBIDDEN = {"engine": {"fairseq"}, "text": {"fairseq", "torch"}, "modules": {"fairseq"}, "formats": {"fairseq"}}
EXPORTED = dict.fromkeys(("aan_plugin.Translator", "aan_plugin.Translation"), "aan_plugin.inference.translator")
# Of the engine's modules, only the sets of kernels that are written in torch may import it.
TRANSLATING_PATH = tuple(
    f"aan_plugin.{name}" for name in ("cli.main", "cli.translate", "cli.serve", "inference", "text", "engine")
)
IN_TORCH = tuple(f"aan_plugin.engine.kernels.{name}" for name in ("cuda", "reference", "torch_common"))
FULL_INSTALL_ONLY = {"torch", "triton", "fairseq", "omegaconf", "sacrebleu", "matplotlib", "tokenizers"}


@functools.cache
def tree_of(module):
    return ast.parse(MODULES[module].read_text("utf-8"))


def imports_in(node, eager_only=False):
    """Dotted names. Eager imports are those that run when the module is imported."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        assert not getattr(node, "level", 0), "a relative import would escape these tests"
        yield from (f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names)
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    if not (eager_only and (is_for_types or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))):
        for child in ast.iter_child_nodes(node):
            yield from imports_in(child, eager_only)


def module_of(name):
    """Ours in full, and another project's by its first name."""
    name = EXPORTED.get(name, name)
    while name not in MODULES and "." in name:
        name = name.rpartition(".")[0]
    return name


@functools.cache
def imported_by(module):
    return {module_of(name) for name in imports_in(tree_of(module))} - {module}


def package_of(module):
    """None for the few modules at the top, which any package may import."""
    name = [*module.split("."), ""][1]
    return name if module in MODULES and name in PACKAGES else None


def allowed_in(package):
    """As the package's docstring says."""
    rule = " ".join(ast.get_docstring(tree_of(f"aan_plugin.{package}")).split()).rpartition("; it ")[2]
    named = set(re.findall(r"\w+", rule)) & set(PACKAGES)
    return set(PACKAGES) - named - {package} if "any package" in rule else named


def assert_no_circle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))


@pytest.mark.parametrize("package", [*PACKAGES, None])
def test_a_package_imports_only_what_its_docstring_allows(package):
    allowed = {package, None, *(allowed_in(package) if package else ["modules"])}  # for the registry of mixers
    modules = {module for module in MODULES if package_of(module) == package} - {"aan_plugin", "aan_plugin.__main__"}
    assert modules
    for module in modules:
        for name in imported_by(module):
            assert package_of(name) in allowed and name not in FORBIDDEN.get(package, ()), f"{module} imports {name}"


def test_there_are_at_most_ten_packages_and_their_rules_run_one_way():
    assert len(PACKAGES) <= 10
    assert_no_circle({package: allowed_in(package) for package in PACKAGES})


def test_no_modules_import_each_other_even_inside_functions_or_for_types():
    assert_no_circle({module: imported_by(module) for module in MODULES if module != "aan_plugin"})


def test_the_manual_lists_every_package():
    manual = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    table = manual.partition("| Package |")[2].partition("\n\n")[0]
    assert sorted(re.findall(r"^\| `(\w+)/`", table, re.MULTILINE)) == PACKAGES


def test_no_two_classes_share_a_name():
    nodes = (node for module in MODULES for node in ast.walk(tree_of(module)))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_module_on_the_translating_path_imports_torch_as_it_loads():
    waiting = [name for name in MODULES if name.startswith(TRANSLATING_PATH) and not name.startswith(IN_TORCH)]
    seen = set(waiting)
    while waiting:
        module = waiting.pop()
        for name in map(module_of, imports_in(tree_of(module), eager_only=True)):
            assert name not in FULL_INSTALL_ONLY, f"{module} imports {name}"
            reached = {other for other in MODULES if f"{name}.".startswith(f"{other}.")} - seen
            seen |= reached
            waiting += reached
    assert "aan_plugin.formats.tensors" in seen


@pytest.mark.slow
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
