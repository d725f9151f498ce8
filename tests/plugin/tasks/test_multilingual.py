"""--task aan_multilingual and the folders of `aan export`, against fairseq's own task."""

import io
import math
import shutil
import sys

import pytest
from fairseq.models.transformer import TransformerModel

from aan_plugin import InputError, Translator
from aan_plugin.formats import folder
from aan_plugin.plugin.compat.multilingual import DATA_SOURCE_TAGS
from aan_plugin.plugin.training import compiling
from aan_plugin.text.lines import read_lines
from aan_plugin.text.vocabulary import Vocabulary
from tests.helpers import CASES, aan, assert_same_output, fairseq, hypotheses_in, train

STOCK, OURS = ("--task", "translation_multi_simple_epoch"), ("--task", "aan_multilingual")
PAIRS = "--lang-pairs", "en-de,en-fr,de-en"
M2M = *PAIRS, "--encoder-langtok", "src", "--decoder-langtok"
REPLACING = "--lang-tok-replacing-bos-eos"
AAN = "transformer_aan_tiny"
LIMIT = 6


def generate(data, checkpoint, *flags):
    search = "--beam", 3, "--max-len-b", LIMIT, "--post-process", "sentencepiece"
    return fairseq(
        "generate", data, "--path", checkpoint, "--gen-subset", "valid", "-s", "en", "-t", "fr", *search, *flags
    )


@pytest.fixture(scope="module")
def own(multilingual_data, tmp_path_factory):
    """Trained by our task, with its languages in a file that is gone."""
    run = tmp_path_factory.mktemp("own")
    (run / "langs.txt").write_text("fr\nen\nde\n")
    fast = "--aan-fast", "--criterion", "aan_cross_entropy", "--optimizer", "aan_adam"
    last = train(multilingual_data, run, *OURS, *M2M, "--lang-dict", run / "langs.txt", *fast)
    (run / "langs.txt").unlink()
    return last


OWN = *M2M, "--langs", "fr,en,de"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arch", "flags", "forced"),
    [
        ("transformer", M2M, 1),
        (AAN, (*PAIRS, "--encoder-langtok", "tgt", "--langs", "it,fr,en,de"), 0),
        ("mbart_base", (*PAIRS, "--decoder-langtok", "--lang-tok-style", "mbart"), 1),
        (AAN, (*M2M, REPLACING), 0),
        (AAN, (*PAIRS, "--encoder-langtok", "tgt", REPLACING), 0),
        (AAN, (*PAIRS, "--langtoks-specs", "main,mined", "--langtoks", "{'main': ('src.mined', 'tgt')}"), 1),
        (AAN, ("--lang-pairs", "en-fr,de-en"), 0),
    ],
    ids=["m2m", "target in source", "mbart", "replacing", "target replacing", "langtoks", "no tags"],
)
def test_the_task_and_the_folder_equal_fairseqs_task(multilingual_data, tmp_path, caplog, arch, flags, forced):
    caplog.set_level("INFO")
    heads = "--encoder-attention-heads", 2, "--decoder-attention-heads", 2
    last = train(multilingual_data, tmp_path, *STOCK, *flags, *heads, "--disable-validation", arch=arch, updates=1)
    lengths = "--min-len", 1 + forced, "--max-len-b", LIMIT + forced  # a folder does not count the tag
    expected, found = (generate(multilingual_data, last, *task, *flags, *lengths) for task in (STOCK, OURS))
    assert_same_output(found, expected, 16)
    assert "decoding with the AAN engine" in caplog.text
    assert "fairseq's own search" not in caplog.text

    assert aan("export", last, "--data", multilingual_data, "-o", tmp_path / "model") == 0
    search = {"beam": 3, "max_len_a": 0, "max_len_b": LIMIT, "split": "none", "carry": False}
    translator, lines = Translator.load(tmp_path / "model", "cpu", "fp32"), read_lines(multilingual_data / "valid.en")
    scores = [best.score / math.log(2) for (best,) in translator.nbest(lines, 1, source="en", target="fr", **search)]
    assert scores == pytest.approx([score for _, score, _ in sorted(hypotheses_in(expected))], abs=1e-4)


@pytest.mark.slow
def test_a_checkpoint_of_ours_runs_in_both_tasks_and_exports_without_its_list(multilingual_data, own, tmp_path):
    flags = *OWN, "--prefix-size", 3, "--nbest", 2
    assert_same_output(*(generate(multilingual_data, own, *task, *flags) for task in (OURS, STOCK)), 32)
    assert aan("export", own, "--data", multilingual_data, "-o", tmp_path) == 0
    assert Vocabulary.load(tmp_path / folder.DICTIONARIES[1]).symbols[-3:] == ["__fr__", "__en__", "__de__"]


@pytest.mark.slow
def test_interactive_equals_fairseqs(multilingual_data, own, monkeypatch):
    outputs = []
    for task in (OURS, STOCK):
        monkeypatch.setattr(sys, "stdin", io.StringIO("▁The ▁dog ▁sees .\n▁A ▁cat\n"))
        flags = *task, *OWN, "-s", "de", "-t", "en", "--max-len-b", LIMIT
        outputs.append(fairseq("interactive", multilingual_data, "--path", own, *flags))
    assert_same_output(*outputs, 2)


def test_from_pretrained_takes_a_checkpoint_of_the_stock_task():
    case = CASES / "export" / "multilingual"
    files = {"fixed_dictionary": str(case / "dict.txt"), "sentencepiece_model": str(case / "spm.model")}
    options = {"task": OURS[1], "source_lang": "en", "target_lang": "zh", "bpe": "sentencepiece", **files}
    hub = TransformerModel.from_pretrained(str(case), "checkpoint.pt", str(case / "data"), **options)
    found = hub.translate(read_lines(case / "input.en"), beam=4)
    assert [text.removeprefix("__zh__ ") for text in found] == read_lines(case / "expected.zh")


@pytest.mark.slow
def test_other_tags_than_the_checkpoints_are_refused(multilingual_data, own, tmp_path):
    with pytest.raises(InputError, match=r"with --encoder-langtok src --decoder-langtok, but this command has none"):
        generate(multilingual_data, own, *OURS, *PAIRS, "--langs", "fr,en,de")
    with pytest.raises(InputError, match=r"--langs fr,en,de$"):
        generate(multilingual_data, own, *OURS, *M2M)
    with pytest.raises(InputError, match=r"--langs fr,en,de$"):
        train(multilingual_data, shutil.copytree(own.parent, tmp_path / "run"), *OURS, *M2M)
    with pytest.raises(InputError, match=r"is multilingual .* use --task aan_multilingual"):
        generate(multilingual_data, own, "--task", "aan_translation")


def test_the_order_of_languages_matters_only_if_the_dictionary_lacks_their_tags(tmp_path):
    case = CASES / "export" / "multilingual"
    flags = *OURS, "--lang-pairs", "en-zh", *M2M[2:], "--langs", "zh,xx,en", "-t", "zh", "--fixed-dictionary"
    assert hypotheses_in(generate(case / "data", case / "checkpoint.pt", *flags, case / "data" / "dict.en.txt"))
    untagged = read_lines(case / "data" / "dict.en.txt")[:-3]
    (tmp_path / "dict.txt").write_text("\n".join(untagged), "utf-8")
    with pytest.raises(InputError, match=r"pass --langs en,xx,zh$"):
        generate(case / "data", case / "checkpoint.pt", *flags, tmp_path / "dict.txt")


@pytest.mark.slow
def test_nllbs_tags_for_kinds_of_data_follow_the_languages(multilingual_data, tmp_path):
    last = train(multilingual_data, tmp_path, *OURS, *M2M, "--add-data-source-prefix-tags", updates=1)
    assert aan("export", last, "--data", multilingual_data, "-o", tmp_path / "model") == 0
    assert Vocabulary.load(tmp_path / "model" / folder.DICTIONARIES[0]).symbols[-4:] == ["__fr__", *DATA_SOURCE_TAGS]


@pytest.mark.slow
def test_lengths_are_padded_for_compiled_layers(multilingual_data, tmp_path, monkeypatch):
    widths = []

    def watch(model):
        for stack in (model.encoder, model.decoder):
            stack.embed_tokens.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[1]))

    monkeypatch.setattr(compiling, "compile_layers", watch)
    train(multilingual_data, tmp_path, *OURS, *M2M, REPLACING, "--aan-compile", updates=2)
    assert {width % 8 for width in widths} == {0}


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "multilingual_translation --lang-pairs en-de,en-fr",
        "translation_lev -s en -t de",
    ],
)
def test_tasks_that_need_another_model_are_refused(multilingual_data, tmp_path, flags):
    with pytest.raises(InputError, match=f"--task {flags.split()[0]} does not take an AAN"):
        train(multilingual_data, tmp_path, "--task", *flags.split())
