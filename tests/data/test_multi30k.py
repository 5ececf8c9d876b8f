import functools
import gzip
import http.server
import threading

import pytest

import keras_transformer as kt
from keras_transformer import InputError
from keras_transformer.core import files
from keras_transformer.training.data import multi30k
from tests.helpers import backend_free, shared_data

pytestmark = backend_free


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    folder = tmp_path / "published"
    folder.mkdir()
    for name, text in {"val.en.gz": b"A dog.\n", "val.de.gz": b"Ein Hund.\n"}.items():
        (folder / name).write_bytes(gzip.compress(text))
        monkeypatch.setitem(multi30k.CHECKSUMS, name, files.sha256(folder / name))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(multi30k, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_downloads_once(publisher, tmp_path):
    corpus = kt.datasets.multi30k("de", cache_dir=tmp_path).valid
    assert list(corpus) == [("A dog.", "Ein Hund.")]
    (publisher / "val.en.gz").unlink()
    assert list(corpus) == [("A dog.", "Ein Hund.")]


@pytest.mark.parametrize(("split", "message"), [("valid", "checksum"), ("train", "404")])
def test_a_failed_download_leaves_no_bad_file(split, message, publisher, tmp_path):
    (publisher / "val.en.gz").write_bytes(b"something else")
    with pytest.raises(InputError, match=f"(?s)--data-dir.*--demo.*{message}"):
        list(getattr(kt.datasets.multi30k("de", cache_dir=tmp_path), split))
    assert {path.name for path in (tmp_path / "multi30k").iterdir()} <= {"val.de.gz"}


def test_the_checksums_are_those_of_the_publishers_files():
    folder = shared_data("multi30k")
    assert {name: files.sha256(folder / name) for name in multi30k.CHECKSUMS} == multi30k.CHECKSUMS
