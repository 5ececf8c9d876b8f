"""The directions that a server translates in, and finding the one that a request asks for."""

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import check_code, target_label
from keras_transformer.export.samples import sample_sentences
from keras_transformer.text.detection import AUTO, detect
from keras_transformer.translation.any_source import AnySource
from keras_transformer.translation.pipeline import translate_lines
from keras_transformer.translation.runs import Pipeline

_LONGEST_CODE, _MOST_DIRECTIONS_TO_LIST = 35, 30


@dataclass(frozen=True)
class Direction:
    """One model in one direction. All directions of a model share its engine, and so its weights.

    Attributes:
        model: The name of the model's folder or repository.
        make_pipeline: It is called on first use, because a model may have 40,000 directions.
    """

    model: str
    source: str
    target: str
    make_pipeline: Callable[[], Pipeline]

    @functools.cached_property
    def pipeline(self) -> Pipeline:
        """The pipeline of this direction."""
        return self.make_pipeline()

    def warm_up(self, sizes: Sequence[int]) -> None:
        """Translate batches of these sizes, so that no client waits for loading or compiling."""
        model = self.pipeline.model
        word, sentence, *_ = sample_sentences(model.tokenizer, model.engine.max_length)
        translate_lines(
            replace(self.pipeline, repairs=False), [f"<b>{word}</b> {sentence}. {sentence}."]
        )
        detect(sentence)
        for size in sizes:
            model.translate([sentence] * size, self.pipeline.search)


class ServedDirections(tuple[Direction, ...]):
    """All directions, in the order given. Of two with the same languages, the first is used.

    Attributes:
        by_source: For each source, its direction into each target.
        by_name: A model's name stands for its first direction, and `NAME-SOURCE-TARGET` for each.
        firsts: The first direction of each model.
        languages: The sources, and then the other targets.
    """

    def __init__(self, _: Iterable[Direction]) -> None:
        self.by_source: dict[str, dict[str, Direction]] = {}
        firsts: dict[str, Direction] = {}
        for each in self:
            self.by_source.setdefault(each.source, {}).setdefault(each.target, each)
            firsts.setdefault(each.model, each)
        self.firsts = list(firsts.values())
        self.by_name = {f"{x.model}-{x.source}-{x.target}": x for x in self} | firsts
        self._targets = dict.fromkeys(each.target for each in self)
        self.languages = list(self.by_source | self._targets)
        self._by_model: dict[str, ServedDirections] = {}

    def of_model(self, model: str) -> "ServedDirections":
        """The directions of one model."""
        if model not in self._by_model:
            self._by_model[model] = ServedDirections([x for x in self if x.model == model])
        return self._by_model[model]

    def between(self, source: str, target: str) -> Direction:
        """The direction for two language codes. A variety such as `de-AT` finds `de`.

        With `auto` as its source, the direction detects the language of each text.
        """
        source, target = source[:_LONGEST_CODE], target[:_LONGEST_CODE]
        for name, code in (("source", source), ("target", target)):
            check_code(name, code)
        if not (found := self._detecting(target) if source == AUTO else self.find(source, target)):
            raise self.unsupported_error(source, target)
        return found

    def find(self, source: str, target: str) -> Direction | None:
        """The direction for two valid codes, if there is one."""
        own = self.by_source.get(_label(source, self.by_source), {})
        return own.get(_label(target, own))

    def _detecting(self, target: str) -> Direction | None:
        label = _label(target, self._targets)
        own = {source: x[label] for source, x in self.by_source.items() if label in x}
        if not own:
            return None
        first = next(iter(own.values()))
        any_source = AnySource(list(own), label, lambda source: own[source].pipeline)
        return Direction(first.model, AUTO, label, lambda: first.pipeline.detecting(any_source))

    def unsupported_error(self, source: str, target: str) -> InputError:
        """The error for a direction that no model has."""
        return InputError(
            f"{source} to {target} is not supported. This server translates {self.describe()}."
        )

    def describe(self) -> str:
        """The directions in words."""
        if len(self) > _MOST_DIRECTIONS_TO_LIST:
            return f"the {len(self):,} directions that /languages lists"
        return ", ".join(dict.fromkeys(f"{each.source} to {each.target}" for each in self))


def _label(code: str, labels: Collection[str]) -> str:
    """The server's own spelling of a code, or "" if it has none."""
    return code if code in labels else target_label(code, list(labels)) or ""
