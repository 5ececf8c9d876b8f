"""Who may use the server: API keys, and the host names that a server without a key answers to."""

import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request


@dataclass(frozen=True)
class Access:
    """The rules of access.

    Attributes:
        keys: The valid API keys. If there are none, no key is needed.
        is_local: Whether the server relies on being reached only from its own machine.
        origins: The web origins whose pages may call the server.
    """

    keys: Sequence[str] = ()
    is_local: bool = True
    origins: Sequence[str] = ()

    def check_host(self, request: Request) -> None:
        """Refuse a Host header that is not loopback, to prevent DNS rebinding."""
        host = request.headers.get("host", "localhost").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self.is_local and not is_loopback(name):
            raise HTTPException(
                403,
                "Without an API key, this server answers only as localhost. To reach it by another "
                "name, start it with --api-key-file, or with --no-api-key.",
            )

    def has_key(self, request: Request, field: object) -> bool:
        """Whether the request has a valid key in its `api_key` field or as a bearer token."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        bearer = token.strip() if scheme.lower() == "bearer" else None
        given = [each for each in (field, bearer) if isinstance(each, str)]
        pairs = ((x.encode(errors="replace"), key.encode()) for x in given for key in self.keys)
        return any(hmac.compare_digest(*pair) for pair in pairs)

    def check_key(self, request: Request, field: object) -> None:
        """Refuse a request without a valid key, if the server needs one."""
        if self.keys and not self.has_key(request, field):
            # The page knows this error by its words, in page/server.js.
            raise HTTPException(
                403, "Invalid API key. Send it as api_key, or in the header Authorization: Bearer."
            )


def is_loopback(host: str) -> bool:
    """Whether a host name or an address always means this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
