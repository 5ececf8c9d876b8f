"""Two servers behind a real nginx, with the configuration that the docs give."""

import contextlib
import http.client
import json
import signal
import ssl
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.clients.programs import documented, free_port, listening
from tests.helpers import MODEL, backend_free, expected_of_stored
from tests.server.running import command, multipart

pytestmark = [backend_free, pytest.mark.slow, pytest.mark.clients]
KEY = "a-key-for-the-test"
FIELDS = {"source": "en", "target": "de", "api_key": KEY}
SENTENCE = expected_of_stored()["sources"][0]
# nginx's `ip_hash` reads the first three numbers of an address, so these are different clients.
ADDRESSES = [f"127.0.{number}.1" for number in range(8)]


class Balancer:
    def __init__(self, port, certificate, servers):
        self.port, self.servers = port, servers
        self.context = ssl.create_default_context(cafile=certificate)

    def call(self, address, path, body=None, headers=None):
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, source_address=(address, 0), context=self.context
        )
        with contextlib.closing(connection):
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            reply = connection.getresponse()
            return reply.status, reply.read()

    def translate(self, address):
        body = json.dumps({"q": SENTENCE, **FIELDS})
        status, reply = self.call(address, "/translate", body, {"Content-Type": "application/json"})
        assert status == 200
        return json.loads(reply)["translatedText"]


@pytest.fixture
def balancer(monkeypatch):
    monkeypatch.setenv("KERAS_TRANSFORMER_API_KEY", KEY)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)  # nginx's workers run as another user.
        servers = [stack.enter_context(command(MODEL)) for _ in range(2)]
        subprocess.run(
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem "
            "-addext subjectAltName=IP:127.0.0.1 -out certificate.pem".split(),
            cwd=folder,
            check=True,
        )
        port, site = free_port(), documented("nginx", "upstream")
        for example, own in {
            "10.0.0.1:5000": f"127.0.0.1:{servers[0].port}",
            "10.0.0.2:5000": f"127.0.0.1:{servers[1].port}",
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/ssl/translate": str(folder),
        }.items():
            assert example in site
            site = site.replace(example, own)
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        scratch = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        (folder / "nginx.conf").write_text(
            f"daemon off; pid {folder}/pid; events {{}} http {{ access_log off; {scratch} {site} }}"
        )
        stack.enter_context(listening(port, "nginx", "-e", "stderr", "-c", folder / "nginx.conf"))
        yield Balancer(port, folder / "certificate.pem", servers)


def test_both_servers_translate_files_and_each_client_can_fetch_its_own(balancer):
    expected = balancer.servers[0].translate(SENTENCE, api_key=KEY)[1]["translatedText"]
    # The file is larger than nginx allows by default.
    code = "```\n" + "x = 1\n" * 250_000 + "```\n"
    form = multipart("guide.md", f"{SENTENCE}\n\n{code}".encode(), **FIELDS)
    for address in ADDRESSES:
        status, reply = balancer.call(address, "/translate_file", *form)
        assert status == 200, reply
        link = urlsplit(json.loads(reply)["translatedFileUrl"])
        assert (link.scheme, link.netloc) == ("https", f"127.0.0.1:{balancer.port}")
        assert balancer.call(address, link.path) == (200, f"{expected}\n\n{code}".encode())
    files = 'keras_transformer_requests_total{route="translate_file"'
    assert all(server.metric(files) for server in balancer.servers)


def test_one_server_can_stop_and_the_key_is_still_needed(balancer):
    before = [balancer.translate(address) for address in ADDRESSES]
    balancer.servers[0].process.send_signal(signal.SIGTERM)
    assert balancer.servers[0].process.wait(60) == 0
    assert [balancer.translate(address) for address in ADDRESSES] == before
    assert balancer.call(ADDRESSES[0], "/translate?q=a&source=en&target=de")[0] == 403
