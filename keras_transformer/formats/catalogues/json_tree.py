"""A JSON text as a tree in which each value knows its place."""

import json
from dataclasses import dataclass, field
from typing import Any

import regex

from keras_transformer.core.clients import check_client
from keras_transformer.core.errors import InputError
from keras_transformer.formats.catalogues.entries import Span
from keras_transformer.formats.limits import MAX_NESTING

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENTS = regex.compile(rf"{_STRING}(*SKIP)(*FAIL)|//[^\r\n]*+|/\*(?s:.*?)(?:\*/|$)")
_TOKENS = regex.compile(rf"{_STRING}|[][{{}}]|[^][{{}}\s,:]++")


@dataclass(eq=False, slots=True)
class Node:
    """A value. `name` is its key or its index, and `outer_start` is where its key starts.

    `kind` is the first character of its spelling. Only a string has a `text`.
    """

    name: str
    kind: str
    outer_start: int
    start: int
    stop: int
    text: str = ""
    children: list["Node"] = field(default_factory=list)

    def get(self, name: str) -> "Node | None":
        """The last member with this name, which is the one that a program sees."""
        return next((child for child in reversed(self.children) if child.name == name), None)


def parse(text: str, name: str) -> tuple[Node, Any, list[Span]]:
    """The text's root, its value, and the spans of its comments. Errors start with `name`."""
    comments = [found.span() for found in _COMMENTS.finditer(text)]
    text = _COMMENTS.sub(lambda found: regex.sub(".", " ", found[0]), text) if comments else text
    too_deep = InputError(f"{name} is nested over {MAX_NESTING} deep. Flatten it.")
    try:
        value = json.loads(text, parse_int=lambda x: int(x) if len(x) < 100 else float(x))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {error.lineno}: not valid JSON ({error.msg}). Mend it there."
        ) from error
    except RecursionError as error:
        raise too_deep from error
    opened, key = [Node("", "[", 0, 0, 0)], None
    for token in _TOKENS.finditer(text):
        check_client("nodes")
        spelling, parent = token[0], opened[-1]
        if spelling in "]}":
            opened.pop().stop = token.end()
            continue
        own = "" if spelling[0] != '"' else json.loads(spelling) if "\\" in spelling else None
        own = spelling[1:-1] if own is None else own
        if parent.kind == "{" and not key:
            key = own, token.start()
            continue
        label, outer_start = key or (str(len(parent.children)), token.start())
        node = Node(label, spelling[0], outer_start, token.start(), token.end(), own)
        parent.children.append(node)
        key = None
        if spelling in "[{":
            opened.append(node)
        if len(opened) > MAX_NESTING + 1:
            raise too_deep
    return opened[0].children[0], value, comments
