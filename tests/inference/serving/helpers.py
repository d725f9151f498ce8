"""Requests that the server's tests share."""

import contextlib
import json
import socket
import threading
import time
from unittest import mock

from prometheus_client.parser import text_string_to_metric_families

EN_DE = {"source": "en", "target": "de"}
SHEEP, SCHAF = "A sheep hears a dog.", "Ein Schaf hört einen Hund."
CAT, KATZE = "A cat calls a small mouse.", "Eine Katze ruft eine kleine Maus."


def translate(client, q, **fields):
    return client.post("/translate", json={"q": q, **EN_DE, **fields})


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def begin(client, header, body=b"", path="/translate"):
    """A socket on which a request has been sent, as far as ``body`` goes."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{header}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def send(client, q):
    body = json.dumps({"q": q, **EN_DE}).encode()
    return begin(client, f"Content-Length: {len(body)}", body)


def status_of(connection):
    with connection, connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


@contextlib.contextmanager
def model_held(client):
    """Within the block, searches wait before they start. Yields a list with an item for each that has come."""
    engine, arrived, release = client.directions.all[0].engine, [], threading.Event()

    def held(*arguments, search=engine.search):
        arrived.append(1)
        release.wait(60)
        return search(*arguments)

    with mock.patch.object(engine, "search", held):
        try:
            yield arrived
        finally:
            release.set()
