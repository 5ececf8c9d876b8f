"""One string of an Xcode catalogue in one language: a tree whose leaves hold its texts."""

from collections.abc import Iterator
from typing import Any

from keras_transformer.formats.catalogues.entries import Key
from keras_transformer.text.plurals import Plurals

Localization = dict[str, Any]  # One string in one language, with any variations.
DRAFT, DONE = "needs_review", "translated"
UNIT, SET = "stringUnit", "stringSet"  # A set holds the phrases of an App Shortcut.


def leaves_of(node: Localization, path: Key = ()) -> Iterator[tuple[Key, Localization]]:
    """Each unit or set of a localization, with the keys that lead to it."""
    for name, child in node.items():
        if name in (UNIT, SET):
            yield (*path, name), child
        elif isinstance(child, dict):
            yield from leaves_of(child, (*path, name))


def needed_leaves(
    node: Localization,
    plurals: Plurals,
    has_rare_forms: bool = False,
    path: Key = (),
    count: int | None = None,
) -> Iterator[tuple[Key, Localization, int | None]]:
    """Each leaf of the translation: its path, its source, and the number that the model reads."""
    children = {name: (child, count) for name, child in node.items() if isinstance(child, dict)}
    if path[-2:] == ("variations", "plural") and "other" in children:
        texts = {form: " ".join(texts_of(node[form])) for form in children}
        origins = plurals.origins(texts, has_rare_forms=has_rare_forms)
        children = {form: (node[origin.form], origin.number) for form, origin in origins.items()}
    for name, (child, number) in children.items():
        if name not in (UNIT, SET):
            yield from needed_leaves(child, plurals, has_rare_forms, (*path, name), number)
        elif any(values_of(child)):
            yield (*path, name), child, number


def excludes(path: Key, existing: Key) -> bool:
    """Whether a translator has given the string another structure, in which `path` has no place."""
    index = next((i for i, x in enumerate(existing) if path[i : i + 1] != (x,)), 0)
    is_another_case = index > 1 and path[index - 2] == "variations"
    is_beside = "substitutions" in (path[0], existing[0]) and index < 2
    return not (is_another_case or is_beside)


def put_leaf(target: Localization, path: Key, leaf: Localization, source: Localization) -> None:
    """Add a leaf. A substitution that is created along `path` copies the source's format."""
    for name in path[:-1]:
        source = source.get(name, {})
        settings = {x: y for x, y in source.items() if not isinstance(y, dict)}
        target = target.setdefault(name, settings)
    target[path[-1]] = leaf


def in_order(value: Any) -> Any:
    """The value with its keys in Xcode's order."""
    return {x: in_order(value[x]) for x in sorted(value)} if isinstance(value, dict) else value


def values_of(leaf: Localization) -> list[str]:
    """The text of a unit, or the texts of a set."""
    return leaf.get("values") or [leaf.get("value", "")]


def is_missing(leaf: Localization) -> bool:
    """Whether the leaf still needs a translation.

    It does if its state is "new", or if it is empty and not marked as translated.
    """
    return leaf.get("state") == "new" or not (any(values_of(leaf)) or leaf.get("state") == DONE)


def texts_of(node: Localization) -> list[str]:
    """All texts of a localization."""
    return [text for _, leaf in leaves_of(node) for text in values_of(leaf)]


def wording_of(node: Localization) -> dict[Key, list[str]]:
    """The texts of a localization by their paths, without their states."""
    return {path: values_of(leaf) for path, leaf in leaves_of(node)}


def accepted_texts(node: Localization) -> list[str]:
    """The texts that are no drafts."""
    leaves = (leaf for _, leaf in leaves_of(node) if leaf.get("state") not in (DRAFT, "new"))
    return [text for leaf in leaves for text in values_of(leaf) if text]
