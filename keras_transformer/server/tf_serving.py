"""The routes of TF Serving's REST API: a model's status and metadata, and `:predict`."""

import base64
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from keras_transformer.core.errors import InputError
from keras_transformer.server import reading
from keras_transformer.server.directions import Direction
from keras_transformer.server.reading import Fields
from keras_transformer.server.service import service_of
from keras_transformer.server.signatures import SIGNATURES, Row, Served

_VERSION = "1"  # A served model has only this version.
_LISTS = ("translations", "scores")  # These outputs have several values for each row.


def _direction(request: Request) -> Direction:
    named, name = service_of(request).directions.by_name, request.path_params["name"]
    if name not in named or request.path_params.get("version", _VERSION) != _VERSION:
        models = ", ".join(each.model for each in service_of(request).directions.firsts)
        raise HTTPException(
            404,
            f"Servable not found. This server has version {_VERSION} of: {models}. "
            "NAME-SOURCE-TARGET names one direction of a model.",
        )
    return named[name]


async def model_status(request: Request) -> Response:
    """Report that a model is available."""
    _direction(request)
    status = {"error_code": "OK", "error_message": ""}
    version = {"version": _VERSION, "state": "AVAILABLE", "status": status}
    return JSONResponse({"model_version_status": [version]})


async def metadata(request: Request) -> Response:
    """Describe the signatures, in the form in which TF Serving prints their protocol buffers."""

    def described(signature: str, names: tuple[str, ...]) -> dict[str, Any]:
        return {
            name: {
                "dtype": "DT_FLOAT" if name.startswith("score") else "DT_STRING",
                "tensor_shape": {
                    "dim": [{"size": "-1", "name": ""}] * (2 if name in _LISTS else 1),
                    "unknown_rank": False,
                },
                "name": f"{signature}_{name}:0",
            }
            for name in names
        }

    _direction(request)
    signatures = {
        name: {
            "inputs": described(name, each.inputs),
            "outputs": described(name, each.outputs),
            "method_name": "tensorflow/serving/predict",
        }
        for name, each in SIGNATURES.items()
    }
    spec = {"name": request.path_params["name"], "signature_name": "", "version": _VERSION}
    return JSONResponse(
        {"model_spec": spec, "metadata": {"signature_def": {"signature_def": signatures}}}
    )


async def predict(request: Request) -> Response:
    """Run a signature. The reply is by rows for `instances`, and by columns for `inputs`."""
    service = service_of(request)
    service.access.check_key(request, request.query_params.get("api_key"))
    await service.loaded(request, len(body := await service.read_body(request)))
    direction, fields = _direction(request), reading.json_object(body)
    name = fields.get("signature_name") or "serving_default"
    if not isinstance(name, str) or name not in SIGNATURES:
        raise InputError(f"signature_name must be one of: {', '.join(SIGNATURES)}.")
    signature = SIGNATURES[name]
    columns = _columns(fields, signature.inputs)

    def work() -> list[Row]:
        return signature.run(Served(service.directions, direction), *columns)

    rows = await service.run(request, work, len(body))
    if "instances" in fields:
        return JSONResponse({"predictions": rows})
    return JSONResponse({"outputs": {x: [row[x] for row in rows] for x in signature.outputs}})


def _columns(fields: Fields, names: tuple[str, ...]) -> list[list[bytes]]:
    """The values of each named input, from either form of request."""
    if ("instances" in fields) == ("inputs" in fields):
        raise InputError('The request must have either "instances" or "inputs".')
    if "inputs" in fields:
        columns = _by_name(fields["inputs"], names)
    elif isinstance(rows := fields["instances"], list) and rows:
        reading.check_count(rows)
        columns = [list(x) for x in zip(*(_by_name(row, names) for row in rows), strict=True)]
    else:
        raise InputError('"instances" must be a list with at least one row.')
    if not all(isinstance(x, list) and len(x) == len(columns[0]) for x in columns):
        raise InputError(f"Give each input as a list, and all of one length: {', '.join(names)}.")
    reading.check_count(columns[0])
    return [list(map(_bytes_of, column)) for column in columns]


def _by_name(value: Any, names: tuple[str, ...]) -> list[Any]:
    """The value of each input. The name of a signature's only input may be left out."""
    if isinstance(value, dict) and set(value) == set(names):
        return [value[name] for name in names]
    if len(names) > 1 or (isinstance(value, dict) and set(value) != {"b64"}):
        raise InputError(f"The inputs of this signature are: {', '.join(names)}.")
    return [value]


def _bytes_of(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")  # A lone surrogate gets `invalid_utf8`.
    try:
        return base64.b64decode(value["b64"], validate=True)
    except (TypeError, KeyError, ValueError):
        raise InputError('Each value must be a string, or {"b64": "..."} in Base64.') from None


ROUTES = [
    Route(f"/v1/models/{{name}}{version}{verb}", endpoint, methods=[method])
    for version in ("/versions/{version}", "")
    for verb, endpoint, method in (
        (":predict", predict, "POST"),
        ("/metadata", metadata, "GET"),
        ("", model_status, "GET"),
    )
]
