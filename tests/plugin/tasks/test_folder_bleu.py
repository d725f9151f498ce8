import pytest
import sacrebleu

from aan_plugin import InputError, Translator
from aan_plugin.formats.checkpoints import load_checkpoint
from aan_plugin.plugin.tasks.folder import FolderConfig, FolderTask
from tests.conversion.importing import seeded
from tests.helpers import aan, fairseq


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t5", "mbart"])
def test_validation_bleu_is_that_of_the_exported_student(tmp_path, name):
    theirs, teacher = seeded.save(seeded.build(name), name, tmp_path / "theirs"), tmp_path / "teacher"
    assert aan("import", theirs, "-s", "en", "-t", "de", "-o", teacher) == 0
    sources = [" ".join(seeded.WORDS[i : i + 2 + i % 4]) for i in range(12)]
    search = {"beam": 2, "max_len_a": 0, "max_len_b": 9}

    def translate(folder):
        return Translator.load(folder, "cpu", "fp32").translate(sources, carry=False, split="none", **search)

    references = [f"{line} {source}" for line, source in zip(translate(teacher), sources, strict=True)]
    for split in ("train", "valid"):
        for side, lines in (("source", sources), ("target", references)):
            (tmp_path / f"{split}.{side}").write_text("\n".join(lines) + "\n")
    fairseq(
        *("train", tmp_path, "--task", "aan_folder", "--aan-folder", teacher, "--arch", "transformer_aan_folder"),
        *("--optimizer", "adam", "--lr", 0.01, "--batch-size", 5, "--max-epoch", 4, "--no-epoch-checkpoints"),
        *("--eval-bleu", "--eval-bleu-args", str(search).replace("'", '"'), "--distributed-world-size", 1),
        *("--best-checkpoint-metric", "bleu", "--maximize-best-checkpoint-metric", "--save-dir", tmp_path / "run"),
    )
    last = tmp_path / "run" / "checkpoint_last.pt"
    assert aan("export", last, "--data", teacher, "--weights", "fp32", "-o", tmp_path / "student") == 0
    expected = sacrebleu.corpus_bleu(translate(tmp_path / "student"), [references]).score
    assert expected > 0
    assert load_checkpoint(last)["extra_state"]["val_loss"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("options", ["beam=2", "[]", '{"bean": 2}', '{"beam": 0}', '{"lenpen": "x"}'])
def test_bad_search_options_are_refused_before_training(model, options):
    with pytest.raises(InputError, match="--eval-bleu-args"):
        FolderTask(FolderConfig(aan_folder=str(model), eval_bleu=True, eval_bleu_args=options))
