"""Fetching published files from hosts that are often busy."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from keras_transformer.core.errors import InputError, require
from keras_transformer.core.progress import say

_SECONDS_OF_SILENCE = 120
_PAUSES = (5, 15, 30, 60, 120, 300, 300, 600)  # Seconds to wait before each round of retries.
_BUSY = (408, 429, 500, 502, 503, 504)


class File(NamedTuple):
    """A file's URL, the local path to save it at, and its expected SHA-256 checksum."""

    url: str
    path: Path
    sha256: str


def download(files: Iterable[File]) -> None:
    """Download the missing files. A finished file is kept even if other files fail."""
    waiting = list(files)
    failures: dict[File, Exception | None] = {}
    # Retrying in rounds keeps one busy host from delaying the files on other hosts.
    for pause in (*_PAUSES, None):
        failures.update({file: _try(file) for file in waiting})
        waiting = [file for file in waiting if _is_temporary(failures[file])]
        if not waiting or pause is None:
            break
        causes = ", ".join(f"{file.path.name} ({_cause(failures[file])})" for file in waiting)
        say(f"Could not get {causes}. Trying again in {pause:g} s; Ctrl-C keeps the rest")
        time.sleep(pause)
    if missing := {file: error for file, error in failures.items() if error}:
        raise InputError(
            "Could not download all files. The same command goes on from here. Or pass --data-dir "
            "with your own copy, run --demo, or fetch these by hand:"
            + "".join(f"\n  {x.url} to {x.path} ({_cause(error)})" for x, error in missing.items())
        ) from next(iter(missing.values()))


def _try(file: File) -> Exception | None:
    pooch = require("pooch", "Downloading a corpus")
    downloader = pooch.HTTPDownloader(True, chunk_size=2**16, timeout=_SECONDS_OF_SILENCE)
    try:
        pooch.retrieve(file.url, file.sha256, file.path.name, file.path.parent, None, downloader)
    except (OSError, ValueError) as error:
        return error
    return None


def _is_temporary(error: Exception | None) -> bool:
    """Retry a busy host, a timeout or a broken transfer, but not a 404 or a failed DNS lookup."""
    import requests
    import urllib3

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in _BUSY
    if isinstance(error, requests.ConnectionError):
        reason = getattr(error.args[0], "reason", None)
        return not isinstance(
            reason, urllib3.exceptions.NameResolutionError | urllib3.exceptions.ProxyError
        )
    return isinstance(error, requests.Timeout | requests.exceptions.ChunkedEncodingError)


def _cause(error: Exception | None) -> str:
    if "SHA256" in str(error):
        return "its checksum is not the published one"
    if (response := getattr(error, "response", None)) is not None:
        return f"the host answered {response.status_code}"
    return "the host fell silent" if "timed out" in str(error) else str(error)[:160]
