"""A host on loopback that stalls, breaks off and refuses."""

import hashlib
import http.server
import re
import socket
import threading
import time

import pytest

from keras_transformer import InputError
from keras_transformer.training.data import download
from tests.helpers import backend_free

pytestmark = backend_free
DATA = b"text" * 1000


@pytest.fixture
def host(tmp_path, monkeypatch):
    """`host(name=[what each request meets, ...])` gives the files, and counts the requests."""
    scripts = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fate = scripts[self.path[1:]].pop(0)
            time.sleep(1 if fate == "silent" else 0)
            self.send_response(fate if isinstance(fate, int) else 200)
            self.send_header("Content-Length", str(len(DATA)))
            self.end_headers()
            self.wfile.write(DATA if fate == 200 else DATA[:10])
            self.wfile.flush()
            time.sleep(1 if fate == "stalls" else 0)

        def log_message(self, *_):
            pass

    def files(**fates):
        scripts.update(fates)
        url, checksum = f"http://127.0.0.1:{server.server_port}", hashlib.sha256(DATA).hexdigest()
        return [download.File(f"{url}/{name}", tmp_path / name, checksum) for name in fates]

    monkeypatch.setattr(download, "_SECONDS_OF_SILENCE", 0.5)
    monkeypatch.setattr(download, "_PAUSES", (0,) * 4)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield files
        server.shutdown()


def test_it_outlasts_a_bad_host_and_says_what_is_happening(host, capsys):
    files = host(a=[503, "silent", "stalls", "breaks off", 200], b=[200])
    download.download(files)
    assert [file.path.read_bytes() for file in files] == [DATA, DATA]
    errors = capsys.readouterr().err
    assert "a (the host answered 503). Trying again" in errors and errors.count("fell silent") == 2


def test_finished_files_are_kept_and_the_others_can_be_fetched_by_hand(host, tmp_path):
    files = host(busy=[503] * 5, gone=[404], fine=[200])
    with pytest.raises(InputError) as failure:
        download.download(files)
    named = [line.split()[:3:2] for line in str(failure.value).splitlines()[1:]]
    assert named == [[file.url, str(file.path)] for file in files[:2]]
    assert [path.name for path in tmp_path.iterdir()] == ["fine"]
    (tmp_path / "gone").write_bytes(DATA)
    host(busy=[200])  # Any other request would find its script empty.
    download.download(files)
    assert len(list(tmp_path.iterdir())) == 3


def test_files_share_each_pause_and_none_follows_the_last_round(host, monkeypatch, capsys):
    monkeypatch.setattr(download, "_PAUSES", (0.01, 0.02))
    with pytest.raises(InputError):
        download.download(host(a=[503] * 3, b=[429] * 3))
    assert re.findall(r"Trying again in (\S+) s", capsys.readouterr().err) == ["0.01", "0.02"]


@pytest.mark.parametrize("cause", ["404", "checksum", "no such name"])
def test_a_lasting_failure_is_not_retried(cause, host, monkeypatch, capsys):
    def fail_lookup(*_):
        raise socket.gaierror(socket.EAI_NONAME, cause)

    (file,) = host(a=[404 if cause == "404" else 200])
    if cause == "no such name":
        monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    with pytest.raises(InputError) as failure:
        download.download([file._replace(sha256="0" * 64)])
    assert cause in f"{failure.value} {failure.value.__cause__}"
    assert "Trying again" not in capsys.readouterr().err
