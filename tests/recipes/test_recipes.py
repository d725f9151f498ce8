"""The recipes, on small archives of the real layout that a loopback server holds."""

import hashlib
import http.server
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
from pathlib import Path

import pytest

from aan_plugin import Translator
from aan_plugin.demo.corpus import generate
from aan_plugin.storage.checkpoints import load_checkpoint, num_updates
from tests.helpers import ROOT, SMALL
from tests.preparing.test_prepare import sgm

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")

ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
SHORT = "--size tiny --gpus 0 --precision fp32 --tokens 800 --batches 2 --save-every 2 --vocab-size 150".split()  # noqa: SIM905
ENGLISH, GERMAN = (list(side) for side in zip(*generate(212), strict=True))


def text(lines, start=0, stop=200):
    return "".join(line + "\n" for line in lines[start:stop])


def parallel(name, start, stop, other="de"):
    return {f"{name}.en": text(ENGLISH, start, stop), f"{name}.{other}": text(GERMAN, start, stop)}


def held_out(name, start, source="en", target="de"):
    lines = {lang: (ENGLISH if lang == "en" else GERMAN)[start : start + 6] for lang in (source, target)}
    return {f"{name}-src.{source}.sgm": sgm(lines[source]), f"{name}-ref.{target}.sgm": sgm(lines[target])}


def archive(name, members):
    packed = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(packed, "w") as zipped:
            for member, content in members.items():
                zipped.writestr(member, content)
    else:
        with tarfile.open(fileobj=packed, mode="w:gz") as tar:
            for member, content in members.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(content.encode())
                tar.addfile(entry, io.BytesIO(content.encode()))
    return packed.getvalue()


ARCHIVES = {
    "wmt13/training-parallel-europarl-v7.tgz": parallel("training/europarl-v7.de-en", 0, 100),
    "wmt13/training-parallel-commoncrawl.tgz": parallel("commoncrawl.de-en", 100, 150),
    "wmt14/training-parallel-nc-v9.tgz": parallel("training/news-commentary-v9.de-en", 150, 200),
    "wmt14/dev.tgz": held_out("dev/newstest2013", 200),
    "wmt14/test-full.tgz": held_out("test-full/newstest2014-deen", 206),
    "wmt14/test-filtered.tgz": held_out("test/newstest2014-deen", 206),
    "setimes2/en-tr.txt.zip": parallel("SETIMES2.en-tr", 0, 200, "tr"),
    "wmt17/dev.tgz": held_out("dev/newstest2016-tren", 200, "tr", "en"),
    "wmt17/test.tgz": held_out("test/newstest2017-tren", 206, "tr", "en"),
}
FILES = {name: archive(name, members) for name, members in ARCHIVES.items()}
FILES |= {
    f"stanford/train.{lang}": re.sub("([.,])", r" \1", text(side)).encode()
    for lang, side in (("en", ENGLISH), ("de", GERMAN))
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        content, start = self.server.files[self.path[1:]], int(re.sub(r"\D", "", self.headers.get("Range", "0")))
        self.server.requests.append((self.path[1:], start))
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        self.wfile.write(content[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path):
    """A server, and in `flags` the options that point a recipe at it and at folders with spaces in their names."""
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.work = dict(FILES), [], tmp_path / "my work"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    rows = (
        f"{name} get sha256:{hashlib.sha256(content).hexdigest()} {address}/{name}\n" for name, content in FILES.items()
    )
    (tmp_path / "table").write_text("".join(rows))
    server.flags = [
        "--archives",
        tmp_path / "table",
        "--downloads",
        tmp_path / "my files",
        "--work",
        server.work,
        *SHORT,
    ]
    yield server
    server.shutdown()
    server.server_close()


def command(name, *flags):
    return [str(word) for word in (ROOT / "recipes" / f"{name}.sh", *flags)]


def recipe(name, *flags, status=0, cwd=None):
    environment = {**ENVIRONMENT, "no_proxy": "127.0.0.1"}
    result = subprocess.run(command(name, *flags), env=environment, capture_output=True, text=True, cwd=cwd)
    assert result.returncode == status, result.stderr[-4000:]
    return result.stdout + result.stderr


def test_wmt14_in_the_papers_setting_survives_a_corrupt_download_and_a_kill(site, tmp_path):
    flags = [*site.flags, "--updates", 25, "--", *SMALL]
    site.files["wmt14/dev.tgz"] = b"corrupt"
    assert "dev.tgz is corrupt" in recipe("wmt14_en_de", *flags, status=2)
    site.files = FILES
    (tmp_path / "my files" / "wmt14" / "dev.tgz.partial").write_bytes(FILES["wmt14/dev.tgz"][:50])
    recipe("wmt14_en_de", "--stages", "download,prepare", *flags)
    assert ("wmt14/dev.tgz", 50) in site.requests
    assert site.requests.count(("stanford/train.en", 0)) == 1

    saved = site.work / "aan" / "checkpoints"
    with subprocess.Popen(command("wmt14_en_de", *flags), env=ENVIRONMENT, start_new_session=True) as process:
        while len(list(saved.glob("checkpoint_*_*.pt"))) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    (saved / "checkpoint_last.pt").write_bytes(b"")  # as stock fairseq leaves it when killed during the copy
    printed = recipe("wmt14_en_de", *flags)
    assert re.search(r"resuming from .*checkpoint_\d+_\d+\.pt, at update", printed)
    assert num_updates(load_checkpoint(site.work / "aan" / "average.pt")) == 25
    assert Translator.load(site.work / "aan" / "model").translate(ENGLISH[:1])[0]
    report = (site.work / "report.md").read_text()
    assert all(part in report for part in ("| aan | 25 |", "tok:13a", "--aan-search paper", "torch: "))

    assert (
        recipe("wmt14_en_de", "--stages", "download,prepare,train,average,generate,score,export", *flags).count(
            "already done"
        )
        == 7
    )
    assert "other data or settings" in recipe("wmt14_en_de", *flags, "--dropout", 0.2, status=2)


def test_wmt14_in_the_modern_setting_compares_two_systems(site):
    recipe(
        "wmt14_en_de",
        *site.flags,
        "--setting",
        "modern",
        "--systems",
        "transformer,aan-no-gate",
        "--updates",
        3,
        "--",
        *SMALL,
    )
    assert (site.work / "data" / "train.en").read_text() == text(ENGLISH)
    # The p-value, both speeds and the size
    assert re.search(
        r"\| aan-no-gate \| 3 \|.* \| [01]\.\d{3}( \| [\d,.]+){3} \|", (site.work / "report.md").read_text()
    )
    assert (site.work / "curves.png").stat().st_size


def test_wmt17_into_english_on_two_processes(site):
    printed = recipe("wmt17", *site.flags, "--pair", "tr-en", "--cpu-processes", 2, "--updates", 3, "--", *SMALL)
    assert "--max-tokens 400 --update-freq 1 --distributed-world-size 2" in printed
    assert "training on 2 devices" in (site.work / "aan" / "train.log").read_text()
    assert (site.work / "data" / "test.en").read_text() == text(ENGLISH, 206, 212)
    assert "| aan | 3 |" in (site.work / "report.md").read_text()


def test_a_student_of_a_transformer(data, transformer_checkpoint, tmp_path):
    flags = "--gpus", 0, "--precision", "fp32", "--updates", 3, "--decoder-layers", 1, "--work", tmp_path
    recipe("student", "--teacher", transformer_checkpoint, "--data", data, *flags)
    assert len((tmp_path / "text" / "train.de").read_text().splitlines()) == 300
    assert all(f"| {name} |" in (tmp_path / "report.md").read_text() for name in ("teacher", "ssru-1-layers"))


def test_changed_text_is_prepared_again(data, tmp_path):
    corpus = shutil.copytree(data, tmp_path / "my corpus")
    flags = "--source", "en", "--target", "de", "--train", corpus / "train", "--valid", corpus / "valid"
    assert "already done" not in recipe("own_corpus", *flags, "--stages", "prepare", cwd=tmp_path)
    assert "already done" in recipe("own_corpus", *flags, "--stages", "prepare", cwd=tmp_path)
    (corpus / "valid.en").write_text(text(ENGLISH, 0, 11))
    assert "inputs have changed" in recipe("own_corpus", *flags, "--stages", "prepare", cwd=tmp_path)


@pytest.mark.parametrize(("gpus", "nodes"), [(1, 1), (2, 1), (4, 1), (8, 1), (4, 2)])
def test_an_update_has_the_papers_tokens_on_any_hardware(gpus, nodes, tmp_path):
    printed = recipe(
        "wmt14_en_de", "--dry-run", "--gpus", gpus, "--nodes", nodes, "--master", "127.0.0.1:1", cwd=tmp_path
    )
    tokens, turns, world = map(int, re.search(r"tokens (\d+) --update-freq (\d+) \S+ (\d+)", printed).groups())
    assert (tokens * turns * world, world) == (25000, gpus * nodes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["wmt14_en_de", "wmt14_en_fr", "wmt17"])
def test_published_results_are_reproduced_on_unchanged_text(name):
    assert re.search(r"aan prepare .* --no-stand-ins ", recipe(name, "--dry-run"))


def test_data_that_the_last_release_prepared_is_not_prepared_again(site):
    flags = *site.flags, "--setting", "modern", "--stages", "download,prepare"
    recipe("wmt14_en_de", *flags)
    stamp = site.work / ".prepare.done"
    stamp.write_text(stamp.read_text().replace(" --no-stand-ins", ""))
    assert f"prepare in {site.work}: already done" in recipe("wmt14_en_de", *flags)


def test_a_count_of_gpus_that_cannot_is_refused():
    assert "3 processes cannot share" in recipe("wmt14_en_de", "--dry-run", "--gpus", 3, status=2)


@pytest.mark.parametrize("lang", ["cs", "de", "fi", "lv", "ru", "tr"])
def test_every_wmt17_pair_has_its_corpora_in_both_directions(lang):
    for source, target in (("en", lang), (lang, "en")):
        printed = recipe("wmt17", "--dry-run", "--pair", f"{source}-{target}")
        assert f"newstest2017-{source}{target}-ref.{target}.sgm" in printed
        assert all(f" --{split} " in printed for split in ("train", "valid", "test"))
        assert ("and put it at" in printed) == (lang in ("cs", "ru"))


@pytest.mark.parametrize("name", ["wmt14_en_de", "wmt14_en_fr", "wmt17", "multi30k", "own_corpus", "student"])
def test_every_recipe_has_help_and_refuses_unknown_options(name):
    assert "--dry-run" in recipe(name, "--help")
    assert "unknown option --what" in recipe(name, "--what", status=2)


@pytest.mark.parametrize(("form", "line"), [("bars", "Pes|||Dog"), ("czeng", "id\t0.9\tPes\tDog")])
def test_corpora_with_both_languages_in_one_file_are_split(tmp_path, form, line):
    (tmp_path / "x.tgz").write_bytes(archive("x.tgz", {"./folder/01": f"{line}\nbroken\n", "folder/02": line}))
    for lang, word in (("cs", "Pes"), ("en", "Dog")):
        unpack = "-m", "aan_plugin.recipes", "unpack"
        subprocess.run(
            [sys.executable, *unpack, form, lang, tmp_path / "out", "folder/??", tmp_path / "x.tgz"], check=True
        )
        assert (tmp_path / f"out.{lang}").read_text() == f"{word}\n\n{word}\n"
