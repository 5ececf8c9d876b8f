"""A real Weblate, set up by the docs' command, gets suggestions from t5-small."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.clients.programs import documented, free_port, listening
from tests.helpers import ROOT, backend_free
from tests.server.running import command

pytestmark = [backend_free, pytest.mark.slow, pytest.mark.clients]
HERE, WEBLATE = Path(__file__).parent, ROOT / ".venv-weblate/bin"
KEY = "a-key-for-the-test"
PROTECTED = re.compile(r"%\(\w+\)[sd]|%[sd]|\{\w+\}|</?\w+[^>]*>")
# Each message has its flags for gettext, and a word that its French translation must have.
MESSAGES = {
    "The house is small.": ("", "maison"),
    "Hello %(name)s, you have %(count)d new messages.": ("python-format", "nouveaux"),
    "The file %s was not found.": ("c-format", "fichier"),
    "{user} bought {number} books.": ("python-brace-format", "livres"),
    "Read the <b>new rules</b> before you start.": ("xml-text", "règles"),
    "Open <a href='/help'>the manual</a> for %s.": ("xml-text, c-format", "manuel"),
}


@contextlib.contextmanager
def postgres():
    """Yield the port of a new database server."""
    (programs, *_) = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    user = "postgres" if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        start = [programs / "initdb", "-U", "weblate", "-A", "trust", "-E", "UTF8", folder]
        subprocess.run(start, user=user, cwd=folder, check=True)
        port = free_port()
        flags = "-D", folder, "-k", folder, "-h", "127.0.0.1", "-p", port, "-F"
        with listening(port, programs / "postgres", *flags, user=user, cwd=folder):
            yield port


@pytest.fixture
def in_weblate(tmp_path):
    """A function that runs a shell command with a new Weblate, and returns its output."""
    port = free_port()
    redis = listening(port, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    with redis, postgres() as database:
        environment = {
            "PATH": f"{WEBLATE}:{os.defpath}",
            "HOME": str(tmp_path),
            "PYTHONPATH": str(HERE),
            "DJANGO_SETTINGS_MODULE": "weblate_settings",
            "WEBLATE_FOLDER": str(tmp_path),
            "WEBLATE_POSTGRES_PORT": str(database),
            "WEBLATE_REDIS_PORT": str(port),
        }

        def run(line):
            return subprocess.check_output(line, shell=True, env=environment, cwd=tmp_path)

        run("weblate migrate && weblate createadmin")
        yield run


def test_suggestions_keep_their_placeholders_and_tags(in_weblate, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_TRANSFORMER_API_KEY", KEY)
    entries = (f'#, {flags}\nmsgid "{x}"\nmsgstr ""\n' for x, (flags, _) in MESSAGES.items())
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n'
    (tmp_path / "app.pot").write_text("\n".join([header, *entries]))

    # Weblate's set-up asks for English to German, which this server does not have.
    with command("hf://google-t5/t5-small", "--source", "en", "--target", "fr") as server:
        step = documented("bash", "install_machinery").replace("YOUR_KEY", KEY)
        said = in_weblate(step.replace("https://translate.example.com", server.url))
        assert b"Service installed: LibreTranslate" in said
        found = json.loads(in_weblate(f"python {HERE}/weblate_editor.py app.pot fr"))["fr"]

    assert found.keys() == MESSAGES.keys()
    for source, suggestion in found.items():
        assert PROTECTED.findall(suggestion) == PROTECTED.findall(source)
        assert MESSAGES[source][1] in suggestion
    assert re.search("<b>nouvelles règles</b>", " ".join(found.values()))
    assert re.search("<a href='/help'>(le )?manuel</a>", " ".join(found.values()))
