"""The model is a function that waits until a test lets it go on, so nothing here is timed."""

import threading

import pytest

from keras_transformer.server import service
from tests.helpers import backend_free
from tests.server.running import multipart, scripted_directions, serving, until

pytestmark = backend_free
WORDS = [a + b + c for a in "bdfg" for b in "aeiou" for c in "lmnrs"]


class Gate:
    """A server whose engine runs one batch each time that `allow` is released."""

    def __init__(self, **options):
        self.directions = scripted_directions(self.script, batch_size=8)
        self.allow, self.batches = threading.Semaphore(0), []
        engine = self.directions[0].pipeline.model.engine
        self.scheduler, search = engine.scheduler, engine._search

        def gated(options, batch, size):
            self.batches.append(engine.tokenizer.decode(ids for ids, _ in batch))
            assert self.allow.acquire(timeout=60)
            return search(options, batch, size)

        engine._search = gated
        self.server = serving(self.directions, **options)

    def script(self, sentence):
        if sentence == "secret poison":
            raise RuntimeError(sentence)
        return sentence.title()

    def __enter__(self):
        self.client = self.server.__enter__()
        return self

    def __exit__(self, *error):
        self.allow.release(1_000)
        self.server.__exit__(None, None, None)

    def send(self, q, waiting):
        """Start a request, and return once that many sentences wait behind a running batch."""
        connection = self.client.start("/translate", {"q": q, "source": "en", "target": "de"})
        until(lambda: self.batches and self.scheduler.waiting == waiting)
        return connection

    def text(self, connection):
        return self.client.finish(connection)[1]["translatedText"]


def test_a_lone_request_starts_at_once_and_those_that_wait_share_a_batch():
    with Gate() as gate:
        connections = [gate.send(word, waiting) for waiting, word in enumerate(WORDS[:6])]
        assert gate.client.call("/health") == (200, {"status": "ok"})
        assert gate.client.metric("keras_transformer_waiting_sentences") == 5
        gate.allow.release(2)
        assert list(map(gate.text, connections)) == [word.title() for word in WORDS[:6]]
        assert gate.batches == [WORDS[:1], WORDS[1:6]]


def test_a_long_document_does_not_hold_up_a_short_request():
    with Gate() as gate:
        long, short = gate.send(WORDS, 92), gate.send("dog", 93)
        gate.allow.release(3)
        assert gate.text(short) == "Dog" and ["dog"] in gate.batches
        gate.allow.release(100)
        assert gate.text(long) == [word.title() for word in WORDS]


def test_a_failure_stays_with_its_request_and_its_text_is_not_logged(capfd):
    with Gate() as gate:
        first, bad, good = (gate.send(x, n) for n, x in enumerate(["a", "secret poison", "dog"]))
        gate.allow.release(100)
        assert (gate.text(first), gate.text(good), gate.client.finish(bad)[0]) == ("A", "Dog", 500)
    logged = capfd.readouterr().err
    assert "RuntimeError" in logged and "secret" not in logged


def test_the_work_of_a_client_that_has_gone_is_dropped():
    with Gate() as gate:
        gate.send(WORDS, 92).close()
        until(lambda: gate.scheduler._calls[0].client.is_gone)
        gate.allow.release(100)
        until(
            lambda: gate.client.metric(
                'keras_transformer_requests_total{route="translate",status="499"}'
            )
        )
        assert len(gate.batches) == 1
        assert gate.client.metric("keras_transformer_requests_in_flight") == 0


REQUESTS = {
    "text": ("/translate", {"q": "dog", "source": "en", "target": "de"}),
    "predict": ("/v1/models/toy:predict", {"instances": ["dog"]}),
    "file": ("/translate_file", *multipart("a.txt", b"dog", source="en", target="de")),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_burst_waits_its_turn_and_only_a_lasting_overload_gives_429(kind, monkeypatch):
    with Gate(max_queue=2) as gate:
        running = [gate.send(word, waiting) for waiting, word in enumerate(WORDS[:2])]
        burst = [gate.client.start(*REQUESTS[kind]) for _ in range(9)]
        until(lambda: gate.client.service._waiting == 9)
        burst.pop().close()
        until(lambda: gate.client.service._waiting == 8)
        for limit, value in (("MOST_WAITING", 8), ("SECONDS_TO_WAIT", 0.05)):
            with monkeypatch.context() as patch:
                patch.setattr(service, limit, value)
                assert (
                    gate.client.call(*REQUESTS[kind])[0] == 429
                    and gate.client.headers["Retry-After"]
                )
        assert gate.client.call("/health")[0] == 200
        gate.allow.release(100)
        assert [gate.client.finish(each)[0] for each in running + burst] == [200] * 10


def test_only_a_few_files_are_worked_on_at_once_and_each_reports_its_progress():
    with Gate() as gate:
        text = "\n".join(WORDS).encode()
        connections = [
            gate.client.start(
                "/translate_file", *multipart("a.txt", text, source="en", target="de", job=job)
            )
            for job in "abcde"
        ]
        until(lambda: len(gate.client.service.progress) == 4 and gate.client.service._waiting == 1)
        found = [gate.client.call(f"/progress/{job}")[1] for job in "abcde"]
        assert sorted((x["done"], x["total"]) for x in found) == [(0, 0)] + [(0, 100)] * 4
        gate.allow.release(1_000)
        assert [gate.client.finish(each)[0] for each in connections] == [200] * 5
        assert not gate.client.service.progress
