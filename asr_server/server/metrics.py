"""Prometheus metrics. docs/operations.md lists them."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from asr_server.jobs.job import Job
from asr_server.jobs.tallies import Tallies
from asr_server.pool.admission import Admission
from asr_server.pool.model import ServedModel
from asr_server.pool.pool import Pool

_BUCKETS = (0.1, 0.25, 0.5, 1, 1.5, 2.5, 5, 10, 30, 60, 300, 1800)
_FINISH_REASONS = ("stop", "length", "repetition", "abort", "error")


class Metrics:
    def __init__(self, pool: Pool, admission: Admission, jobs: Tallies) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "asr_requests", "Requests that ended", ["route", "outcome", "status"], registry=registry
        )
        self.latency = Histogram(
            "asr_request_seconds",
            "From the first byte in to the last byte out, of requests that succeeded",
            ["route"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.turns = Counter("asr_live_turns", "Turns that ended", ["outcome"], registry=registry)
        self.turn_latency = Histogram(
            "asr_live_turn_seconds",
            "From the end of a turn to its completed text",
            buckets=_BUCKETS,
            registry=registry,
        )
        self.keyed_registry = keyed = CollectorRegistry()  # its series name the keys
        self.key_requests = Counter(
            "asr_key_requests", "Requests that ended", ["key_name", "outcome"], registry=keyed
        )
        self.key_audio = Counter(
            "asr_key_audio_seconds", "Audio transcribed", ["key_name"], registry=keyed
        )
        Gauge("asr_requests_in_flight", "Uploads admitted", registry=registry).set_function(
            lambda: admission.active["max_requests"]
        )
        Gauge("asr_live_connections", "Open WebSockets", registry=registry).set_function(
            lambda: admission.active["max_live_connections"]
        )
        ProcessCollector(registry=registry)
        registry.register(_Models(pool))
        registry.register(_Jobs(jobs))
        jobs.on_completed = self._count_job

    def _count_job(self, job: Job) -> None:
        if name := job.owner.partition(":")[0]:
            self.key_audio.labels(name).inc(job.processed_seconds)


class _Jobs(Collector):
    def __init__(self, tallies: Tallies) -> None:
        self._tallies = tallies

    def collect(self) -> Iterator[Metric]:
        jobs, gauge = self._tallies, GaugeMetricFamily
        yield gauge("asr_jobs_queued", "Jobs that wait, for any replica", jobs.queued)
        yield gauge("asr_jobs_running", "Jobs in work, on any replica", jobs.running)
        yield gauge("asr_jobs_oldest_queued_seconds", "Its age", jobs.oldest_queued_seconds)
        ended = CounterMetricFamily("asr_jobs_ended", "Jobs that ended here", labels=["status"])
        for status in ("completed", "failed", "cancelled"):
            ended.add_metric([status], jobs.ended[status])
        yield ended


class _Models(Collector):
    """Reads the tallies that the pipeline keeps, so that it need not know of Prometheus."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def collect(self) -> Iterator[Metric]:
        gauge, counter = GaugeMetricFamily, CounterMetricFamily
        yield self._each(gauge, "worker_up", "1 while it takes work", lambda m: m.is_available)
        yield self._each(gauge, "model_loaded", "1 while it runs", lambda m: m.healthy)
        yield self._each(gauge, "queue_depth", "Work items queued or running", lambda m: m.waiting)
        audio = counter("asr_audio_seconds", "Audio transcribed", labels=["model"])
        yield self._each(counter, "retries", "Windows decoded again", lambda m: m.counts["retries"])
        yield self._each(
            counter, "worker_restarts", "Workers replaced", lambda m: m.counts["restarts"]
        )
        forced = counter(
            "asr_penalties_overridden", "Requests with a penalty forced", labels=["model"]
        )
        stages = counter("asr_stage_seconds", "Time at work", labels=["model", "stage"])
        finishes = counter("asr_finish_reasons", "Decodings", labels=["model", "reason"])
        for asked in filter(None, [self._pool.auto, *self._pool.models]):
            audio.add_metric([asked.name], asked.audio_seconds)
            forced.add_metric([asked.name], asked.penalties_overridden)
            stages.add_metric([asked.name, "audio"], asked.reading_seconds)
        for model in self._pool.models:
            name = model.name
            for stage in ("encode", "decode", "align", "speakers"):
                stages.add_metric([name, stage], model.stage_seconds[stage])
            for reason in _FINISH_REASONS:
                finishes.add_metric([name, reason], model.counts[f"finish:{reason}"])
        yield from (audio, forced, stages, finishes)

    def _each(
        self,
        kind: type[GaugeMetricFamily] | type[CounterMetricFamily],
        name: str,
        summary: str,
        read: Callable[[ServedModel], float],
    ) -> Metric:
        family = kind(f"asr_{name}", summary, labels=["model"])
        for model in self._pool.models:
            family.add_metric([model.name], float(read(model)))
        return family
