"""What a running update has finished, so that a stopped job goes on where it was."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from keras_transformer.core import files
from keras_transformer.text.segment import Problem, Segment, Translation, codes_in
from keras_transformer.translation.updating.reading import short_hash
from keras_transformer.translation.updating.record import Line

FORMAT_VERSION = 1


class Journal:
    """A file of JSON lines, which only grows, and which the job deletes at its end.

    It has the finished segments. It also has the record of each output, because an output and its
    record cannot be replaced in one atomic step.
    """

    def __init__(self, path: Path, target: str | None) -> None:
        self._path, self._target = path, target
        self._segments: dict[str, Any] = {}
        self._records: dict[str, Any] = {}
        for line in path.read_bytes().split(b"\n") if path.exists() else ():
            try:
                entry = json.loads(line)
            except ValueError:  # A killed job may have written half a line.
                continue
            if entry["format_version"] > FORMAT_VERSION:
                raise files.NewerFormatError(
                    f"A newer release wrote {path}. Upgrade, or delete it."
                )
            if entry["target"] == target:
                self._segments |= entry.get("segments", {})
                self._records |= entry.get("records", {})

    def translation_of(self, segment: Segment) -> Translation | None:
        """The segment's translation, if a stopped job had finished it."""
        if not self._segments or not (known := self._segments.get(_key(segment))):
            return None
        codes, (parts, score, problems, origin) = codes_in(segment.parts), known
        parts = [part if isinstance(part, str) else codes[part] for part in parts]
        return Translation(parts, score, tuple(Problem(*each) for each in problems), origin)

    def add_translations(self, found: Iterable[tuple[Segment, Translation]]) -> None:
        """Note finished segments. Those with branches, or from a memory, are simply done again."""
        entries = {}
        for segment, own in found:
            indices = {code: index for index, code in enumerate(codes_in(segment.parts))}
            if not own.branches and indices.keys() >= set(codes_in(own.parts)):
                parts = [part if isinstance(part, str) else indices[part] for part in own.parts]
                entries[_key(segment)] = parts, float(own.score), own.problems, own.origin
        self._append({"segments": entries})

    def record_of(self, name: str, output: Path) -> list[Line] | None:
        """The record of an output that a stopped job had replaced."""
        before, lines = self._records.get(name, (None, None))
        return None if lines is None or before == _checksum(output) else [Line(*x) for x in lines]

    def add_record(self, name: str, output: Path, lines: list[Line]) -> None:
        """Note the new record of an output, just before that output is replaced."""
        self._append({"records": {name: (_checksum(output), lines)}})

    def remove(self) -> None:
        """Delete the file."""
        self._path.unlink(missing_ok=True)

    def _append(self, entry: dict[str, Any]) -> None:
        entry = {"format_version": FORMAT_VERSION, "target": self._target, **entry}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.write(b"\n" + json.dumps(entry).encode())
            file.flush()
            os.fsync(file.fileno())


def _key(segment: Segment) -> str:
    parts = [x if isinstance(x, str) else (x.kind, x.text, x.example) for x in segment.parts]
    return short_hash([parts, segment.context, segment.is_prose], 24)


def _checksum(path: Path) -> str | None:
    return files.sha256(path) if path.exists() else None
