"""Prometheus metrics. No label's value comes from a client, so the number of series is bounded."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aan_plugin.engine.scheduler import Load
from aan_plugin.inference.serving.admission import Admission
from aan_plugin.inference.serving.directions import ServedDirections

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    def __init__(self, directions: ServedDirections, queue: Admission) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("aan_requests", "Requests answered", ["path", "status"], registry=registry)
        self.seconds = Histogram(
            "aan_request_seconds", "Time to a successful answer", ["path"], buckets=_SECONDS, registry=registry
        )
        self.characters = Counter("aan_characters", "Characters translated", ["source", "target"], registry=registry)
        Gauge("aan_queue_length", "Requests that are held", registry=registry).set_function(lambda: queue.length)
        Gauge("aan_queue_limit", "The queue length at which requests get 429", registry=registry).set(
            queue.limits.queue
        )
        Gauge("aan_queue_bytes", "Their bodies' bytes", registry=registry).set_function(lambda: queue.bytes)
        Gauge("aan_queue_sentences", "Their sentences", registry=registry).set_function(lambda: queue.sentences)
        registry.register(_EngineLoad(directions))
        ProcessCollector(registry=registry)

    def count_characters(self, source: str, target: str, characters: int) -> None:
        self.characters.labels(source, target).inc(characters)


class _EngineLoad(Collector):
    def __init__(self, directions: ServedDirections) -> None:
        self._directions = directions

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = ["source", "target"]
        waiting = GaugeMetricFamily("aan_sentences_waiting", "Sentences that wait for a slot", labels=labels)
        in_flight = GaugeMetricFamily("aan_sentences_in_flight", "Sentences in the batch", labels=labels)
        loads: dict[tuple[str, str], list[Load]] = {}  # multilingual models may have the same labels
        for offer, served in zip(self._directions.offers, self._directions.all, strict=True):
            loads.setdefault(offer.labels, []).append(served.engine.load())
        for values, group in loads.items():
            waiting.add_metric(values, sum(load.waiting for load in group))
            in_flight.add_metric(values, sum(load.in_flight for load in group))
        yield from (waiting, in_flight)


class Counting:
    """Middleware that counts and times each answer as it starts."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def counting_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                path = scope["route"].path if "route" in scope else "other"
                self._metrics.requests.labels(path, message["status"]).inc()
                if message["status"] == 200:
                    self._metrics.seconds.labels(path).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, counting_send)
