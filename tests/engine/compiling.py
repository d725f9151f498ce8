"""Compiles the Triton kernels for sm_90 with no GPU, and checks that the self-test leaves none of their code out.

Triton's own launcher specialises the arguments. Run it as `python -m tests.engine.compiling`, with an empty cache.
"""

import ast
import importlib
import pkgutil
from collections import defaultdict
from types import SimpleNamespace
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler.code_generator import CodeGenerator

from aan_plugin.engine import self_test
from aan_plugin.engine.kernels import cuda
from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.spec import ACTIVATIONS, ModelSpec, StackSpec
from aan_plugin.engine.weights import Weights
from aan_plugin.engine.workspace import SearchWorkspace
from tests.engine import checks
from tests.helpers import CPU

HOPPER = SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
)


class Compiling(cuda.TritonKernels):
    def launch(self, kernel, grid, /, **arguments):
        compiled = kernel.warmup(grid=grid, **arguments)
        assert "sm_90" in compiled.asm["ptx"] and compiled.asm["cubin"]


def compile_search(precision, spec, weights, selector, options, slots, shortlist):
    kernels = Compiling(CPU, precision)
    space = SearchWorkspace(
        kernels, Weights(spec, weights, kernels, selector), Shape(slots, 64, 64, shortlist), options
    )
    space.encoder.encode(8 if spec.encoder.dim <= 32 else 64, slots)  # attention has a block size for each
    space.decoder.extend(slots, slots * options.beam)
    kernels.backtrack(space.search.tokens, space.search.scores, space.search, space.search.active)


def compile_self_test():
    for case in self_test.CASES:
        shortlist = case.requests[0].shortlist
        size = 0 if shortlist is None else len(shortlist)
        compile_search("fp16", case.spec, *self_test.random_model(case), case.options, len(case.requests), size)
    for activation in ACTIVATIONS:
        self_test.gated_values(Compiling(CPU, "fp16"), activation)


def compile_other_sizes():
    """The other precisions; strides that 16 does not divide; and real heads, with several tiles of logits."""
    for number, precision in ((checks.T5_LIKE, "bf16"), (checks.WITH_SELECTOR, "fp32"), (checks.STUDENT, "bf16")):
        spec, weights, _, options = checks.build_case(number, layers=1)
        selector = checks.rough_selector(spec, weights)
        compile_search(precision, spec, weights, selector, options, 3, checks.CASES[number][-1])
    stack = StackSpec(vocabulary=2300, layers=1, dim=128, ffn_dim=128, heads=2)
    spec = ModelSpec(stack, stack, "attention", gate=False)
    options = SearchOptions(beam=1, min_len=0, no_repeat_ngram_size=1, sampling=True, sampling_topp=0.8)
    compile_search("fp32", spec, checks.random_weights(spec), None, options, 16, 0)


def triton_functions():
    modules = [
        importlib.import_module(found.name) for found in pkgutil.walk_packages(cuda.__path__, f"{cuda.__name__}.")
    ]
    values = [value for module in (cuda, *modules) for value in vars(module).values()]
    return {value.fn: value for value in values if isinstance(value, triton.JITFunction)}.values()


def place(function, node):
    return function.fn, type(node), node.lineno, node.col_offset, node.end_col_offset


def compiled_places(work):
    """Each statement and expression that the compiler met, and the truth values that it had there.

    The compiler skips a branch that is decided at compile time. A tensor, which is not, counts as both values.
    """
    seen, visit = defaultdict(set), CodeGenerator.visit

    def noting(generator, node):
        value = visit(generator, node)
        if isinstance(node, ast.stmt | ast.expr) and hasattr(node, "lineno"):
            truths = seen[place(generator.jit_fn, node)]
            constant = value.value if isinstance(value, triton.language.constexpr) else value
            truths |= {bool(constant)} if isinstance(constant, int | str | None) else {True, False}
        return value

    with mock.patch.object(CodeGenerator, "visit", noting):
        work()
    return seen


def gaps(seen):
    for function in triton_functions():
        for node in ast.walk(function.parse()):
            if isinstance(node, ast.stmt) and place(function, node) not in seen:
                yield f"{function.__name__}: never reached: {ast.unparse(node).splitlines()[0]}"
            elif isinstance(node, ast.If | ast.IfExp):
                for truth in {True, False} - seen.get(place(function, node.test), set()):
                    yield f"{function.__name__}: never {truth}: {ast.unparse(node.test)}"


if __name__ == "__main__":
    triton.runtime.driver.set_active(HOPPER)
    missed = list(gaps(compiled_places(compile_self_test)))
    assert not missed, "add a case to engine/self_test.py:\n" + "\n".join(missed)
    compile_other_sizes()
