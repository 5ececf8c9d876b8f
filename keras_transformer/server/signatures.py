"""The SavedModel's signatures, with its outputs and statuses, on the server's own engines."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from keras_transformer.core.errors import InputError, collecting_warnings
from keras_transformer.export import statuses
from keras_transformer.export.statuses import NO_SCORE, OK
from keras_transformer.server.directions import Direction, ServedDirections
from keras_transformer.text import sentences, shielding
from keras_transformer.text.detection import AUTO
from keras_transformer.translation import pairs
from keras_transformer.translation.memory import Memory
from keras_transformer.translation.pipeline import translate_lines
from keras_transformer.translation.runs import Pipeline

Row = dict[str, Any]  # The outputs for one row of a request.


class Served(NamedTuple):
    """The server's directions, and the one that a request's address names."""

    directions: ServedDirections
    own: Direction

    def pipeline(self, direction: Direction | None = None) -> Pipeline:
        """A direction's pipeline, which reads markup as text, as the SavedModel does."""
        return replace((direction or self.own).pipeline, keeps_markup=False)


def _screen(data: bytes) -> tuple[str, str]:
    """A row's text and its status. The text is empty if the model must not read it."""
    if len(data) > statuses.MOST_BYTES_IN_A_ROW:
        return "", statuses.TOO_LONG
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return "", statuses.INVALID
    return text, OK if text.lstrip("\ufeff").strip() else statuses.EMPTY


def _candidates(pipeline: Pipeline, rows: list[bytes]) -> list[Row]:
    """Each row's `translations`, `scores` and `status`. The lists have `search.count` entries."""
    screened = list(map(_screen, rows))
    try:
        found = translate_lines(pipeline, [text for text, _ in screened])
    except InputError:  # Only a row that makes the model overflow raises this here.
        if len(rows) > 1:
            return [_candidates(pipeline, [row])[0] for row in rows]
        found = [[]]
    outputs = []
    for (_, status), results in zip(screened, found, strict=True):
        results = [each for each in results if math.isfinite(each.score)]
        kinds = {problem.kind for each in results[:1] for problem in each.problems}
        if not results:
            status = statuses.NOT_FINITE
        elif "too_long" in kinds:
            status = statuses.TOO_LONG
        elif "character" in kinds:
            status = statuses.CHARACTERS_LOST
        results = results if status in (OK, statuses.EMPTY, statuses.CHARACTERS_LOST) else []
        missing = pipeline.search.count - len(results)
        texts, scores = [x.text for x in results], [x.score for x in results]
        outputs.append(
            {
                "translations": texts + [""] * missing,
                "scores": scores + [NO_SCORE] * missing,
                "status": status,
            }
        )
    return outputs


def _best(pipeline: Pipeline, text: list[bytes]) -> list[Row]:
    return [
        {"translation": row["translations"][0], "score": row["scores"][0], "status": row["status"]}
        for row in _candidates(pipeline, text)
    ]


def _translate(served: Served, text: list[bytes]) -> list[Row]:
    return _best(served.pipeline(), text)


def _into(served: Served, text: list[bytes], target: list[bytes]) -> list[Row]:
    return _between(served, text, [served.own.source.encode()] * len(text), target)


def _between(
    served: Served, text: list[bytes], source: list[bytes], target: list[bytes]
) -> list[Row]:
    groups = defaultdict(list)
    for index, codes in enumerate(zip(source, target, strict=True)):
        groups[codes].append(index)
    unknown = {"translation": "", "score": NO_SCORE, "status": statuses.UNKNOWN_DIRECTION}
    rows, directions = [unknown] * len(text), served.directions.of_model(served.own.model)
    for codes, indices in groups.items():
        try:
            direction = directions.between(*(x.decode(errors="replace") for x in codes))
        except InputError:
            continue
        if direction.source == AUTO:  # The SavedModel detects no language.
            continue
        found = _best(served.pipeline(direction), [text[index] for index in indices])
        for index, row in zip(indices, found, strict=True):
            rows[index] = row
    return rows


def _n_best(served: Served, text: list[bytes]) -> list[Row]:
    return _candidates(replace(served.pipeline().for_whole_beams(), memory=Memory()), text)


def _score(served: Served, source: list[bytes], target: list[bytes]) -> list[Row]:
    model, rows, wanted = served.pipeline().model, [], []
    for (first, first_status), (second, second_status) in zip(
        map(_screen, source), map(_screen, target), strict=True
    ):
        ids = model.tokenizer.encode([shielding.shield(second.strip(), model.tokenizer)])[0]
        found = (
            first_status,
            OK if model.fits(sentences.tidy(first)) else statuses.TOO_LONG,
            second_status,
            OK if len(ids) <= model.engine.max_length else statuses.TOO_LONG,
        )
        rows.append({"score": NO_SCORE, "status": next((x for x in found if x != OK), OK)})
        if rows[-1]["status"] == OK:
            wanted.append((rows[-1], first, second))
    with collecting_warnings():  # The SavedModel has no way to report these either.
        scores = pairs.score(
            model,
            [x for _, x, _ in wanted],
            [x for _, _, x in wanted],
            length_penalty=0.0,
            split_sentences=False,
            first_line=1,
        )
    for (row, _, _), score in zip(wanted, scores, strict=True):
        row.update({"score": score} if math.isfinite(score) else {"status": statuses.NOT_FINITE})
    return rows


class Signature(NamedTuple):
    """The names of a signature's inputs and outputs, and a function from the inputs to rows."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    run: Callable[..., list[Row]]


_OUTPUTS = ("translation", "score", "status")
SIGNATURES = {
    "serving_default": Signature(("text",), _OUTPUTS, _translate),
    "into": Signature(("text", "target"), _OUTPUTS, _into),
    "between": Signature(("text", "source", "target"), _OUTPUTS, _between),
    "n_best": Signature(("text",), ("translations", "scores", "status"), _n_best),
    "score": Signature(("source", "target"), ("score", "status"), _score),
}
