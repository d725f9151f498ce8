"""LibreTranslate's `/translate_file`, and a server's glossary."""

import gzip

import pytest

from aan_plugin.formats.folder import Defaults
from aan_plugin.inference.serving import downloads
from aan_plugin.inference.serving.admission import Busy
from aan_plugin.inference.settings import Settings
from tests.inference.serving.helpers import EN_DE, SCHAF, SHEEP, translate


def upload(client, name, content, **fields):
    return client.post("/translate_file", data=EN_DE | fields, files={"file": (name, content)})


@pytest.mark.parametrize("source", ["en", "auto"])
def test_a_file_comes_back_as_a_download_under_a_safe_name(client, source):
    answer = upload(client, "../a; b ü.md", f"# {SHEEP}\n\n`A cat.`\n".encode("utf-16"), source=source).json()
    file = client.get(answer["translatedFileUrl"])
    assert (file.content.decode(), answer["warnings"]) == (f"# {SCHAF}\n\n`A cat.`\n", [])
    assert file.headers["content-disposition"] == "attachment; filename*=UTF-8''a%3B%20b%20%C3%BC_de.md"
    assert client.get("/download_file/" + "0" * 32).status_code == 404


def test_clients_are_told_the_suffixes(client):
    settings = client.get("/frontend/settings").json()
    assert settings["filesTranslation"] and {".txt", ".html", ".po", ".srt"} <= set(settings["supportedFilesFormat"])


@pytest.mark.parametrize(
    ("name", "content", "status", "message"),
    [
        ("a.docx", b"PK", 400, "its name must end in"),
        ("a.json", b"{\n,", 400, "a.json, line 2"),
        ("a.txt", b"caf\xe9", 400, "file, line 1"),
        ("a.txt", b"a" * 3000, 413, "the body is over"),
        ("a.txt", gzip.compress(b"a" * 3000), 413, "the file is over the limit of 2,000 characters"),
        ("a.txt", b"A dog runs. " * 30, 413, "the file is over the limit of 20 sentences"),
        ("a.md", b"|a" * 50, 413, "over the limit of 40 of the signs"),
    ],
    ids=["suffix", "broken", "latin-1", "large", "packed", "sentences", "cells"],
)
def test_refusals(start, name, content, status, message):
    answer = upload(start(max_body=2000, max_sentences=20), name, content)
    assert answer.status_code == status and message in answer.json()["error"]


def test_it_needs_a_file_and_the_key(start):
    client = start(api_key="secret")
    assert upload(client, "a.txt", b"A dog.").status_code == 403
    assert upload(client, "a.txt", b"A dog.", api_key="secret").status_code == 200
    answer = client.post("/translate_file", json=EN_DE | {"file": "A dog.", "api_key": "secret"})
    assert answer.status_code == 400 and "multipart" in answer.json()["error"]


def test_only_fetched_or_expired_files_make_room(monkeypatch):
    kept = downloads.Downloads(3000)
    first, second = (kept.add("a", bytes(1000)) for _ in range(2))
    with pytest.raises(Busy):
        kept.check_room()
    kept.fetch(first)
    kept.check_room()
    assert kept.fetch(first) is None and kept.fetch(second) is not None
    monkeypatch.setattr(downloads, "KEPT_SECONDS", -1)
    assert kept.fetch(kept.add("a", b"")) is None


def test_the_servers_glossary_holds_for_texts_and_files(start, tmp_path):
    (tmp_path / "terms").write_text("dog\tPudel\n")
    client = start(settings=Settings.from_options(Defaults(), glossary=tmp_path / "terms"))
    assert "Pudel" in translate(client, SHEEP).json()["translatedText"]
    assert "Pudel" in client.get(upload(client, "a.txt", SHEEP.encode()).json()["translatedFileUrl"]).text


def test_a_message_that_keeps_its_source_is_a_warning(start, tmp_path):
    (tmp_path / "terms").write_text("dog\t@:pudel\n")  # Vue I18n would read it as a link to another message
    client = start(settings=Settings.from_options(Defaults(), glossary=tmp_path / "terms"))
    answer = upload(client, "a.json", f'["{SHEEP}"]'.encode()).json()
    assert "unwritable" in answer["warnings"] and client.get(answer["translatedFileUrl"]).json() == [SHEEP]
