"""The directions of a multilingual model, and the tokens that ask the model for each.

The table is stored in the model's tokenizer, so every folder and export that has the tokenizer has
all the directions too.
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages, base_language, ordinary_code, target_label

_ANY = ""  # The label of the source, in a model that reads any language.
_MOST_PAIRS_TO_LIST = 12


class Route(NamedTuple):
    """A direction, and how to ask for it. Pieces are separated by spaces."""

    source: str | None  # It is None if the model need not know it, and the user has not named it.
    target: str
    prefix: str  # The pieces before each source.
    target_tag: str  # The piece that starts each translation, if the model has one.


@dataclass(frozen=True, eq=False)
class Directions:
    """The table of a model's directions. A label is the model's own name for a language.

    Attributes:
        sources: Maps each source's label to its tag, which may be empty. A model that reads any
            language has no entry.
        targets: Maps each target's label to its tag, which may be empty.
        pairs: Maps each direction that the model has learned, as "en de", to any further pieces
            that name it, such as T5's task. It is None if the model has learned every direction.
        tags_the_decoder: Whether the target's tag starts the translation, as in M2M100. Otherwise
            it stands before the source.
        zero_shot: Whether a user has allowed the directions that the model has not learned.
    """

    sources: Mapping[str, str]
    targets: Mapping[str, str]
    pairs: Mapping[str, str] | None = None
    tags_the_decoder: bool = False
    zero_shot: bool = False

    @classmethod
    def from_json(cls, text: str) -> "Directions":
        """The inverse of `to_json`."""
        return cls(**json.loads(text))

    def to_json(self) -> str:
        """The table as it is stored."""
        return json.dumps(dataclasses.asdict(self), ensure_ascii=False)

    @property
    def tags(self) -> list[str]:
        """The pieces that name a language or a direction."""
        tags = (*self.sources.values(), *self.targets.values(), *(self.pairs or {}).values())
        return list(dict.fromkeys(piece for tag in tags for piece in tag.split()))

    @functools.cached_property
    def source_codes(self) -> dict[str, str]:
        """Maps the code that users give for each source, such as `de`, to its label."""
        return _by_code(self.sources)

    @functools.cached_property
    def target_codes(self) -> dict[str, str]:
        """Maps the code that users give for each target to its label."""
        return _by_code(self.targets)

    def offered(self, first: tuple[str | None, str | None] = (None, None)) -> list[Languages]:
        """The allowed directions, by ordinary codes. A model that reads any language has none.

        The direction `first` is put at the start, if it is among them.
        """
        sources, targets = self.source_codes, self.target_codes
        every = itertools.starmap(Languages, itertools.product(sources, targets))
        allowed = [x for x in every if self._allows(sources[x.source], targets[x.target])]
        codes = tuple(code and ordinary_code(code) for code in first)
        return sorted(allowed, key=lambda each: each != codes)

    def tokens_by_codes(self) -> dict[Languages, tuple[str, str]]:
        """The prefix and the target's tag for each of the `offered` directions."""
        sources, targets = self.source_codes, self.target_codes
        return {x: self._tokens(sources[x.source], targets[x.target]) for x in self.offered()}

    def sources_into(self, target: str) -> list[str]:
        """The codes of a target's sources. The list is empty if the model reads any language."""
        if (label := _label(target, self.target_codes)) is None:
            self.route(None, target)  # This raises the error that lists the directions.
        return [x for x, own in self.source_codes.items() if label and self._allows(own, label)]

    def describe(self) -> str:
        """The directions in words."""
        if self.pairs is not None and len(offered := self.offered()) <= _MOST_PAIRS_TO_LIST:
            return ", ".join(map(" to ".join, offered))
        sources, targets = (" ".join(codes) for codes in (self.source_codes, self.target_codes))
        some = "" if self.pairs is None else "some directions "
        if sources == targets:
            return f"{some}between the languages {targets}"
        return f"{some}from {sources or 'any language'} to {targets}"

    def route(self, source: str | None, target: str | None, name: object = "This model") -> Route:
        """The route for two codes. A code may be None if the choice makes no difference.

        Errors call the model `name`.
        """
        sources = [self._source_label(source)] if source else list(self.sources or [_ANY])
        targets = [_label(target, self.target_codes)] if target else list(self.targets)
        every = [(x, y) for x in sources for y in targets if x is not None and y is not None]
        found = [pair for pair in every if self._allows(*pair)]
        if source and target and every and not found and self._could_try(*every[0]):
            raise InputError(
                f"{name} has never seen {source} to {target}. It translates {self.describe()}. "
                "Translate by way of another language, or pass --zero-shot to try it anyway."
            )
        if not found:
            asked = f"{source} to {target}" if source and target else f"from {source}"
            raise InputError(
                f"{name} does not translate {asked if source else f'into {target}'}. It translates "
                f"{self.describe()}. Change --source and --target, or choose another model."
            )
        # A user may omit the source only if the model has learned this target from all of its other
        # languages.
        is_partial = 1 < len(found) < sum(x != y for x, y in every)
        if is_partial or any(self._tokens(*x) != self._tokens(*found[0]) for x in found):
            flags = ["--source"] * (not source) + ["--target"] * (not target)
            raise InputError(f"{name} translates {self.describe()}. Pass {' and '.join(flags)}.")
        own_source, own_target = found[0]
        if not source and len(found) == 1 and own_source != _ANY:
            source = ordinary_code(own_source)
        return Route(source, target or ordinary_code(own_target), *self._tokens(*found[0]))

    def including(self, source: str, target: str, prefix: str | None = None) -> "Directions":
        """The table of a model that has also learned this direction.

        `prefix` gives the pieces that name the direction. Without it, a target that is new gets a
        tag such as `<2fr>`.
        """
        own_source = self._source_label(source)
        own_target = _label(target, self.target_codes)
        is_new = own_source is None or own_target is None
        if is_new and self.tags_the_decoder:
            raise InputError(
                f"The model has no tag for {source if own_source is None else target}. "
                f"It translates {self.describe()}. Choose another --initial-model."
            )
        if not is_new and self._has_learned(own_source or _ANY, own_target or _ANY):
            return self
        own_source, own_target = own_source or source, own_target or target
        sources, targets = dict(self.sources), dict(self.targets)
        if not sources:
            targets[own_target] = prefix or _new_tag(target)
            return dataclasses.replace(self, targets=targets)
        sources.setdefault(own_source, "")
        tag = targets.setdefault(own_target, "" if prefix else _new_tag(target))
        learned = self.pairs
        if learned is None:
            learned = {f"{x} {y}": "" for x in self.sources for y in self.targets if x != y}
        pairs = {**learned, f"{own_source} {own_target}": "" if tag else prefix or _new_tag(target)}
        return dataclasses.replace(self, sources=sources, targets=targets, pairs=pairs)

    def _source_label(self, code: str) -> str | None:
        if not self.sources:
            return _ANY
        # A model reads more varieties of a language than it writes, such as both Chinese scripts.
        codes = self.source_codes
        return _label(code, codes) or _label(base_language(code), codes)

    def _has_learned(self, source: str, target: str) -> bool:
        return source != target if self.pairs is None else f"{source} {target}" in self.pairs

    def _could_try(self, source: str, target: str) -> bool:
        """Whether the model has a tag with which to ask for the direction."""
        return source != target and bool(self.targets[target])

    def _allows(self, source: str, target: str) -> bool:
        is_tried = self.zero_shot and self._could_try(source, target)
        return self._has_learned(source, target) or is_tried

    def _tokens(self, source: str, target: str) -> tuple[str, str]:
        """The prefix of the source, and the tag that starts the translation."""
        tag, named = self.targets[target], (self.pairs or {}).get(f"{source} {target}", "")
        prefix = [self.sources.get(source, ""), "" if self.tags_the_decoder else tag, named]
        return " ".join(filter(None, prefix)), tag if self.tags_the_decoder else ""


def of_pairs(pairs: Mapping[Languages, str]) -> Directions:
    """The table of a model that has learned these directions, each with these pieces."""
    sources, targets = (dict.fromkeys(side, "") for side in zip(*pairs, strict=True))
    return Directions(sources, targets, {" ".join(pair): x for pair, x in pairs.items()})


def with_target_tags(pairs: Iterable[Languages]) -> Directions:
    """The table of a model of ours, which reads a tag for the target before each source."""
    table = of_pairs(dict.fromkeys(pairs, ""))
    return dataclasses.replace(table, targets={code: _new_tag(code) for code in table.targets})


def _new_tag(code: str) -> str:
    return f"<2{code}>"


def _by_code(labels: Iterable[str]) -> dict[str, str]:
    """Each label by its ordinary code. A label whose code is taken stands for itself."""
    codes: dict[str, str] = {}
    for label in labels:
        codes[label if ordinary_code(label) in codes else ordinary_code(label)] = label
    return codes


def _label(code: str, codes: dict[str, str]) -> str | None:
    return target_label(code, list(codes.values())) or codes.get(code)
