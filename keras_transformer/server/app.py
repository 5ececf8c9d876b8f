"""The web application: its routes, its page, and the replies to errors."""

import functools
import time
import traceback
from importlib import resources

import prometheus_client
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keras_transformer.core.clients import ClientGoneError
from keras_transformer.core.errors import InputError
from keras_transformer.core.progress import say
from keras_transformer.server import libretranslate, tf_serving
from keras_transformer.server.service import Service, service_of

_CLIENT_CLOSED_REQUEST = 499  # This status is nginx's. It appears only in the metrics.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PAGE = resources.files(__package__).joinpath("page")
_PAGE_FILES = {"/": "index.html"} | {f"/page/{x.name}": x.name for x in _PAGE.iterdir()}
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}


def build_app(service: Service) -> Starlette:
    """The application. Its requests wait until `service.open` has been called."""
    routes = [*libretranslate.ROUTES, *tf_serving.ROUTES, Route("/health", health)]
    routes += [Route("/metrics", metrics), *(Route(path, page) for path in _PAGE_FILES)]
    middleware = [Middleware(_AroundEachRequest)]
    if origins := service.access.origins:
        allowed: dict = {"allow_methods": ["GET", "POST"], "allow_headers": ["Authorization"]}
        middleware.insert(0, Middleware(CORSMiddleware, allow_origins=origins, **allowed))
    handlers: dict = {HTTPException: _reply_to_an_error}
    app = Starlette(routes=routes, middleware=middleware, exception_handlers=handlers)
    app.state.service = service
    return app


async def health(request: Request) -> Response:
    """Answer 200 once the models are warm. This never waits for a translation."""
    _ = service_of(request).directions  # This raises a 503 while the models are loading.
    return JSONResponse({"status": "ok"})


async def metrics(request: Request) -> Response:
    """The metrics, for Prometheus."""
    text = prometheus_client.generate_latest(service_of(request).metrics.registry)
    return Response(text, media_type="text/plain; version=0.0.4")


async def page(request: Request) -> Response:
    """The web page, its styles or one of its scripts."""
    name = _PAGE_FILES[request.scope["path"]]
    return Response(_page_file(name), media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


@functools.cache
def _page_file(name: str) -> bytes:
    return _PAGE.joinpath(name).read_bytes()


async def _reply_to_an_error(_: Request, error: Exception) -> Response:
    """Both APIs report an error as {"error": message}."""
    headers = None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, InputError):
        status, message = 400, str(error)
    elif isinstance(error, ClientGoneError | ClientDisconnect):
        status, message = _CLIENT_CLOSED_REQUEST, "The client has disconnected."
    else:  # An exception's own message may quote a user's text, so only its type is logged.
        frames = "".join(traceback.format_tb(error.__traceback__))
        say(f"error: a request failed with {type(error).__name__} at\n{frames}")
        status, message = 500, "The server failed to handle this request."
    # A message may quote a field that is not valid Unicode.
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


class _AroundEachRequest:
    """Checks the host name, answers errors, adds the security headers, and counts the request."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, start, status = Request(scope), time.monotonic(), 0
        service = service_of(request)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            service.access.check_host(request)
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            await (await _reply_to_an_error(request, error))(scope, receive, send_with_headers)
        route = getattr(scope.get("endpoint"), "__name__", "other")
        service.metrics.requests.labels(route, status).inc()
        service.metrics.seconds.labels(route).observe(time.monotonic() - start)
