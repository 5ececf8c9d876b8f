"""The routes of LibreTranslate's API, with our `problems`, `sentences` and `/progress`."""

import urllib.parse
from pathlib import PureWindowsPath
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import display_name, ordinary_code
from keras_transformer.formats import document_formats
from keras_transformer.server import reading, texts
from keras_transformer.server.directions import Direction, ServedDirections
from keras_transformer.server.downloads import SECONDS_KEPT
from keras_transformer.server.reading import Fields, Upload
from keras_transformer.server.service import service_of
from keras_transformer.text import detection
from keras_transformer.text.detection import Detection
from keras_transformer.text.tokenizer import check_sentences

# Weblate accepts a server's settings only if this request succeeds, whatever its own languages
# are. A server without English to German answers it too, with the German word.
_WEBLATES_PROBE = {"q": ["test"], "source": "en", "target": "de"}
_LONGEST_JOB_NAME = 64
_SUFFIXES = [suffix for each in document_formats.FORMATS.values() for suffix in each.suffixes]


async def _fields(request: Request, is_file: bool = False) -> tuple[Fields, int]:
    """The fields of a request whose key is valid, and its size. It waits for the models to load."""
    service = service_of(request)
    body = await service.read_body(request, is_file)
    fields = await reading.read_fields(request, body)
    size = len(body) + len(request.scope["query_string"])
    service.access.check_key(request, fields.get("api_key"))
    await service.loaded(request, size)
    return fields, size


def _required(fields: Fields, name: str, kind: Any = str, description: str = "a string") -> Any:
    if not fields.get(name):
        raise InputError(f"Invalid request: missing {name} parameter")
    if not isinstance(fields[name], kind):
        raise InputError(f"Invalid request: {name} must be {description}")
    return fields[name]


def _direction(directions: ServedDirections, fields: Fields) -> Direction:
    return directions.between(_required(fields, "source"), _required(fields, "target"))


def _detected(found: Detection) -> dict[str, object]:
    """LibreTranslate's form of a detected language. Its confidence is in percent."""
    return {"confidence": round(100 * found.confidence), "language": ordinary_code(found.language)}


def _count_of_alternatives(fields: Fields) -> int:
    try:
        return max(0, int(fields.get("alternatives") or 0))
    except (TypeError, ValueError, OverflowError):
        raise InputError("Invalid request: alternatives parameter is not a number") from None


async def translate(request: Request) -> Response:
    """Translate `q`, which is a text or a list of texts. The reply has the same form."""
    service = service_of(request)
    fields, size = await _fields(request)
    given = _required(fields, "q", str | list, "a string or a list of strings")
    reading.check_count(sources := given if isinstance(given, list) else [given])
    check_sentences(sources, "q")
    directions = service.directions
    is_probe = {name: fields.get(name) for name in _WEBLATES_PROBE} == _WEBLATES_PROBE
    if is_probe and not directions.find("en", "de"):
        return JSONResponse({"translatedText": ["Test"], "problems": [[]]})
    direction, count = _direction(directions, fields), _count_of_alternatives(fields)
    if (format := fields.get("format") or "text") not in ("text", "html"):
        raise InputError("Invalid request: format must be text or html")

    detected: list[Detection] = []

    def work() -> list[texts.Translated]:
        if any_source := (pipeline := direction.pipeline).any_source:
            detected.extend(any_source.languages_of(list(map(texts.prose_of, sources))))
            if all(any_source.problem_with(each.language) for each in detected):
                raise directions.unsupported_error(detected[0].language, direction.target)
        if format == "html":
            return texts.translate_html(pipeline, sources)
        return texts.translate_texts(pipeline, sources, count)

    found = await service.run(request, work, size)
    reply: dict[str, list[Any]] = {
        "translatedText": [each.text for each in found],
        "problems": [[problem._asdict() for problem in each.problems] for each in found],
    }
    if count:
        reply["alternatives"] = [each.alternatives for each in found]
    if fields.get("sentences") in (True, "true"):
        reply["sentences"] = [
            [{"source": x, "translation": y} for x, y in each.sentences] for each in found
        ]
    if detected:
        reply["detectedLanguage"] = list(map(_detected, detected))
    for problem in (problem for each in found for problem in each.problems):
        service.metrics.problems.labels(problem.kind).inc()
    return JSONResponse(reply if isinstance(given, list) else {x: y[0] for x, y in reply.items()})


async def translate_file(request: Request) -> Response:
    """Translate a document, and reply with the address from which to fetch the translation."""
    service = service_of(request)
    fields, size = await _fields(request, is_file=True)
    file = _required(fields, "file", Upload, "a file in a multipart form")
    # The name only chooses the format and names the download. It never reaches the disk.
    path = PureWindowsPath(file.name)
    if not (kind := document_formats.by_suffix(path)):
        raise InputError(f"Invalid request: file format not supported. Send {' '.join(_SUFFIXES)}")
    reading.check_file_size(file, is_archive=kind.name == "docx")
    direction = _direction(service.directions, fields)

    job = str(fields.get("job") or "")[:_LONGEST_JOB_NAME]

    def note(done: int, total: int) -> None:
        if job:
            service.progress[job] = done, total

    def work() -> tuple[bytes, dict[str, Any]]:
        try:
            return texts.translate_file(
                direction.pipeline, file._replace(name=path.name), kind, note
            )
        finally:
            service.progress.pop(job, None)

    data, report = await service.run(request, work, size, is_file=True)
    for problem in report["problems"]:
        service.metrics.problems.labels(problem["kind"]).inc()
    name = document_formats.translated_name(f"{path.stem[:200]}.{direction.target}{path.suffix}")
    token = service.downloads.add(Upload(name, data))
    address = request.url_for("download_file", token=token, name=urllib.parse.quote(name))
    return JSONResponse({"translatedFileUrl": str(address), **report})


async def progress(request: Request) -> Response:
    """How many segments of a file are finished. Both numbers are 0 until its work begins."""
    done, total = service_of(request).progress.get(request.path_params["job"], (0, 0))
    return JSONResponse({"done": done, "total": total})


async def download_file(request: Request) -> Response:
    """Send a translated file. Its token takes the place of an API key."""
    if not (file := service_of(request).downloads.get(request.path_params["token"])):
        message = (
            f"This link has expired, because a file is kept for only {SECONDS_KEPT // 60} minutes. "
            "Translate the file again."
        )
        if "text/html" in request.headers.get("accept", ""):  # A person has followed the link.
            return PlainTextResponse(message, 404)
        raise HTTPException(404, message)
    disposition = f"attachment; filename*=UTF-8''{urllib.parse.quote(file.name)}"
    return Response(
        file.data, 200, {"Content-Disposition": disposition}, "application/octet-stream"
    )


async def detect(request: Request) -> Response:
    """Name the language of `q`. For a text that is too short to tell, the confidence is 0."""
    text = texts.prose_of(_required((await _fields(request))[0], "q"))
    return JSONResponse(
        [_detected(detection.detect(text, service_of(request).directions.languages))]
    )


async def languages(request: Request) -> Response:
    """List each language with its targets. Clients expect a target to be listed on its own too."""
    directions = await service_of(request).loaded(request)
    targets: dict[str, dict[str, None]] = {ordinary_code(x): {} for x in directions.languages}
    for source, own in directions.by_source.items():
        targets[ordinary_code(source)] |= dict.fromkeys(map(ordinary_code, own))
    return JSONResponse(
        [{"code": x, "name": display_name(x), "targets": list(own)} for x, own in targets.items()]
    )


async def settings(request: Request) -> Response:
    """What a client needs to know in order to show its form."""
    service = service_of(request)
    first, has_keys = (await service.loaded(request))[0], bool(service.access.keys)
    codes = {"source": ordinary_code(first.source), "target": ordinary_code(first.target)}
    return JSONResponse(
        {
            "apiKeys": has_keys,
            "keyRequired": has_keys,
            "charLimit": -1,
            "frontendTimeout": 500,
            "suggestions": False,
            "filesTranslation": True,
            "supportedFilesFormat": _SUFFIXES,
            "bytesLimits": {
                "text": reading.MAX_BODY_BYTES,
                "file": reading.MAX_TEXT_FILE_BYTES,
                ".docx": reading.MAX_FORM_BYTES,
            },
            "language": {x: {"code": y, "name": display_name(y)} for x, y in codes.items()},
        }
    )


ROUTES = [
    Route("/translate", translate, methods=["GET", "POST"]),
    Route("/translate_file", translate_file, methods=["POST"]),
    Route("/progress/{job}", progress),
    Route("/download_file/{token}/{name}", download_file),
    Route("/detect", detect, methods=["POST"]),
    Route("/languages", languages, methods=["GET", "POST"]),
    Route("/frontend/settings", settings),
]
