import json
import urllib.request
from urllib.error import HTTPError

import pytest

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


def test_a_large_body_gets_413_before_it_has_all_come(start):
    body = json.dumps({"q": SHEEP, **EN_DE}).encode()
    client = start(max_body=len(body))
    assert status_of(begin(client, f"Content-Length: {len(body)}", body)) == 200
    assert status_of(begin(client, f"Content-Length: {len(body) + 1}")) == 413
    assert status_of(begin(client, "Transfer-Encoding: chunked", b"1\r\n \r\n" * (len(body) + 1))) == 413


def test_a_client_that_sends_everything_first_still_reads_the_413(client):
    with pytest.raises(HTTPError) as refusal:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{client.base_url}/translate", b"q" * 20_000_000, timeout=60)
    assert refusal.value.code == 413 and "1,048,576 bytes" in json.load(refusal.value)["error"]


def test_a_stalled_body_gets_408_and_an_abandoned_one_is_no_failure(start, monkeypatch, caplog):
    client = start()
    begin(client, "Content-Length: 10", b"{").close()
    wait_until(lambda: metric(client, "aan_requests_total", status="499") == 1)
    monkeypatch.setattr("aan_plugin.inference.serving.bodies.BODY_SECONDS", 0.05)
    assert status_of(begin(client, "Content-Length: 10", b"{")) == 408
    assert not caplog.records


def test_a_full_queue_answers_429_while_its_requests_are_still_held(start):
    client = start(max_queue=50)
    with model_held(client) as arrived:
        accepted = [send(client, SHEEP) for _ in range(50)]
        wait_until(lambda: len(arrived) == 50)
        refused = translate(client, SHEEP)
        assert client.get("/health").status_code == 200 and metric(client, "aan_queue_length") == 50
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1") and "50" in refused.json()["error"]
    assert set(map(status_of, accepted)) == {200}
    assert translate(client, SHEEP).json() == {"translatedText": SCHAF, "warnings": []}


@pytest.mark.slow
def test_a_short_request_passes_a_long_one_whose_client_then_leaves_and_frees_its_slots(start, monkeypatch):
    monkeypatch.setattr("aan_plugin.inference.pipelines._WINDOW", 10**6)  # so that only the engine can stop it
    client = start()
    engine = client.directions.all[0].engine
    with send(client, [SHEEP] * 20_000):
        wait_until(lambda: engine.load().in_flight)
        assert translate(client, SHEEP).json() == {"translatedText": SCHAF, "warnings": []}
        assert metric(client, "aan_sentences_waiting", **EN_DE) > 0
    wait_until(lambda: metric(client, "aan_requests_total", status="499") == 1)
    assert engine.load() == (0, 0) and metric(client, "aan_queue_length") == 0
