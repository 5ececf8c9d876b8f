"""Other programs, started on free ports of loopback, and the steps that the docs give for them."""

import contextlib
import re
import socket
import subprocess

from tests.helpers import ROOT
from tests.server.running import until


def documented(language, containing):
    """The one code block of the page on deployment that has this text."""
    page = (ROOT / "docs/deploying.md").read_text()
    (block,) = (x for x in re.findall(f"```{language}\n(.*?)```", page, re.S) if containing in x)
    return block


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def listening(port, *command, **options):
    """Run a program until the block ends. The block starts when the program takes connections."""

    def is_up():
        assert process.poll() is None, f"{command[0]} has stopped"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            until(is_up)
            yield
        finally:
            process.terminate()
