import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from aan_plugin.formats.documents.html import HtmlDocument
from aan_plugin.inference.serving import bodies, served
from aan_plugin.inference.serving.admission import Admission, Busy
from aan_plugin.inference.serving.limits import MIB, Limits, usual_sentences
from aan_plugin.text.pipeline.sentences import Splitter
from tests.inference.serving.helpers import (
    EN_DE,
    SCHAF,
    SHEEP,
    begin,
    metric,
    model_held,
    send,
    status_of,
    translate,
    wait_until,
)


@pytest.mark.parametrize(
    ("q", "fields", "cause"),
    [
        (f"{SHEEP} " * 21, {}, "20 sentences"),
        ("A dog runs\n" * 21, {}, "20 sentences"),
        ("A dog runs\t" * 21, {}, "20 sentences"),
        ("A dog runs home " * 21, {}, "20 sentences"),
        ([f"{SHEEP} {SHEEP}"] * 11, {}, "20 sentences"),
        ("<p>A dog runs" * 21, {"format": "html"}, "20 sentences"),
        ([""] * 21, {}, "20 texts"),
        ("<br>" * 81, {"format": "html"}, "80 line breaks, tabs, tags and braces"),
        ("{name} " * 81, {}, "80 line breaks, tabs, tags and braces"),
        ([SHEEP] * 11, {"alternatives": 3}, "alternatives are over the limit of 40"),
    ],
    ids=range(10),
)
def test_too_much_text_gets_413_before_any_is_searched(start, q, fields, cause):
    client = start(max_sentences=20)
    with model_held(client) as arrived:
        refused = translate(client, q, **fields)
    assert refused.status_code == 413 and cause in refused.json()["error"] and not arrived
    assert [metric(client, f"aan_queue_{name}") for name in ("length", "bytes", "sentences")] == [0, 0, 0]


def test_a_request_at_the_limits_is_translated(start):
    client = start(max_sentences=20)
    assert translate(client, " ".join([SHEEP] * 20)).json()["translatedText"] == " ".join([SCHAF] * 20)
    assert translate(client, [SHEEP] * 10, alternatives=99).json()["translatedText"] == [SCHAF] * 10


def test_the_default_limit_refuses_a_megabyte_of_tiny_sentences_and_grows_with_the_body(client):
    assert translate(client, "Go. " * 250_000).status_code == 413
    assert [usual_sentences(body) for body in (100, MIB, 8 * MIB)] == [20_000, 20_000, 160_000]


@pytest.mark.parametrize("long", [[SHEEP] * 130, ("dog " * 8 + "\n") * 126 + "dog"], ids=["sentences", "characters"])
def test_long_requests_share_a_limit_and_a_short_one_still_enters(start, long):
    client = start(max_sentences=130)
    with model_held(client) as arrived:
        accepted = [send(client, long), send(client, long)]
        wait_until(lambda: len(arrived) == 2)
        refused = translate(client, long)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert "260 sentences" in refused.json()["error"]
        accepted.append(send(client, SHEEP))
        wait_until(lambda: len(arrived) == 3)
    assert set(map(status_of, accepted)) == {200}
    assert translate(client, long).status_code == 200


def test_a_short_request_enters_when_one_request_holds_every_place():
    admission = Admission(Limits())
    admission.hold_sentences(admission.enter(is_trusted=True), 40_000)
    for texts in (["a" * 618], ["a" * 4096], ["Go."] * 128):
        admission.enter(is_trusted=True).admit_texts(texts)
    assert admission.sentences == 40_000 + 19 + 128 + 128
    with pytest.raises(Busy, match="40,000 sentences"):
        admission.enter(is_trusted=True).admit_texts(["Go."] * 129)


def test_an_upload_has_a_place_in_the_queue(start):
    client = start(max_queue=1)
    with begin(client, "Content-Length: 10", b"{"):
        wait_until(lambda: metric(client, "aan_queue_length") == 1)
        assert status_of(begin(client, "Content-Length: 10")) == 429
    wait_until(lambda: metric(client, "aan_queue_length") == 0)
    assert translate(client, SHEEP).status_code == 200


def test_uploads_share_a_limit_in_bytes_and_a_short_one_still_enters(start):
    client = start()
    uploads = [begin(client, f"Content-Length: {MIB}") for _ in range(16)]
    wait_until(lambda: metric(client, "aan_queue_bytes") == 16 * MIB)
    assert status_of(begin(client, "Content-Length: 5000")) == 429
    assert status_of(begin(client, "Transfer-Encoding: chunked", b"2000\r\n" + b" " * 0x2000)) == 429
    assert translate(client, SHEEP).status_code == 200
    for upload in uploads:
        upload.close()
    wait_until(lambda: metric(client, "aan_queue_bytes") == 0)


def test_a_wrong_key_in_the_header_or_the_query_is_refused_before_the_body_comes(start):
    client = start(api_key="se cret&")
    assert status_of(begin(client, "Content-Length: 10\r\nAuthorization: Bearer wrong")) == 403
    assert status_of(begin(client, "Content-Length: 10", path="/translate?api_key=wrong%ff")) == 403
    assert client.post("/translate", params={"api_key": "se cret&"}, json={"q": SHEEP, **EN_DE}).status_code == 200
    assert translate(client, SHEEP, api_key="se cret&").status_code == 200


def test_uploads_without_the_key_are_bounded_and_do_not_shut_out_one_with_it(start):
    client = start(api_key="secret", max_queue=1)
    body = json.dumps({"q": SHEEP, **EN_DE}).encode()
    with begin(client, "Content-Length: 10"):
        wait_until(lambda: metric(client, "aan_queue_length") == 1)
        assert status_of(begin(client, "Content-Length: 10")) == 429
        assert status_of(begin(client, f"Content-Length: {len(body)}\r\nAuthorization: Bearer secret", body)) == 200


def test_no_text_is_parsed_on_the_event_loop(client, monkeypatch):
    loops = []

    def watched(function):
        return lambda *arguments: loops.append(asyncio._get_running_loop()) or function(*arguments)

    monkeypatch.setattr(bodies, "_parse", watched(bodies._parse))
    monkeypatch.setattr(served, "HtmlDocument", watched(HtmlDocument))
    assert translate(client, "<!--" * 260_000, format="html").status_code == 413
    assert translate(client, SHEEP, format="html").status_code == 200
    assert loops == [None] * 3


def test_requests_of_a_size_take_turns_at_their_text(client, monkeypatch):
    working, most = set(), []

    def split(self, segment, split=Splitter.split):
        working.add(self)
        client.get("/health").raise_for_status()
        most.append(len(working))
        working.remove(self)
        return split(self, segment)

    monkeypatch.setattr(Splitter, "split", split)
    with ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(lambda _: translate(client, SHEEP).json()["translatedText"], range(32)))
    assert answers == [SCHAF] * 32 and max(most) == 1
