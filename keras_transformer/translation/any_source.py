"""Translating with `source="auto"`: each text goes to the pipeline of its own language."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from keras_transformer.core.languages import base_language, english_name
from keras_transformer.text.detection import CERTAIN, Detection, detect, guess
from keras_transformer.text.segment import Problem

if TYPE_CHECKING:
    from keras_transformer.translation.runs import Pipeline


@dataclass(frozen=True)
class AnySource:
    """The pipelines into one target.

    Attributes:
        sources: The languages that have a pipeline. It is empty if every language has one.
        pipeline_for: Gives the pipeline of a source.
    """

    sources: Sequence[str]
    target: str
    pipeline_for: Callable[[str], "Pipeline"]

    def languages_of(self, texts: Sequence[str]) -> list[Detection]:
        """Each text's language. A doubtful text has that of all the texts together."""
        expected = [*self.sources, self.target] if self.sources else []
        found = [detect(text, expected) for text in texts]
        if all(each.confidence >= CERTAIN for each in found):
            return found
        whole = "\n".join(texts)
        together = found[0] if len(found) == 1 else detect(whole, expected)
        if together.confidence < CERTAIN and self.sources and together.language not in self.sources:
            # When unsure, assume a language that the model can translate.
            together = Detection(guess(whole, self.sources), 0.0)
        return [each if each.confidence >= CERTAIN else together for each in found]

    def is_target(self, language: str) -> bool:
        """Whether a text in this language needs no translation."""
        return language not in self.sources and base_language(language) == base_language(
            self.target
        )

    def problem_with(self, language: str) -> Problem | None:
        """The problem of a text in this language, if no pipeline reads it."""
        if not self.sources or language in self.sources or self.is_target(language):
            return None
        names = english_name(language), english_name(self.target)
        message = "the text is in {}, which the model does not translate into {}. It was copied."
        return Problem("language", message.format(*names))
