"""What a recipe does with the runs that a work folder already holds. The commands are stand-ins."""

import shutil

import pytest
import torch

from aan_plugin.workflow.recipes.resume import newest_update
from aan_plugin.workflow.recipes.stamps import is_outdated
from tests.workflow.recipes.made_up import write_lines
from tests.workflow.recipes.running import simulate, value

TRAIN = "--stages", "prepare,train"


def lines(path):
    return path.read_text().splitlines()


def test_changed_text_is_prepared_again_and_makes_another_run(rehearse, tmp_path):
    assert "already done" not in rehearse(*TRAIN)
    assert rehearse(*TRAIN).count("already done") == 2
    (tmp_path / "valid.en").write_text("Other text.\n")
    assert "inputs have changed" in rehearse(*TRAIN)
    (tmp_path / "train.en").write_text("Other text.\n")
    assert "other contents of train.en-de.en.bin" in rehearse(*TRAIN, status=2)


def test_a_run_keeps_its_vocabulary_when_the_data_is_replaced(rehearse, tmp_path):
    rehearse(*TRAIN)
    for other in ("first", "second"):
        (rehearse.work / "data" / "spm.model").write_text(other)
        (tmp_path / "train.en").write_text(other)
        rehearse("--stages", "prepare")
        (rehearse.work / "data" / "dict.de.txt").write_text("other words")
    kept = {path.name: path.read_text() for path in (rehearse.work / "aan" / "data").iterdir()}
    assert kept == {"dict.en.txt": "word\n", "dict.de.txt": "word\n", "spm.model": "first"}


def test_scores_of_other_checkpoints_or_other_text_are_not_reported(rehearse):
    def outdated(*flags):
        rehearse(*flags)
        return [run for run in ("aan", "ssru") if is_outdated(rehearse.work / run, rehearse.work / "data")]

    assert outdated("--systems", "aan,ssru") == []
    assert outdated("--stages", "train,report", "--updates", 4000) == ["aan"]
    (rehearse.work / "data" / "valid.de").write_text("Other text.\n")
    assert outdated("--updates", 4000) == ["ssru"]


@pytest.mark.parametrize(
    "name", ["data/dict.en.txt", "aan/average.pt", "aan/valid.log", "aan/checkpoints/checkpoint_last.pt"]
)
def test_a_file_that_no_stage_wrote_is_not_replaced(rehearse, name):
    mine = write_lines(rehearse.work / name, ["mine"])
    assert "has no record of writing" in rehearse(status=2)
    assert lines(mine) == ["mine"]


def test_the_users_partial_files_stay(rehearse):
    mine = [write_lines(rehearse.work / "aan" / f"{name}.partial", ["mine"]) for name in ("valid.log", "run.txt")]
    rehearse()
    assert list(map(lines, mine)) == [["mine"], ["mine"]]


def test_students_and_other_runs_do_not_replace_each_others_data(rehearse, data, transformer_checkpoint):
    rehearse(*TRAIN)
    flags = "--teacher", transformer_checkpoint, "--data", data, "--work", rehearse.work
    assert "holds another recipe's data" in simulate("student", *flags, status=2)
    write_lines(rehearse.work / "text" / ".distil.train.de.stamp", [])
    assert "holds students" in rehearse(*TRAIN, status=2)


def test_names_and_seeds_share_a_folder(rehearse):
    rehearse(*TRAIN, "--seed", "1,2", "--seed", 2)
    assert rehearse.trained == ["aan", "aan.seed2"]
    rehearse(*TRAIN, "--name", "drop0.3", "--seed", "3,1", "--", "--dropout", 0.3, "--log-interval", 1)
    assert rehearse.trained == ["aan.drop0.3.seed3", "aan.drop0.3"]
    assert [value(arguments, "--seed") for arguments in rehearse.trainings] == ["3", "1"]
    first, second, named = (lines(rehearse.work / run / "run.txt") for run in ("aan", "aan.seed2", "aan.drop0.3.seed3"))
    assert (first[:3], second[:3], named[:3]) == (["aan", "", "1"], ["aan", "", "2"], ["aan", "drop0.3", "3"])
    assert first[3:] == second[3:]
    assert [word for word in named[3:] if word not in first[3:]] == ["--dropout", "0.3"]
    rehearse(*TRAIN, "--name", "late", "--", "--seed", 5)
    assert lines(rehearse.work / "aan.late" / "run.txt")[2] == "5"


def test_a_work_folder_of_the_first_release_is_left_alone(rehearse):
    files = [write_lines(rehearse.work / name, ["old"]) for name in (".prepare.done", "data/dict.en.txt")]
    assert "copy its RUN/checkpoints" in rehearse(status=2)
    assert sorted(filter(lambda path: path.is_file(), rehearse.work.rglob("*"))) == files


def test_a_run_goes_on_from_checkpoints_that_were_copied_to_another_work_folder(rehearse):
    rehearse(*TRAIN, FAIL_AT=500, status=1)
    earlier = rehearse.work.rename(rehearse.folder / "earlier")
    shutil.copytree(earlier / "aan" / "checkpoints", rehearse.work / "aan" / "checkpoints")
    assert "--seed was 1, and is now 2" in rehearse(*TRAIN, "--", "--seed", 2, status=2)
    assert "From update 500 it follows" in rehearse(*TRAIN, "--updates", 4000)


def test_a_model_that_the_recipe_did_not_export_is_set_aside(rehearse):
    write_lines(rehearse.work / "aan" / "model" / "config.json", ["mine"])
    assert "it is now my work/aan/model.kept" in rehearse()
    assert lines(rehearse.work / "aan" / "model.kept" / "config.json") == ["mine"]


def test_other_settings_are_refused_in_words(rehearse):
    rehearse(*TRAIN, "--", "--clip-norm", 1, "--lr", 0.1)
    printed = rehearse(*TRAIN, "--tokens", 1024, "--updates", 4000, "--", "--lr=0.2", "--dropout", 0.3, status=2)
    assert sorted(line[4:] for line in printed.splitlines() if line.startswith("  - ")) == [
        "--lr was 0.1, and is now 0.2",
        "--tokens was 2048, and is now 1024",
        "it had --clip-norm 1, which this command lacks",
        "it had no --dropout, and this command has --dropout 0.3",
    ]
    assert "add a new --name" in printed
    rehearse(*TRAIN, "--", "--clip-norm", 1, "--lr", 0.1)
    assert not rehearse.trained


def test_a_failure_is_shown_and_the_run_goes_on_with_other_hardware_and_logging(rehearse):
    printed = rehearse("--batches", 2, FAIL_AT=500, status=1)
    assert "RuntimeError: no luck" in printed
    assert "begin training" not in printed
    assert "begin training" in (rehearse.work / "aan" / "train.log").read_text()
    assert not (rehearse.work / "aan" / "model").exists()
    rehearse("--batches", 2, "--", "--tensorboard-logdir", "board", "--save-interval-updates", 9, gpus=(2, "fp16"))
    assert lines(rehearse.work / "aan" / "model") == ["3000"]


def test_decoding_shows_only_warnings_and_failures(rehearse):
    assert "RuntimeError: no luck" in rehearse(NO_DECODING="yes", status=1)
    assert not (rehearse.work / "aan" / "valid.log").exists()
    printed = rehearse()
    assert ("take care" in printed, "chatter" in printed) == (True, False)


def test_a_further_node_speaks_only_of_a_failure(rehearse):
    node = "--batches", 2, "--nodes", 2, "--master", "127.0.0.1:1", "--node-rank", 1
    assert "harmless remark" not in rehearse(*node, ALONE="yes")
    assert "RuntimeError: no luck" in rehearse(*node, FAIL_AT=1, status=1)


def test_more_updates_go_on_with_a_longer_schedule(rehearse):
    rehearse("--updates", 100)
    rehearse("--updates", 1000, FAIL_AT=100, status=1)  # a slip, stopped before its first checkpoint
    assert "needs no more training" in rehearse(*TRAIN, "--updates", 100)
    assert "--rescheduled-at" not in lines(rehearse.work / "aan" / "run.txt")
    assert "From update 100 it follows the schedule for 300 updates" in rehearse("--updates", 300)
    assert value(rehearse.trainings[0], "--total-num-update") == "300"
    assert lines(rehearse.work / "aan" / "model") == ["300"]
    assert lines(rehearse.work / "aan" / "run.txt")[-2:] == ["--rescheduled-at", "100"]
    assert "cannot end at 200. Give --updates 300 or more" in rehearse("--updates", 200, status=2)


@pytest.mark.parametrize("way", [("--patience",), ("--", "--patience")])
def test_patience_ships_the_best_checkpoint_and_stays_stopped(rehearse, way):
    rehearse(*way, 2, STOP_AT=700)
    assert lines(rehearse.work / "aan" / "model") == ["1"]
    assert "it stopped early, at update 700" in rehearse(*TRAIN, "--updates", 5000, *way, 2)
    assert not rehearse.trained
    rehearse(*TRAIN, *way, 3)
    assert rehearse.trained == ["aan"]


@pytest.mark.slow
def test_all_nodes_train_the_same_runs_whichever_comes_first(rehearse):
    def node(rank, *more, **options):
        nodes = "--batches", 2, "--nodes", 2, "--master", "127.0.0.1:1", "--node-rank", rank
        rehearse(*TRAIN, "--systems", "aan,decay,ssru,projected", "--patience", 2, *nodes, *more, **options)
        return rehearse.trained

    # One is done, one was killed before its stamp, one likewise after an early stop, and one was cut short.
    rehearse(*TRAIN, "--patience", 2, "--systems", "aan,decay")
    rehearse(*TRAIN, "--patience", 2, "--systems", "ssru", STOP_AT=700)
    rehearse(*TRAIN, "--patience", 2, "--systems", "projected", FAIL_AT=500, status=1)
    for run in ("decay", "ssru"):
        (rehearse.work / run / ".train.checkpoints.stamp").unlink()

    assert node(1, ALONE="yes") == ["projected"]
    assert not (rehearse.work / "decay" / ".train.checkpoints.stamp").exists()
    assert node(0, ALONE="waiting", status=1) == ["projected"]
    assert (rehearse.work / "decay" / ".train.checkpoints.stamp").exists()
    assert node(1, ALONE="yes") == ["projected"]
    assert node(1, "--", "--dropout", 0.3, status=2) == []


def test_a_further_node_finds_the_update_and_changes_nothing(tmp_path):
    for update in (2, 4):
        state = {"model": {"weight": torch.ones(1)}, "optimizer_history": [{"num_updates": update}]}
        torch.save(state, tmp_path / f"checkpoint_1_{update}.pt")
    (tmp_path / "checkpoint_last.pt").write_bytes(b"")
    (tmp_path / "checkpoint_1_6.pt").symlink_to("gone")  # as when node 0 has set it aside since the listing
    before = sorted(tmp_path.iterdir())
    assert (newest_update(tmp_path), sorted(tmp_path.iterdir())) == (4, before)


def test_a_finished_run_whose_checkpoints_were_deleted_is_not_trained_again(rehearse):
    rehearse()
    shutil.rmtree(rehearse.work / "aan" / "checkpoints")
    assert "would start again and replace its average.pt" in rehearse(status=2)
    assert (rehearse.work / "aan" / "average.pt").exists()
