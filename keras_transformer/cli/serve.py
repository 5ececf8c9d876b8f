"""Serve models over HTTP, with LibreTranslate's API, TF Serving's REST API and a web page."""

import argparse
import os
import signal
from pathlib import Path

from keras_transformer.cli import background, common, search_flags
from keras_transformer.core import signals
from keras_transformer.core.errors import InputError, check_at_least
from keras_transformer.core.progress import say

KEY_VARIABLE = "KERAS_TRANSFORMER_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("models", nargs="+", metavar="MODEL", help="as for translate")
    for side in ("source", "target"):
        parser.add_argument(
            f"--{side}", nargs="+", default=[], metavar="LANG", help=f"{side} languages (all)"
        )
    common.add_zero_shot_option(parser)
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (%(default)s)"
    )
    parser.add_argument("--port", type=int, default=5000, help="0 takes a free one (%(default)s)")
    keys = parser.add_mutually_exclusive_group()
    keys.add_argument(
        "--api-key-file", type=Path, metavar="FILE", help=f"one key on each line (${KEY_VARIABLE})"
    )
    keys.add_argument("--no-api-key", action="store_true", help="let anyone use the server")
    parser.add_argument(
        "--cors-origin",
        nargs="+",
        default=[],
        metavar="ORIGIN",
        help="let the web pages of these origins call the server, or with * any page",
    )
    parser.add_argument(
        "--max-queue",
        type=int,
        default=256,
        metavar="N",
        help="the most requests to work on at once; further ones wait (%(default)s)",
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        default=32,
        metavar="N",
        help="the most sentences in a batch (%(default)s)",
    )
    search_flags.add_options(parser.add_argument, *search_flags.SEARCH, *search_flags.QUALITY)
    search_flags.add_engine_options(parser, "auto", "precision")
    common.add_import_option(parser)


def run(options: argparse.Namespace) -> None:
    """Run the command."""
    # The web framework is imported here, so that the other commands start without it.
    from keras_transformer.cli import served_models
    from keras_transformer.server import access, listening
    from keras_transformer.server.service import Service

    check_at_least(1, **{"--max-queue": options.max_queue})
    search = search_flags.translation_options(options)
    keys = [] if options.no_api_key else _keys(options.api_key_file)
    is_local = not keys and not options.no_api_key
    if is_local and not access.is_loopback(options.host):
        raise InputError(
            f"--host {options.host} lets other machines in. Pass --api-key-file FILE or set "
            f"{KEY_VARIABLE}. To let anyone translate, pass --no-api-key."
        )
    origins = [origin.rstrip("/") for origin in options.cors_origin]
    service = Service(access.Access(keys, is_local, origins), options.max_queue)
    server = listening.Server(service)

    received: list[int] = []

    def stop(signal_number: int = 0) -> None:
        received.append(signal_number)
        server.should_exit = True

    # The port is taken first, so that `/health` can answer while the models are loading.
    with listening.listen(options.host, options.port) as listener, signals.handled_by(stop):
        address = listening.address_of(listener)

        def load() -> None:
            directions = served_models.load(options, search, service.metrics.batches.observe)
            service.open(directions)
            say(f"Serving {directions.describe()} at {address}")

        loading = background.start(load)
        loading.add_done_callback(lambda done: stop() if done.exception() else None)
        server.run([listener])  # On SIGTERM or Ctrl-C, this finishes the requests in flight.
    if not loading.done() or server.force_exit:
        raise signals.Interrupted(max(received, default=signal.SIGINT))
    loading.result()


def _keys(path: Path | None) -> list[str]:
    if path and not path.is_file():
        raise InputError(f"--api-key-file {path} does not exist, or is not a file. Check the path.")
    text = path.read_text("utf-8-sig", "replace") if path else os.environ.get(KEY_VARIABLE, "")
    lines = filter(None, map(str.strip, text.splitlines()))
    keys = [line for line in lines if not (path and line.startswith("#"))]
    if path and not keys:
        raise InputError(f"--api-key-file {path} is empty. Write a key into it.")
    return keys
