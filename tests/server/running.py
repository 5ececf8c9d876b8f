"""A server on loopback, in a thread or as a process, and a client for it."""

import argparse
import contextlib
import http.client
import json
import subprocess
import sys
import threading
import time
from functools import partial

from keras_transformer.cli import serve, served_models
from keras_transformer.server import listening
from keras_transformer.server.access import Access
from keras_transformer.server.directions import Direction, ServedDirections
from keras_transformer.server.service import Service
from keras_transformer.translation.assembly import pipeline_of
from keras_transformer.translation.options import TranslationOptions
from tests.documents.engines import tokenizer
from tests.scripted import scripted


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def multipart(name, data, **fields):
    """The body and the headers of a form with one file."""
    start = "--cut\r\nContent-Disposition: form-data; name="
    texts = "".join(f'{start}"{key}"\r\n\r\n{value}\r\n' for key, value in fields.items())
    body = f'{texts}{start}"file"; filename="{name}"\r\n\r\n'.encode() + data + b"\r\n--cut--\r\n"
    return body, {"Content-Type": "multipart/form-data; boundary=cut"}


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def start(self, path, body=None, headers=()):
        """Send a request without waiting for its reply. A dictionary is sent as JSON."""
        headers = dict(headers)
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection

    def finish(self, connection):
        with contextlib.closing(connection):
            response = connection.getresponse()
            self.headers, data = response.headers, response.read()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(data) if is_json else data

    def call(self, path, body=None, headers=()):
        return self.finish(self.start(path, body, headers))

    def translate(self, q, **fields):
        return self.call("/translate", {"q": q, "source": "en", "target": "de", **fields})

    def metric(self, name):
        lines = self.call("/metrics")[1].decode().splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))


def load_directions(*arguments):
    """The directions that `serve` opens for these arguments."""
    serve.add_arguments(parser := argparse.ArgumentParser())
    return served_models.load(
        parser.parse_args(list(map(str, arguments))), TranslationOptions(), bool
    )


def scripted_directions(script, pairs=(("en", "de"),), batch_size=32, **options):
    directions = []
    for source, target in pairs:
        translator = scripted(tokenizer(), script, source, target)
        how = TranslationOptions(**{"repair": False, "batch_size": batch_size, **options})
        directions.append(Direction("toy", source, target, partial(pipeline_of, translator, how)))
    return ServedDirections(directions)


@contextlib.contextmanager
def serving(directions, max_queue=256, **access):
    """Yield a client of a server in this process. `client.service` is the server's state."""
    service = Service(Access(**access), max_queue)
    if directions:
        service.open(directions)
    server = listening.Server(service)
    with listening.listen("127.0.0.1", 0) as listener:
        client = Client(listener.getsockname()[1])
        client.service = service
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        try:
            yield client
        finally:
            server.should_exit = True
            thread.join(60)


@contextlib.contextmanager
def command(*arguments, before=()):
    """Yield a client of `keras-transformer serve`. `client.process` is that process.

    `before` is a command that starts it.
    """
    line = [
        *before,
        sys.executable,
        "-m",
        "keras_transformer",
        "serve",
        *map(str, arguments),
        "--port=0",
    ]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = []
            while not "".join(said[-1:]).startswith("Serving"):
                said.append(process.stderr.readline())
                assert said[-1], said
            client = Client(int(said[-1].rpartition(":")[2]))
            client.process = process
            yield client
        finally:
            process.kill()
