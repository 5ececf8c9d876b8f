"""The client for whom a thread is working, so that a server can stop or limit that work.

Long loops call `check_client`. Outside a server there is no client, and the call does nothing.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, TypeVar

Item = TypeVar("Item")
# What a server limits in a request. A node is a piece of a file's structure, such as a tag.
Counted = Literal["segments", "sentences", "nodes"]


class ClientGoneError(Exception):
    """Whoever asked for a translation has left, so the remaining work is dropped."""


class Client:
    """Whoever waits for a thread's translations. A server sets `is_gone` if they leave."""

    is_gone = False

    def check(self, made: Counted | None = None) -> None:
        """Raise if the client has left. `made` says that the thread has made one more of these."""
        if self.is_gone:
            raise ClientGoneError

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """The thread is within this block while the engine works for it."""
        yield


CLIENT: ContextVar[Client | None] = ContextVar("the client of this thread", default=None)


def check_client(made: Counted | None = None) -> None:
    """`Client.check` for this thread's client, if it has one."""
    if client := CLIENT.get():
        client.check(made)


class Nodes(list[Item]):
    """A list for a library's parser to fill, which checks the client at each node."""

    def append(self, node: Item) -> None:
        """Add a node."""
        check_client("nodes")
        super().append(node)
