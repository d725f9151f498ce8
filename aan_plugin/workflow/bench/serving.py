"""Measures `aan serve` against `aan translate`. Each runs in a process of its own, as a user would start it."""

import asyncio
import json
import logging
import re
import secrets
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from itertools import cycle, islice
from os import environ
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from tabulate import tabulate

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import ModelFolder

logger = logging.getLogger(__name__)

_AAN = (sys.executable, "-m", "aan_plugin")
_HOST = "127.0.0.1"
_MOST_SHORT_REQUESTS = 10
_MEMORY_READINGS = 5

Figures = dict[str, float]


class _ServerProcess(NamedTuple):
    port: int
    fields: dict[str, str]  # what each request says besides its text


def measure(folder: ModelFolder, lines: list[str], flags: Sequence[str], clients: int, requests: int) -> Figures:
    """``flags`` go to both commands. ``requests`` more are sent at the end, to watch the server's memory."""
    arguments = [str(folder.path), *flags]
    with _running_server(arguments, folder.langs, clients) as server:
        logger.info("translating %d sentences as a file", len(lines))
        _, start_up = _translate_file(arguments, lines[:1])
        expected, seconds = _translate_file(arguments, lines)
        figures = {"File: sentences/s": len(lines) / (seconds - start_up if seconds > 2 * start_up else seconds)}
        logger.info("sending them one at a time from %d clients", clients)
        start = time.perf_counter()
        found, waits = asyncio.run(_one_at_a_time(server, lines, clients))
        rate = len(lines) / (time.perf_counter() - start)
        figures |= {
            f"{clients} clients: sentences/s": rate,
            f"{clients} clients: % of the file's throughput": 100 * rate / figures["File: sentences/s"],
            f"{clients} clients: median ms to an answer": 1000 * statistics.median(waits),
            "Translations that differ from the file's": sum(a != b for a, b in zip(found, expected, strict=True)),
        }
        logger.info("sending them as one request, with short ones beside it")
        figures |= asyncio.run(_short_beside_long(server, lines))
        figures |= asyncio.run(_memory(server, lines, clients, requests))
    return figures


def table(figures: Figures) -> str:
    rows = [(name, format(value, ",d" if isinstance(value, int) else ",.1f")) for name, value in figures.items()]
    return tabulate(rows, ["Measure", "Value"], "github", disable_numparse=True, colalign=["left", "right"]) + "\n"


def _translate_file(arguments: list[str], lines: list[str]) -> tuple[list[str], float]:
    with TemporaryFile() as file:  # not a pipe, from which lines may be taken a few at a time
        file.write("".join(f"{line}\n" for line in lines).encode())
        file.seek(0)
        start = time.perf_counter()
        done = subprocess.run([*_AAN, "translate", *arguments], stdin=file, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise InputError(f"aan translate failed: {done.stderr.strip()}")
    return done.stdout.split("\n")[:-1], time.perf_counter() - start


@contextmanager
def _running_server(arguments: list[str], langs: Sequence[str], clients: int) -> Iterator[_ServerProcess]:
    limits = ["--max-queue", str(2 * clients), "--max-body", str(2**30)]
    command = [*_AAN, "serve", *arguments, "--host", _HOST, "--port", "0", *limits]
    key = secrets.token_hex()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={**environ, "AAN_API_KEY": key}) as process:
        assert process.stderr is not None
        log = ""
        try:
            while not (address := re.search(r"listening on \S+:(\d+)\n", log)):
                if not (line := process.stderr.readline()):
                    raise InputError(f"aan serve failed: {log.strip()}")
                log += line
            threading.Thread(target=sys.stderr.writelines, args=(process.stderr,), daemon=True).start()
            yield _ServerProcess(int(address[1]), {"source": langs[0], "target": langs[1], "api_key": key})
        finally:
            process.kill()


class _Client:
    """The least HTTP that our server needs. A full client would take much of the CPU that is being measured."""

    def __init__(self, server: _ServerProcess, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._fields, self._reader, self._writer = server.fields, reader, writer

    async def translate(self, q: str | list[str]) -> tuple[Any, float]:
        """The translation, and the seconds that it took."""
        start = time.perf_counter()
        answer = await self._exchange("POST /translate", json.dumps({"q": q, **self._fields}))
        return json.loads(answer)["translatedText"], time.perf_counter() - start

    async def resident_megabytes(self) -> float:
        found = re.search(r"^process_resident_memory_bytes (\S+)", await self._exchange("GET /metrics"), re.MULTILINE)
        if not found:
            raise InputError("--requests needs Linux, where the server reports its memory")
        return float(found[1]) / 1e6

    async def _exchange(self, action: str, body: str = "") -> str:
        headers = f"Host: {_HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        self._writer.write(f"{action} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode("ascii"))
        try:
            head = await self._reader.readuntil(b"\r\n\r\n")
            length = head.partition(b"content-length:")[2].split()[0]
            answer = (await self._reader.readexactly(int(length))).decode()
        except asyncio.IncompleteReadError:
            raise OSError("the server closed the connection") from None
        if not head.startswith(b"HTTP/1.1 200"):
            raise OSError(f"the server answered {answer}")
        return answer


@asynccontextmanager
async def _connected(server: _ServerProcess) -> AsyncIterator[_Client]:
    reader, writer = await asyncio.open_connection(_HOST, server.port)
    try:
        yield _Client(server, reader, writer)
    finally:
        writer.close()


async def _one_at_a_time(server: _ServerProcess, lines: list[str], clients: int) -> tuple[list[str], list[float]]:
    """Each line's translation, and the seconds that it took."""
    found, waits, unsent = [""] * len(lines), [0.0] * len(lines), enumerate(lines)

    async def send_until_done() -> None:
        async with _connected(server) as client:
            for number, line in unsent:
                found[number], waits[number] = await client.translate(line)

    await asyncio.gather(*(send_until_done() for _ in range(clients)))
    return found, waits


async def _short_beside_long(server: _ServerProcess, lines: list[str]) -> Figures:
    """The short requests follow one another from the moment that the long one is sent."""
    short = sorted(lines, key=len)[len(lines) // 2]
    async with _connected(server) as first, _connected(server) as second:
        _, alone = await second.translate(short)
        long_request = asyncio.ensure_future(first.translate(lines))
        waits: list[float] = []
        while not long_request.done() and len(waits) < _MOST_SHORT_REQUESTS:
            waits.append((await second.translate(short))[1])
        _, long_seconds = await long_request
    return {
        f"One request of {len(lines):,} sentences: ms": 1000 * long_seconds,
        "A sentence of median length alone: ms": 1000 * alone,
        f"Beside the long request, slowest of {len(waits)}: ms": 1000 * max(waits),
        "Beside the long request: % of its time": 100 * max(waits) / long_seconds,
    }


async def _memory(server: _ServerProcess, lines: list[str], clients: int, requests: int) -> Figures:
    figures, sent, endless = {}, 0, cycle(lines)
    for reading in range(_MEMORY_READINGS + 1 if requests else 0):
        goal = requests * reading // _MEMORY_READINGS
        await _one_at_a_time(server, list(islice(endless, goal - sent)), clients)
        sent = goal
        async with _connected(server) as client:
            figures[f"Resident MB after {sent:,} more requests"] = await client.resident_megabytes()
        logger.info("%d of %d more requests are answered", sent, requests)
    return figures
