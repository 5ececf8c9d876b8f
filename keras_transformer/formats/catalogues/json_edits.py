"""Setting a member of a JSON object, in the layout that its file has."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import regex

from keras_transformer.formats.catalogues.entries import indentation_at
from keras_transformer.formats.catalogues.json_tree import Node
from keras_transformer.formats.source_text import Edit, SourceText


class JsonEditor:
    """Takes the indentation and the spaces around a colon from the first member of `root`."""

    def __init__(self, source: SourceText, root: Node) -> None:
        self._source, first = source, root.children[0]
        self._step = indentation_at(source.text, first.outer_start)
        colon = regex.search(r" ?: ?$", source.text[first.outer_start : first.start])
        self._colon = colon[0] if colon else ": "

    def edits(self, node: Node, members: Mapping[str, Any]) -> Iterator[Edit]:
        """The edits that set these members. A new one is put in alphabetical order."""
        outer = indentation_at(self._source.text, node.outer_start) or ""
        inner = outer + (self._step or "")
        gap = " " if self._step is None else self._source.newline + inner
        if not node.children:
            yield Edit(node.start, node.stop, self._spelled(dict(sorted(members.items())), outer))
            return
        for name, value in sorted(members.items()):
            spelling = self._spelled(value, inner)
            member = json.dumps(name, ensure_ascii=False) + self._colon + spelling
            if old := node.get(name):
                yield Edit(old.start, old.stop, spelling)
            elif later := next((child for child in node.children if child.name > name), None):
                yield Edit(later.outer_start, later.outer_start, f"{member},{gap}")
            else:
                yield Edit(node.children[-1].stop, node.children[-1].stop, f",{gap}{member}")

    def _spelled(self, value: Any, indentation: str) -> str:
        signs = ", " if self._step is None else ",", self._colon
        text = json.dumps(value, ensure_ascii=False, indent=self._step, separators=signs)
        return text.replace("\n", self._source.newline + indentation)
