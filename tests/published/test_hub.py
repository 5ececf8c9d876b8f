"""Models by `hf://`, from a server on loopback."""

import hashlib
import http.server
import os
import subprocess
import sys
import threading

import pytest

from tests.helpers import MODEL, backend_free

pytestmark = backend_free


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def environment_for(server, home):
    environment = {k: x for k, x in os.environ.items() if not k.startswith("HF_")}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
    return environment | {
        "no_proxy": "127.0.0.1",
        "HF_HOME": str(home),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


@pytest.fixture(params=["hub", "mirror"])
def hub(t5_folder, request):
    """A server on loopback with one model, `owner/tiny`, and the paths that it was asked for.

    It refuses to list the repository. The hub says why a file is missing, and a mirror does not.
    """
    files = files_in(t5_folder)
    files |= {"pytorch_model.bin": b"not wanted", "modeling.py": b"not wanted"}
    del files["generation_config.json"]
    commit, asked = "c0ffee" + "0" * 34, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(path := self.path.partition("?")[0])
            _, owner, name, verb, *_ = *path.split("/"), "", ""
            is_file = (owner, verb) == ("owner", "resolve") and name in server.repositories
            body = server.repositories[name].get(path.rpartition("/")[2], b"") if is_file else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            if body or request.param == "hub":
                self.send_header("X-Repo-Commit", commit)
            if not body and request.param == "hub":
                self.send_header("X-Error-Code", "EntryNotFound" if is_file else "RepoNotFound")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories = {"tiny": files}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server, asked, request.param
        server.shutdown()


def test_the_hub_with_its_cache_revisions_and_offline_mode(hub, tmp_path):
    server, asked, kind = hub
    environment = environment_for(server, tmp_path)

    def copy(name, **more):
        """`average` of one model reads it and writes it, and starts no backend."""
        command = [sys.executable, "-m", "keras_transformer", "average", name, "--target", "de"]
        command += ["--output", tmp_path / "copy", "--overwrite"]
        done = subprocess.run(command, env=environment | more, capture_output=True, text=True)
        return done.returncode, done.stderr

    assert copy("hf://owner/tiny@v2")[0] == 0
    fetched = {path.rpartition("/")[2] for path in asked}
    assert fetched == {"config.json", "generation_config.json", "spiece.model", "model.safetensors"}
    assert asked[0] == "/owner/tiny/resolve/v2/config.json"
    assert all("/resolve/c0ffee" in path for path in asked if not path.endswith("/config.json"))
    count = len(asked)
    status, errors = copy("hf://owner/tiny@v2", HF_HUB_OFFLINE="1")
    assert (status, errors.count("\n")) == (0, 1)
    assert "or hf://OWNER/NAME" in copy("owner/tiny")[1] and len(asked) == count
    status, errors = copy("hf://owner/other")
    assert (status, errors.count("\n")) == (2, 1) and "Cannot get hf://owner/other" in errors
    server.shutdown()
    server.server_close()
    if kind == "hub":  # The cache knows which files are missing, so it needs no network.
        assert copy("hf://owner/tiny@v2")[0] == 0
    status, errors = copy("hf://owner/tiny", HF_HUB_OFFLINE="1")
    assert (status, errors.count("\n")) == (2, 1) and "the network" in errors


_EVERY_USE = """
import sys
import keras_transformer as kt
from keras_transformer.cli.main import main
from keras_transformer.storage.loading import language_pairs, open_to_train

for name in ("hf://owner/folder", "hf://owner/converted", "hf://owner/stock"):
    assert language_pairs(name) == [("en", "de")]
    print(*kt.Translator.load(name, engine="ctranslate2").translate(["A dog sees a cat."]))
    main(["translate", name, "--input", sys.argv[1]])
assert open_to_train("hf://owner/folder", "en", "de", None)[0].weights
main(["export", "hf://owner/folder", sys.argv[2], "--format", "ctranslate2"])
"""


@pytest.mark.parametrize("hub", ["mirror"], indirect=True)
def test_our_model_folder_and_our_exports_open_by_name(hub, tmp_path, run_cli):
    server = hub[0]
    server.repositories["folder"] = files_in(MODEL)
    for name, kind in (("converted", "ctranslate2"), ("stock", "transformers")):
        assert run_cli("export", MODEL, tmp_path / name, "--format", kind)[0] == 0
        server.repositories[name] = files_in(tmp_path / name)
    (tmp_path / "text.txt").write_text("A dog sees a cat.\n")
    command = [sys.executable, "-c", _EVERY_USE, tmp_path / "text.txt", tmp_path / "again"]
    done = subprocess.run(
        command, env=environment_for(server, tmp_path), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout == "Ein Hund sieht eine Katze.\n" * 6 + f"{tmp_path / 'again'}\n"
