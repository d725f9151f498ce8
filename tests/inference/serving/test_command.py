import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.helpers import CASES, ROOT, aan
from tests.inference.serving.helpers import SHEEP, metric, translate, wait_until

WITHOUT = "import sys; sys.modules[{!r}] = None; from aan_plugin.cli.main import main; sys.exit(main())"


@pytest.mark.slow
def test_the_command_needs_no_torch_obeys_its_flags_and_on_sigterm_answers_what_it_accepted(model):
    flags = ["--port", "0", "--device", "cpu", "--threads", "1", "--max-len-a", "0", "--max-len-b", "5"]
    command = [sys.executable, "-c", WITHOUT.format("torch"), "serve", model, *flags]
    environment = {**os.environ, "AAN_API_KEY": "secret"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment, cwd=ROOT) as server:
        try:
            log = server.stderr.readline() + server.stderr.readline()
            url = re.search(r"listening on (http://127\.0\.0\.1:\d+)", log)
            assert url, log
            with httpx.Client(base_url=url[1], timeout=60, trust_env=False) as client, ThreadPoolExecutor() as pool:
                assert translate(client, SHEEP).status_code == 403
                answer = pool.submit(translate, client, [SHEEP] * 4000, api_key="secret")
                wait_until(lambda: metric(client, "aan_queue_length") == 1)
                server.send_signal(signal.SIGTERM)
                assert answer.result().json() == {
                    "translatedText": ["Ein Schaf hört einen Hund"] * 4000,
                    "warnings": [["truncated"]] * 4000,
                }
            assert server.wait(60) == 0 and server.stderr.read() == ""
        finally:
            server.kill()


def test_a_port_in_use_is_a_clear_error(model, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert aan("serve", model, "--port", port) == 2
    assert f"port {port}: Address already in use" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--api-key", ""], "--api-key must be"), (["--beam", 999], "--beam must be"), (["nowhere"], "nowhere")],
)
def test_bad_flags_stop_the_start(model, flags, cause, capsys):
    assert aan("serve", model, *flags, "--port", 0) == 2
    assert cause in capsys.readouterr().err


def test_a_missing_extra_is_named(model):
    command = [sys.executable, "-c", WITHOUT.format("fastapi"), "serve", model, "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=60)
    assert done.returncode == 2 and ".[serve]" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does the server report its memory")
@pytest.mark.slow
def test_the_benchmark_compares_a_server_with_a_file(model, tmp_path):
    sizes = "--sentences", 20, "--clients", 4, "--requests", 10, "--threads", 1, "--device", "cpu"
    text, report = CASES / "translate" / "clean.en", tmp_path / "report.json"
    assert aan("bench", "--serving", model, "-i", text, *sizes, "--flags=--lenpen 2", "--json", report) == 0
    (figures,) = json.loads(report.read_text())["rows"]
    assert figures["Translations that differ from the file's"] == 0
    assert figures["4 clients: sentences/s"] > 0 and figures["Resident MB after 10 more requests"] > 0
