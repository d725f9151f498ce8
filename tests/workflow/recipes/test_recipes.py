"""The recipes, on small archives of the real layout that a loopback server holds."""

import hashlib
import http.server
import io
import os
import re
import shutil
import signal
import subprocess
import tarfile
import threading
import time
import zipfile

import pytest
import torch

from aan_plugin import Translator
from aan_plugin.formats.checkpoints import load_checkpoint, num_updates
from aan_plugin.workflow.demo.corpus import generate
from tests.helpers import SMALL, fairseq, weights_of
from tests.workflow.preparing.test_prepare import sgm
from tests.workflow.recipes.made_up import step, tables_in
from tests.workflow.recipes.running import ENVIRONMENT, command, commands_in, recipe, run_here, simulate

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")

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
    "setimes2/en-tr.txt.zip": parallel("SETIMES.en-tr", 0, 200, "tr"),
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


@pytest.mark.slow
def test_a_download_is_checked_and_resumed(site, tmp_path):
    flags = *site.flags, "--stages", "download"
    site.files["wmt14/dev.tgz"] = b"corrupt"
    assert "dev.tgz is corrupt" in simulate("wmt14_en_de", *flags, status=2)
    site.files = FILES
    (tmp_path / "my files" / "wmt14" / "dev.tgz.partial").write_bytes(FILES["wmt14/dev.tgz"][:50])
    simulate("wmt14_en_de", *flags)
    assert ("wmt14/dev.tgz", 50) in site.requests
    assert site.requests.count(("stanford/train.en", 0)) == 1
    assert "already done" in simulate("wmt14_en_de", *flags)


@pytest.mark.slow
def test_a_mirror_is_read_in_place_and_checked(site, tmp_path):
    mirror = tmp_path / "mirror"
    mirror.mkdir()
    flags = *site.flags, "--stages", "download", "--mirror", mirror
    assert "has no stanford/train.de" in simulate("wmt14_en_de", *flags, status=2)
    for name, content in FILES.items():
        if not name.startswith("wmt17"):
            (mirror / name.partition("/")[2]).write_bytes(content + b"x" * name.endswith("dev.tgz"))
    assert "dev.tgz does not match the checksum" in simulate("wmt14_en_de", *flags, status=2)
    (mirror / "dev.tgz").write_bytes(FILES["wmt14/dev.tgz"])
    simulate("wmt14_en_de", *flags)
    assert (site.work / "text" / "stanford.en").read_bytes() == FILES["stanford/train.en"]
    assert not site.requests


@pytest.mark.slow
def test_wmt14_in_the_papers_setting_survives_a_kill(site):
    flags = [*site.flags, "--updates", 25, "--", *SMALL]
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
    assert all(part in report for part in ("tok:13a", "--aan-search paper", "torch: "))
    assert tables_in(report)[0]["aan"]["Updates"] == "25"
    assert all(title in report for title in ("Training tokens/s", "Decoding tokens/s", "Model MB"))
    assert (site.work / "curves.png").stat().st_size

    again = recipe("wmt14_en_de", "--stages", "download,prepare,train,average,generate,score,export", *flags)
    assert again.count("already done") == again.count("== ") == 9


@pytest.mark.slow
def test_a_download_replaces_no_file_that_it_did_not_write(site, tmp_path):
    folder = tmp_path / "my files" / "wmt14"
    folder.mkdir(parents=True)
    for name in ("dev.tgz", "dev.tgz.partial"):
        (folder / name).write_text(name)
    simulate("wmt14_en_de", *site.flags, "--stages", "download")
    assert {path.name: path.read_bytes() for path in folder.glob("dev.*")} == {
        "dev.tgz": FILES["wmt14/dev.tgz"],
        "dev.tgz.kept": b"dev.tgz",
        "dev.tgz.partial.kept": b"dev.tgz.partial",
    }


@pytest.mark.slow
def test_wmt14_in_the_modern_setting_compares_two_systems(site):
    """After the data, the recipe's commands run in this process, which spares ten starts of torch."""
    flags = *site.flags, "--setting", "modern", "--systems", "transformer,aan-no-gate", "--updates", 3
    recipe("wmt14_en_de", *flags, "--stages", "download,prepare")
    assert (site.work / "data" / "train.en").read_text() == text(ENGLISH)

    stages = "--stages", "train,average,generate,score,export,report"
    for line in simulate("wmt14_en_de", *flags, *stages, "--dry-run", "--", *SMALL).splitlines():
        run_here(line)
    assert 0 < float(tables_in((site.work / "report.md").read_text())[0]["aan-no-gate"]["p"]) <= 1
    assert Translator.load(site.work / "transformer" / "model").translate(ENGLISH[:1])[0]


@pytest.mark.slow
def test_wmt17_into_english_goes_on_with_more_processes_and_then_with_fewer(site, tmp_path):
    flags = *site.flags, "--pair", "tr-en", "--stages", "download,prepare,train", "--updates", 4
    steady = *SMALL, "--dropout", 0, "--warmup-updates", 1, "--adam-eps", 1e-4
    (alone,) = commands_in(simulate("wmt17", *flags, "--dry-run", "--", *steady), "fairseq-train")
    recipe("wmt17", *site.flags, "--pair", "tr-en", "--stages", "download,prepare")
    assert (site.work / "data" / "test.en").read_text() == text(ENGLISH, 206, 212)

    # The stand-in trains nothing, but leaves the recipe's record of the run.
    simulate("wmt17", *flags, "--", *steady, status=1, FAIL_AT=1, CALLS=tmp_path / "calls")
    for file in (site.work / "aan" / "checkpoints").glob("*.pt"):
        file.unlink()
    fairseq("train", *alone, "--max-update", 2)
    printed = recipe("wmt17", *flags, "--cpu-processes", 2, "--", *steady)
    assert "--max-tokens 400 --update-freq 1 " in printed
    assert re.search(r"validation at update 4: .* BLEU \d", printed)
    assert "training on 2 devices" in (site.work / "aan" / "train.log").read_text()
    assert "| INFO |" not in printed
    fairseq("train", *alone, "--max-update", 6)

    fairseq("train", *alone, "--max-update", 6, "--save-dir", tmp_path / "unbroken")
    last = [folder / "checkpoint_last.pt" for folder in (site.work / "aan" / "checkpoints", tmp_path / "unbroken")]
    torch.testing.assert_close(*map(weights_of, last), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("form", "line"), [("bars", "Pes|||Dog"), ("czeng", "id\t0.9\tPes\tDog")])
def test_corpora_with_both_languages_in_one_file_are_split(tmp_path, form, line):
    (tmp_path / "x.tgz").write_bytes(archive("x.tgz", {"./folder/01": f"{line}\nbroken\n", "folder/02": line}))
    for lang, word in (("cs", "Pes"), ("en", "Dog")):
        assert step("unpack", form, lang, tmp_path / "out", "folder/??", tmp_path / "x.tgz") == 0
        assert (tmp_path / f"out.{lang}").read_text() == f"{word}\n\n{word}\n"
