"""A request's fields, and the limits on its size."""

import contextlib
import io
import json
import urllib.parse
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from keras_transformer.core.errors import InputError

MAX_BODY_BYTES, MAX_FORM_BYTES = 1_000_000, 10_000_000  # The second is for a form with a file.
MAX_TEXT_FILE_BYTES, MAX_UNPACKED_BYTES = 2_000_000, 30_000_000
MAX_TEXTS = 1_024  # TF Serving takes as many rows in a request to one of our exports.
_MOST_FIELDS = MAX_TEXTS + 32
Fields = dict[str, Any]


class Upload(NamedTuple):
    """A file in a form."""

    name: str
    data: bytes


def check_size(size: int, limit: int, what: str = "The request") -> None:
    """Refuse something of more than `limit` bytes."""
    if size > limit:
        raise HTTPException(413, f"{what} has over {limit:,} bytes. Send it in parts.")


def check_file_size(file: Upload, is_archive: bool) -> None:
    """Refuse a file with too much text, because parsing a file cannot be interrupted."""
    if not is_archive:
        return check_size(len(file.data), MAX_TEXT_FILE_BYTES, "The file")
    # A damaged archive is refused later, by its format.
    with contextlib.suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
        members = zipfile.ZipFile(io.BytesIO(file.data)).infolist()
        check_size(sum(x.file_size for x in members), MAX_UNPACKED_BYTES, "The unpacked file")


def json_object(body: bytes) -> Fields:
    """The members of a body in JSON."""
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON ({error}).") from None
    if not isinstance(content, dict):
        raise InputError("The body must be a JSON object.")
    return content


async def read_fields(request: Request, body: bytes) -> Fields:
    """The fields of the query, and those of a JSON or form body. A repeated field is a list."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    query = _grouped(_url_encoded(request.scope["query_string"]))
    if kind == "multipart/form-data":
        return query | _grouped(await _multipart(request, body))
    # `curl -d '{...}'` calls its JSON a form.
    is_json = kind.endswith("json") or body.lstrip().startswith(b"{")
    return query | (json_object(body) if is_json and body else _grouped(_url_encoded(body)))


def _url_encoded(data: bytes) -> Sequence[tuple[str, Any]]:
    try:
        return urllib.parse.parse_qsl(
            data.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS
        )
    except UnicodeDecodeError:
        raise InputError("A field is not valid UTF-8.") from None
    except ValueError:
        raise HTTPException(413, f"The request has over {_MOST_FIELDS:,} fields.") from None


async def _multipart(request: Request, body: bytes) -> list[tuple[str, Any]]:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    try:
        async with Request(request.scope, receive).form(
            max_files=1, max_fields=_MOST_FIELDS
        ) as form:
            return [
                (name, Upload(x.filename or "", await x.read()) if isinstance(x, UploadFile) else x)
                for name, x in form.multi_items()
            ]
    except (ValueError, LookupError):  # These are the parser's errors, and an unknown charset's.
        raise InputError("The body is not a valid multipart form.") from None


def _grouped(items: Sequence[tuple[str, Any]]) -> Fields:
    values: dict[str, list[Any]] = {}
    for name, value in items:
        values.setdefault(name, []).append(value)
    return {name: own if len(own) > 1 else own[0] for name, own in values.items()}


def check_count(texts: Sequence[object]) -> None:
    """Refuse a request with too many texts."""
    if len(texts) > MAX_TEXTS:
        raise HTTPException(413, f"The request has over {MAX_TEXTS:,} texts. Send them in parts.")
