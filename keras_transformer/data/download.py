"""Fetching a published file."""

from pathlib import Path

from keras_transformer.errors import InputError, require

_SECONDS_OF_SILENCE = 30
_RETRIES = 3


def download(url: str, path: Path, sha256: str) -> None:
    """Make `path` a copy of `url` with that checksum, unless it already is one."""
    pooch = require("pooch", "Downloading a corpus", "pooch")
    name = path.name
    store = pooch.Pooch(path.parent, "", {name: sha256}, {name: url}, retry_if_failed=_RETRIES)
    downloader = pooch.HTTPDownloader(True, chunk_size=2**16, timeout=_SECONDS_OF_SILENCE)
    try:
        store.fetch(name, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = "its checksum is not the published one" if "SHA256" in str(error) else error
        raise InputError(
            f"Could not download {url} ({str(cause)[:160]}). Try again later, pass --data-dir "
            "with your own copy, or run --demo, which needs no download."
        ) from error
