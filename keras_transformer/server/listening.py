"""The server's socket, and uvicorn on it."""

import asyncio
import functools
import logging
import os
import socket
from typing import Any

import uvicorn

from keras_transformer.core.errors import InputError
from keras_transformer.server import connections
from keras_transformer.server.app import build_app
from keras_transformer.server.service import Service

# A load balancer keeps idle connections for about a minute, and must be the one to close them.
_SECONDS_TO_KEEP_ALIVE = 75
_BACKLOG = 2_048
_TICKS_BETWEEN_CHECKS = 5  # uvicorn ticks ten times a second.


def listen(host: str, port: int) -> socket.socket:
    """Take the port. With port 0, the system chooses a free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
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


class Server(uvicorn.Server):
    """A server that logs nothing about requests, because a URL or a form can hold a user's text."""

    def __init__(self, service: Service) -> None:
        for name in ("asyncio", "multipart", "python_multipart", "uvicorn.error"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._service = service
        self._connections = connections.Connections(connections.most_connections())
        protocol: Any = functools.partial(connections.Connection, others=self._connections)
        config = uvicorn.Config(
            build_app(service),
            http=protocol,
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=connections.ACCEPTED_AT_ONCE,
            timeout_keep_alive=_SECONDS_TO_KEEP_ALIVE,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start to accept connections."""
        await super().startup(sockets)
        # asyncio has one number for what it accepts at once and for the system's backlog.
        for listener in sockets or ():
            listener.listen(_BACKLOG)

    async def on_tick(self, counter: int) -> bool:
        """Drop the clients that are overdue. Returns whether to stop."""
        if counter % _TICKS_BETWEEN_CHECKS == 0:
            self._connections.drop_overdue()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Answer the requests in flight. Clients that are overdue are still dropped meanwhile."""

        async def keep_dropping() -> None:
            while True:
                self._connections.drop_overdue()
                await asyncio.sleep(1)

        self._service.is_closing, dropping = True, asyncio.create_task(keep_dropping())
        try:
            await super().shutdown(sockets)
        finally:
            dropping.cancel()
