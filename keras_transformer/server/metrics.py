"""What the server reports at `/metrics`, in Prometheus's format. No label holds a user's text."""

import prometheus_client as prometheus

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    """The metrics of one server."""

    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        own: dict = {"namespace": "keras_transformer", "registry": self.registry}
        self.requests = prometheus.Counter(
            "requests", "Finished requests. 499 means the client left.", ["route", "status"], **own
        )
        self.seconds = prometheus.Histogram(
            "request_seconds", "The time to answer a request.", ["route"], buckets=_SECONDS, **own
        )
        self.in_flight = prometheus.Gauge("requests_in_flight", "Unanswered requests.", **own)
        self.waiting = prometheus.Gauge("waiting_sentences", "Sentences in no batch yet.", **own)
        self.batches = prometheus.Histogram(
            "batch_sentences", "The size of a batch.", buckets=(1, 2, 4, 8, 16, 32, 64), **own
        )
        self.problems = prometheus.Counter("problems", "Reported problems.", ["kind"], **own)
