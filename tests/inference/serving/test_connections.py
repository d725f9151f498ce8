import http.client
import json
import socket

import pytest

from tests.inference.serving.helpers import EN_DE, SHEEP, metric, model_held, send, status_of, translate, wait_until

BLANK = 8_000_000  # bytes that come back as they are, and are more than a system buffers


def connect(client, sent=b""):
    connection = socket.socket()
    connection.settimeout(30)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", client.base_url.port))
    connection.sendall(sent)
    return connection


def never_reading(client):
    body = json.dumps({"q": " " * BLANK, **EN_DE})
    head = (
        f"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    )
    connection = connect(client, f"{head}\r\n\r\n{body}".encode())
    assert connection.recv(12) == b"HTTP/1.1 200"
    return connection


def read_to_the_end(connection):
    with connection, connection.makefile("rb") as received:
        return received.read()


@pytest.mark.parametrize(
    "sent", [b"", b"POST /tra", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\nG"], ids=["nothing", "part", "second"]
)
def test_a_silent_connection_is_closed(client, monkeypatch, sent):
    monkeypatch.setattr("aan_plugin.inference.serving.connections.IDLE_SECONDS", 0.5)
    assert read_to_the_end(connect(client, sent)).count(b"200 OK") == sent.count(b"/health")


def test_a_connection_that_waits_for_its_translation_stays_open(start, monkeypatch):
    client = start()
    with model_held(client) as arrived:
        waiting = send(client, SHEEP)
        wait_until(lambda: arrived)
        monkeypatch.setattr("aan_plugin.inference.serving.connections.IDLE_SECONDS", 0.5)
        assert read_to_the_end(connect(client)) == b""
    assert status_of(waiting) == 200


def test_silent_connections_give_way_to_a_new_one_without_a_log(start, caplog):
    client = start(connections=4)
    silent = [connect(client) for _ in range(12)]
    assert translate(client, SHEEP).status_code == 200
    assert len(client.server.server_state.connections) <= 4
    assert read_to_the_end(silent[0]) == b"" and not caplog.records
    for connection in silent:
        connection.close()


def test_an_unread_answer_keeps_its_place_until_its_connection_is_closed(start, monkeypatch):
    client = start(max_body=2 * BLANK)
    with never_reading(client):
        assert metric(client, "aan_queue_length") == 1
        monkeypatch.setattr("aan_plugin.inference.serving.connections.IDLE_SECONDS", 0.5)
        wait_until(lambda: metric(client, "aan_queue_length") == 0)


def test_a_client_that_does_not_read_cannot_keep_the_server_from_stopping(start, monkeypatch):
    monkeypatch.setattr("aan_plugin.inference.serving.server._SENDING_SECONDS", 0)
    client = start(max_body=2 * BLANK, stop_seconds=0)
    with never_reading(client):
        client.server.should_exit = True
        client.thread.join(30)
        assert not client.thread.is_alive()


def test_work_that_cannot_finish_before_the_server_stops_gets_503(start, caplog):
    client = start(stop_seconds=0)
    with model_held(client) as arrived, send(client, SHEEP) as connection:
        wait_until(lambda: arrived)
        client.server.should_exit = True
        answer = http.client.HTTPResponse(connection)
        answer.begin()
        assert (answer.status, answer.getheader("retry-after")) == (503, "1")
        assert "stopping" in json.load(answer)["error"]
        client.thread.join(30)
        assert not client.thread.is_alive() and not client.server.workers.end_within(0)
    assert client.server.workers.end_within(30) and not caplog.records
