"""The real TFDS builder, on small archives of our own. A proxy on loopback stands for the net."""

import hashlib
import http.server
import io
import tarfile
import threading

import pytest

import keras_transformer as kt
from keras_transformer import InputError
from keras_transformer.training.data import download

pytestmark = pytest.mark.only_on("tensorflow")


def text_of(subset, language):
    return [f"{subset} {language} {number}\rstill the same line" for number in range(3)]


def archives(target):
    from tensorflow_datasets.translate.wmt import DATASET_MAP

    training = ["europarl_v7", "commoncrawl", "newscommentary_v9", "multiun", "gigafren"]
    members = {}
    for name in [*training, "newstest2013", "newstest2014"]:
        subset = DATASET_MAP[name]
        if target not in subset.sources:
            continue
        for path, language in zip(subset.get_path(target), (target, "en"), strict=True):
            lines = text_of(name, language)
            if path.endswith(".sgm"):
                lines = [f'<seg id="{n}">{name} {language} {n}</seg>' for n in range(3)]
            data = "\n".join(lines).encode()
            if path.endswith(".gz"):
                import gzip

                data = gzip.compress(data)
            members.setdefault(subset.get_url(target)[0], {})[path] = data
    packed = {}
    for url, files in members.items():
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w" if url.endswith(".tar") else "w:gz") as archive:
            for path, data in files.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        packed[url] = buffer.getvalue()
    return packed


@pytest.fixture
def host(tmp_path, monkeypatch):
    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            data = server.archives.get(self.path)
            self.send_response(503 if data is None else 200)
            self.end_headers()
            self.wfile.write(data or b"")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.archives = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("http_proxy", "https_proxy", "no_proxy"):
            value = "" if name == "no_proxy" else f"http://127.0.0.1:{server.server_port}"
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
        yield server
        server.shutdown()


@pytest.mark.parametrize(("target", "pairs"), [("de", 9), ("fr", 15)])
def test_splits_run_from_english_with_their_own_references(
    target, pairs, host, monkeypatch, tmp_path, capsys
):
    from tensorflow_datasets.core.download.checksums import UrlInfo
    from tensorflow_datasets.translate.wmt14 import Wmt14Translate

    host.archives = archives(target)
    checksums = {
        url: UrlInfo(len(data), hashlib.sha256(data).hexdigest(), url.rpartition("/")[2])
        for url, data in host.archives.items()
    }
    monkeypatch.setattr(Wmt14Translate, "url_infos", checksums)
    splits = kt.datasets.wmt14(target)
    train, valid, test = map(list, splits)
    assert f"Downloading WMT14 en-{target} (" in capsys.readouterr().err

    assert len(train) == pairs and all("\r" in source for source, _ in train)
    for source, reference in train + valid + test:
        assert " en " in source and source.replace(" en ", f" {target} ") == reference
    assert sorted(source for source, _ in valid) == text_of("newstest2013", "en")
    assert sorted(source for source, _ in test) == [f"newstest2014 en {n}" for n in range(3)]
    host.archives = {}
    assert list(splits.train) == train


def test_a_failed_download_names_each_file_and_where_to_put_it(host, monkeypatch, tmp_path):
    monkeypatch.setattr(download, "_PAUSES", ())
    with pytest.raises(InputError, match=r"--data-dir.*--demo") as failure:
        list(kt.datasets.wmt14("de").test)
    lines = str(failure.value).splitlines()[1:]
    assert [line.split()[0] for line in lines] == sorted(archives("de"))
    assert all(f" to {tmp_path}/downloads/manual/" in x and "503" in x for x in lines)
