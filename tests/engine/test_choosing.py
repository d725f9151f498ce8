"""Which kernels run: the self-test of Triton's, and AAN_KERNELS. Torch's kernels on the CPU stand in for a GPU's."""

import copy
import sys
from dataclasses import replace

import pytest
import torch

from aan_plugin import InputError, Translator
from aan_plugin.engine import choosing, gpu
from aan_plugin.engine.choosing import choose_kernels
from aan_plugin.engine.kernels.native import loader
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.self_test import disagreement
from tests.helpers import CPU, aan, fairseq, kernel_names

GPU = torch.device("cuda", 0)


class Sound(TorchKernels):
    def describe(self):
        return "the fast kernels"


class WithoutCompiler(Sound):
    def embed(self, *arguments):
        raise RuntimeError("Failed to find C compiler.\nPlease specify via CC")


class NoCapture(Sound):
    def record(self, work, most_repeats=1):
        raise RuntimeError("source " * 500 + "capture failed")


class EmptyEncoderGraph(Sound):
    """It is right whenever it is not replayed."""

    def record(self, work, most_repeats=1):
        work()
        return work if most_repeats > 1 else lambda: None


class WrongCache(Sound):
    def attend_cache(self, out, *arguments):
        super().attend_cache(out, *arguments)
        out.neg_()


class WrongSums(Sound):
    def backtrack(self, tokens, sums, *arguments):
        super().backtrack(tokens, sums, *arguments)
        sums *= 1.2


class WrongGelu(Sound):
    def gate(self, halves, activation):
        super().gate(halves, "tanh" if activation == "gelu" else activation)


class NoEncoderBias(Sound):
    def attend(self, *arguments):
        super().attend(*arguments[:-1], None)


class NoDecoderBias(Sound):
    def attend_cache(self, *arguments):
        super().attend_cache(*arguments[:-1], None)


def ignoring(kernel, **options):
    """Kernels of which this one searches with other options."""

    def method(self, *arguments):
        *before, search, rows, segments = arguments
        search = copy.copy(search)
        search.options = replace(search.options, **options)
        getattr(Sound, kernel)(self, *before, search, rows, segments)

    return type("Ignoring", (Sound,), {kernel: method})


def spoiling(kernel):
    """Kernels of which this one gives the wrong sign."""

    def method(self, out, *arguments):
        getattr(Sound, kernel)(self, out, *arguments)
        out.neg_()

    return type("Spoiling", (Sound,), {kernel: method})


class WrongShortlist(Sound):
    def select(self, lists, *arguments):
        super().select(lists, *arguments)
        lists.selected.neg_()


@pytest.mark.parametrize(
    "kind",
    [
        WrongGelu,
        NoEncoderBias,
        NoDecoderBias,
        WrongShortlist,
        spoiling("gated_recur"),
        ignoring("selected_candidates", temperature=2.0),
        ignoring("candidates", no_repeat_ngram_size=0),
        ignoring("sampled_candidates", no_repeat_ngram_size=0),
        ignoring("sampled_candidates", sampling_topk=None),
        ignoring("sampled_candidates", sampling_topp=None),
    ],
)
def test_the_self_test_sees_a_fault_in_a_kernel_that_few_searches_use(kind):
    assert disagreement(kind(CPU, "bf16"), Sound(CPU, "fp32")) is not None


@pytest.fixture
def fast(monkeypatch):
    """`fast(KERNELS)` puts these in the place of Triton's, and returns the list of precisions that are tried."""

    def install(kind):
        def make(device, precision, threads):
            tried.extend([precision] * (threads == 1))
            return kind(CPU, precision, threads)

        monkeypatch.setattr(gpu, "_triton_kernels", make)
        return tried

    tried, parse = [], choosing.parse_device
    monkeypatch.setattr(choosing, "parse_device", lambda device: GPU if device == "cuda" else parse(device))
    monkeypatch.delenv("AAN_KERNELS", raising=False)
    for cache in (gpu._triton_fault, gpu._warn_once):
        cache.cache_clear()
    yield install
    gpu._triton_fault.cache_clear()


@pytest.mark.slow
def test_sound_kernels_are_tried_once_for_each_precision_and_then_used(fast, caplog):
    tried, state = fast(Sound), torch.get_rng_state()
    for precision in ("fp32", "auto", "bf16", "fp16", "fp32"):
        assert choose_kernels("cuda", precision, 2).describe() == "the fast kernels"
    assert tried == ["fp32", "fp16", "bf16"]
    assert not caplog.text
    assert torch.equal(state, torch.get_rng_state())  # a training run's dropout goes on as without it


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        (WithoutCompiler, "(RuntimeError: Failed to find C compiler. Please specify via CC). They need"),
        (NoCapture, "source capture failed)"),
        (EmptyEncoderGraph, "in a self-test"),
        (WrongCache, "gave the tokens"),
        (WrongSums, "a log-probability that is off by"),
    ],
)
def test_on_an_error_or_a_mismatch_torch_runs_unless_triton_was_asked_for(fast, caplog, monkeypatch, kind, words):
    tried = fast(kind)
    for _ in range(2):
        assert choose_kernels("cuda", "bf16", 2).describe() == "torch kernels, bf16, cuda:0"
    (warning,) = caplog.messages
    assert words in warning
    assert len(warning) < 800
    monkeypatch.setenv("AAN_KERNELS", "triton")
    with pytest.raises(InputError, match="AAN_KERNELS is triton, but the Triton kernels for bf16 on cuda:0"):
        choose_kernels("cuda", "bf16", 2)
    assert tried == ["bf16"]


def test_a_triton_that_cannot_be_imported_is_named(fast, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "aan_plugin.engine.kernels.cuda", raising=False)
    assert choose_kernels("cuda", "auto", 2).describe() == "torch kernels, fp16, cuda:0"
    assert "ModuleNotFoundError" in caplog.text


def test_asking_for_torch_skips_the_self_test(fast, monkeypatch, caplog):
    tried = fast(WithoutCompiler)
    monkeypatch.setenv("AAN_KERNELS", "torch")
    assert choose_kernels("cuda", "auto", 2).describe() == "torch kernels, fp16, cuda:0"
    assert not tried
    assert not caplog.text


@pytest.mark.skipif(kernel_names() == ["torch"], reason="needs the native core")
def test_asking_for_native_keeps_auto_off_the_gpu(monkeypatch):
    monkeypatch.setattr(choosing, "parse_device", lambda device: GPU)
    monkeypatch.setenv("AAN_KERNELS", "native")
    assert type(choose_kernels("auto", "auto", 1)).__name__ == "NativeKernels"


@pytest.mark.parametrize(
    ("wanted", "device", "precision", "message"),
    [
        ("cuda", "cpu", "auto", "must be one of auto, native, triton, torch, not 'cuda'"),
        ("triton", "cpu", "auto", "run on a GPU"),
        ("native", "cuda", "auto", "run on the CPU"),
        ("native", "cpu", "bf16", "int8 or fp32, not bf16"),
        ("native", "cpu", "auto", "not built"),
    ],
)
def test_a_choice_that_cannot_be_honoured_is_an_error(fast, monkeypatch, wanted, device, precision, message):
    monkeypatch.setattr(loader, "installed", lambda: None)
    monkeypatch.setenv("AAN_KERNELS", wanted)
    with pytest.raises(InputError, match=f"AAN_KERNELS.*{message}"):
        choose_kernels(device, precision, 1)


@pytest.mark.slow
def test_the_choice_reaches_python_and_the_commands(model, tmp_path, monkeypatch, capsys):
    (tmp_path / "text").write_text("A dog sees a cat.\n")
    translate = "translate", model, "-i", tmp_path / "text", "--device", "cpu"
    monkeypatch.setenv("AAN_KERNELS", "torch")
    assert aan(*translate) == 0
    assert "torch kernels" in capsys.readouterr().err
    monkeypatch.setenv("AAN_KERNELS", "triton")
    with pytest.raises(InputError, match="AAN_KERNELS"):
        Translator.load(model, device="cpu")
    assert aan(*translate) == 2
    assert "error: AAN_KERNELS is triton" in capsys.readouterr().err
    generate = model.parent / "data", "--path", model.parent / "checkpoint.pt", "--gen-subset", "valid"
    with pytest.raises(InputError, match="AAN_KERNELS is triton"):
        fairseq("generate", *generate, "--task", "aan_translation")


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
def test_the_triton_kernels_pass_their_self_test_on_a_gpu(monkeypatch, precision):
    monkeypatch.setenv("AAN_KERNELS", "triton")
    assert choose_kernels("cuda", precision, None).describe().startswith("Triton")


@pytest.mark.gpu
def test_the_torch_kernels_translate_on_a_gpu_as_on_the_cpu(model, monkeypatch):
    monkeypatch.setenv("AAN_KERNELS", "torch")
    lines = (model.parent / "data" / "valid.en").read_text("utf-8").splitlines()
    on_gpu, on_cpu = (
        Translator.load(model, device=name, precision="fp32").translate(lines) for name in ("cuda", "cpu")
    )
    assert on_gpu == on_cpu
