"""The server's socket, and uvicorn on it."""

import logging
import os
import socket

import uvicorn

from keras_transformer.core.errors import InputError
from keras_transformer.server.app import build_app
from keras_transformer.server.service import Service

# A load balancer keeps idle connections for about a minute, and must be the one to close them.
_SECONDS_TO_KEEP_ALIVE = 75


def listen(host: str, port: int) -> socket.socket:
    """Take the port. With port 0, the system chooses a free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2_048)
    except (OSError, OverflowError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = (
            os.strerror(number) if number > 0 else str(error).partition(" (while")[0].rstrip(".")
        )
        raise InputError(
            f"Cannot listen on port {port} of {host}: {cause}. Choose another --port or --host."
        ) from error
    # Without this option, the second packet of each reply can wait 40 ms for the client's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """The server's URL."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def build_server(service: Service) -> uvicorn.Server:
    """A server that logs nothing about requests, because a URL or a form can hold a user's text."""
    for name in ("multipart", "python_multipart", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        build_app(service),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_SECONDS_TO_KEEP_ALIVE,
    )
    return uvicorn.Server(config)
