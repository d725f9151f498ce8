"""The report on systems, named runs and seeds."""

import json
import random
import shutil

import pytest
import torch
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from aan_plugin import Translator
from aan_plugin.workflow.recipes.curves import draw_curves
from aan_plugin.workflow.recipes.logs import TRAINING, VALIDATION, read_records
from aan_plugin.workflow.recipes.markdown import code_block, escaped
from aan_plugin.workflow.recipes.runs import group_runs, read_runs
from aan_plugin.workflow.recipes.significance import p_values
from tests.helpers import FORMAT_1
from tests.workflow.recipes.made_up import step, tables_in, training, validation, write_lines

REFERENCES = [f"Der Hund Nummer {number} läuft heute durch den Park." for number in range(30)]
ROWS = [(line,) for line in REFERENCES]


def shortened(seed, fewest=4, most=9):
    rng = random.Random(seed)
    return [" ".join(line.split()[: rng.randint(fewest, most)]) for line in REFERENCES]


def add_run(work, folder, bleu, flags="--lr 1", *, lines=REFERENCES):
    run = work / folder
    base, _, seed = folder.partition(".seed")
    system, _, name = base.partition(".")
    log = [*(f"D-{number}\t-1\t{line}" for number, line in enumerate(lines)), "(9.00 sentences/s, 90.00 tokens/s)"]
    scores = {"sacrebleu": bleu, "chrf": 50, "compound_split_bleu": bleu + 1, "signature": "tok:13a"}
    for split in ("valid", "test"):
        write_lines(run / f"{split}.log", log)
        write_lines(run / f"{split}.json", [json.dumps(scores)])
    write_lines(run / "run.txt", [system, name, seed or 1, *flags.split(), "2048 tokens per update"])
    return run


@pytest.fixture
def work(tmp_path):
    write_lines(tmp_path / "data" / "prepare.json", ['{"source_lang": "en", "target_lang": "de"}'])
    for split in ("valid", "test"):
        write_lines(tmp_path / "data" / f"{split}.en", [f"Dog <b>{number}</b> runs." for number in range(30)])
        write_lines(tmp_path / "data" / f"{split}.de", REFERENCES)
    write_lines(tmp_path / "commands.log", ["aan prepare", "aan prepare"])
    return tmp_path


def report(work, *flags):
    assert step("report", work, work / "data", *flags) == 0
    return (work / "report.md").read_text("utf-8")


def test_seeds_and_named_runs_share_one_report(work, capsys):
    for folder, bleu in (("transformer", 30), ("transformer.seed2", 31), ("aan", 28), ("aan.seed10", 29)):
        flags = f"--lr 1 --arch {folder.partition('.')[0]} --tensorboard-logdir {work}/{folder}/board"
        write_lines(add_run(work, folder, bleu, flags) / "train.log", [training(50), validation(50, bleu=bleu)])
    flags = f"--lr 1 --arch aan --tensorboard-logdir {work}/aan.slow/board --lr=0.5 --aan-ffn --range -1 2"
    write_lines(add_run(work, "aan.slow", 20, flags, lines=shortened(0, 4, 4)) / "train.log", [validation(50)])
    text = report(work, "--published", "aan=26.31")
    groups, runs, differences = tables_in(text)

    assert [(label, row["Seeds"], row["Test BLEU"], row["Published"], row["p"]) for label, row in groups.items()] == [
        ("transformer", "1, 2", "30.50 (30.00 to 31.00)", "", ""),
        ("aan", "1, 10", "28.50 (28.00 to 29.00)", "26.31", "1.000"),
        ("aan.slow", "1", "20.00", "", "0.001"),
    ]
    assert [groups["aan"][title] for title in ("Updates", "Training tokens/s")] == ["50", "2,500"]
    assert "Decoding tokens/s" not in text  # fairseq's own figures are from different times
    assert len(runs) == 5 and runs["aan.seed10"]["Test BLEU"] == "29.00"
    assert [list(row.values()) for row in differences.values()] == [
        ["--lr", "1", "1", "0.5"],
        ["--arch", "transformer", "aan", "aan"],
        ["--aan-ffn", "-", "-", "yes"],
        ["--range", "-", "-", "-1 2"],
    ]
    assert text.count("**Source:**") == 5
    assert (
        f"Line 4:\n\n- **Source:** Dog \\<b\\>3\\</b\\> runs.\n- **Reference:** {REFERENCES[3]}\n"
        f"- **transformer, aan:** {REFERENCES[3]}\n- **aan.slow:** Der Hund Nummer 3\n"
    ) in text
    assert "(curves.png)" in text and (work / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert "```sh\naan prepare\n```" in text and "- torch: " in text
    assert "30.50 (30.00 to 31.00)" in capsys.readouterr().out


def test_seeds_with_other_settings_are_not_averaged(work):
    add_run(work, "aan", 28)
    add_run(work, "aan.seed2", 20, "--lr 2")
    groups, differences = tables_in(report(work))
    assert {label: row["Test BLEU"] for label, row in groups.items()} == {
        "aan (seed 1)": "28.00",
        "aan (seed 2)": "20.00",
    }
    assert list(differences) == ["--lr"]


@pytest.mark.parametrize(("flags", "rows"), [("--lr 1", 2), ("--patience 2", 1)])
def test_seeds_of_other_lengths_are_averaged_only_if_they_chose_where_to_stop(work, flags, rows):
    for folder, updates in (("aan", 50), ("aan.seed2", 100)):
        write_lines(add_run(work, folder, 28, flags) / "train.log", [validation(updates), training(110)])
    groups, *others = tables_in(report(work))
    assert (len(groups), "--updates" in others[-1]) == (rows, rows == 2)


@pytest.mark.parametrize("flags", ["--patience 2", "--lr 1"])
def test_the_updates_are_the_shipped_checkpoints_however_far_the_log_goes(work, flags):
    run = add_run(work, "aan", 28, flags)
    write_lines(run / "train.log", [validation(update) for update in (50, 100, 150)])
    torch.save({"model": {"weight": torch.ones(1)}, "optimizer_history": [{"num_updates": 50}]}, run / "average.pt")
    assert tables_in(report(work))[0]["aan"]["Updates"] == "50"


def test_systems_are_timed_in_turns(work, monkeypatch):
    for name in ("aan", "ssru"):
        shutil.copytree(FORMAT_1 / "model", add_run(work, name, 28) / "model")
    turns = []
    monkeypatch.setattr(Translator, "translate", lambda self, lines, **_: turns.append(self) or lines)
    rows = tables_in(report(work))[0]
    assert turns[0] is not turns[1] and turns == turns[:2] * 4
    assert all(row["Decoding tokens/s"] for row in rows.values())


def test_only_a_recipes_report_is_replaced(work):
    write_lines(add_run(work, "aan", 28) / "train.log", [training(50), validation(50)])
    for name in ("report.md", "curves.png"):
        (work / name).write_text("mine")
    report(work)
    report(work)
    kept = {path.name: path.read_text() for path in work.glob("*.kept*")}
    assert kept == {"report.md.kept": "mine", "curves.png.kept": "mine"}


def test_outdated_scores_are_left_out_by_name(work, capsys):
    add_run(work, "aan", 28)
    write_lines(add_run(work, "ssru", 29) / ".generate.valid.log.stamp", ["input valid.de 1 1"])
    (work / "data" / "test.de").unlink()  # the test.json files have outlived it
    text = report(work)
    assert list(tables_in(text)[0]) == ["aan"]
    assert "Test BLEU" not in text
    assert "Left out: ssru." in text and "Left out: ssru." in capsys.readouterr().out


@pytest.mark.parametrize(("file", "content"), [("run.txt", "aan"), ("test.json", "{"), ("test.log", "killed")])
def test_a_damaged_file_is_named(work, capsys, file, content):
    write_lines(add_run(work, "aan", 28) / file, [content])
    assert step("report", work, work / "data") == 2
    assert str(work / "aan" / file) in capsys.readouterr().err
    assert not (work / "report.md").exists()


def test_the_p_value_for_chinese_is_from_the_chinese_tokeniser():
    """Two equally good systems. To the default tokeniser each line is one word."""
    rng = random.Random(0)
    references = [f"第{number}只狗在公园里跑。" for number in "一二三四五六七八九十" * 3]
    outputs = {name: [line[: rng.randint(5, 9)] for line in references] for name in ("transformer", "aan")}
    (found,) = p_values([outputs["transformer"]], [[outputs["aan"]]], [(line,) for line in references], "zh")
    _, expected = PairedTest(list(outputs.items()), {"": BLEU(tokenize="zh")}, [references], "bs", 1000)()
    assert found == expected["BLEU"][1].p_value > 0.05


def test_a_difference_within_the_spread_of_seeds_is_not_significant():
    baseline = [shortened(0, 6, 6), shortened(0, 6, 6)]
    steady, unsteady = [shortened(0, 7, 7), shortened(0, 7, 7)], [shortened(0, 4, 4), shortened(0, 9, 9)]
    found = p_values(baseline, [steady, unsteady], ROWS, "de")
    assert found[0] < 0.01 and found[1] > 0.1
    assert p_values(baseline, [unsteady], ROWS, "de") == found[1:]


def test_what_a_resumed_run_undid_is_forgotten(tmp_path):
    first = [training(1), validation(1), training(2), validation(2), training(3), training(4)[:-9]]
    records = read_records(write_lines(tmp_path / "train.log", [*first, training(2, 0.5)]))
    assert [(record["num_updates"], record["nll_loss"]) for record in records[TRAINING]] == [(1, 5), (2, 0.5)]
    assert [record["num_updates"] for record in records[VALIDATION]] == [1]


def test_the_first_losses_do_not_flatten_the_curves(tmp_path):
    for folder, floor in (("aan", 2), ("aan.seed2", 2.1), ("ssru", 2.5)):
        log = [training(1, float("inf"))]
        for update in range(2, 500):
            loss = floor + 100 / update
            log += [
                training(update, loss),
                *[validation(update, loss, bleu=25 - 500 / max(update, 20))] * (update % 25 == 2),
            ]
        write_lines(add_run(tmp_path, folder, 28, "--patience 2") / "train.log", log)
    figure = draw_curves(group_runs(read_runs(tmp_path.iterdir())))
    assert [axes.get_title() for axes in figure.axes] == ["Training loss", "Validation loss", "Validation BLEU"]
    for axes in figure.axes[:2]:
        low, high = axes.get_ylim()
        assert 2 < low < 2.2 and 2.8 < high < 4
        assert [line.get_color() for line in axes.lines] == ["C0", "C0", "C1"]
    low, high = figure.axes[2].get_ylim()
    assert 15 < low < 20 and 24 < high < 25
    assert list(figure.axes[2].lines[0].get_xydata()[-1]) == [477, 25 - 500 / 477]
    assert [text.get_text() for text in figure.legends[0].texts] == ["aan (2 seeds)", "ssru"]


def test_text_cannot_be_taken_for_markdown():
    assert escaped("a|b *c* _d_ e_f\n<i> `g` [h](i) &amp;") == r"a\|b \*c\* \_d\_ e_f \<i\> \`g\` \[h\](i) \&amp;"
    assert code_block("```", "sh") == "````sh\n```\n````"
