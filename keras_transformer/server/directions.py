"""The directions that a server translates in, and finding the one that a request asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import check_code, target_label
from keras_transformer.export.samples import sample_sentences
from keras_transformer.translation.pipeline import translate_lines
from keras_transformer.translation.runs import Pipeline

_LONGEST_CODE = 35


@dataclass(frozen=True)
class Direction:
    """One model in one direction. All directions of a model share its engine, and so its weights.

    Attributes:
        model: The name of the model's folder or repository.
    """

    model: str
    source: str
    target: str
    pipeline: Pipeline

    def warm_up(self, sizes: Sequence[int]) -> None:
        """Translate batches of these sizes, so that no client waits for loading or compiling."""
        model = self.pipeline.model
        word, sentence, *_ = sample_sentences(model.tokenizer, model.engine.max_length)
        translate_lines(
            replace(self.pipeline, repairs=False), [f"<b>{word}</b> {sentence}. {sentence}."]
        )
        for size in sizes:
            model.translate([sentence] * size, self.pipeline.search)


class Directions(list[Direction]):
    """All directions, in the order given. Of two with the same languages, the first is used."""

    @property
    def sources(self) -> list[str]:
        """The source languages."""
        return list(dict.fromkeys(each.source for each in self))

    def only_source(self) -> str:
        """The source language, for a request that leaves it to the server."""
        if len(self.sources) > 1:
            raise InputError(
                "This server does not detect languages. Pass one of these as source: "
                f"{', '.join(self.sources)}."
            )
        return self.sources[0]

    def between(self, source: str, target: str) -> Direction:
        """The direction for two language codes. A variety such as `de-AT` finds `de`."""
        for name, code in (("source", source), ("target", target)):
            check_code(name, code[:_LONGEST_CODE])
        own = target_label(source[:_LONGEST_CODE], self.sources)
        fitting = {each.target: each for each in reversed(self) if each.source == own}
        if found := target_label(target[:_LONGEST_CODE], list(fitting)):
            return fitting[found]
        offered = ", ".join(dict.fromkeys(f"{each.source} to {each.target}" for each in self))
        raise InputError(
            f"{source[:_LONGEST_CODE]} to {target[:_LONGEST_CODE]} is not supported. "
            f"This server translates {offered}."
        )

    def by_name(self) -> dict[str, Direction]:
        """A model's name stands for its first direction, and `NAME-SOURCE-TARGET` for each one."""
        named = {f"{each.model}-{each.source}-{each.target}": each for each in self}
        return named | {each.model: each for each in reversed(self)}
