"""What happens to a line before and after the model, whatever engine runs it. Needs no Keras."""

import heapq
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from keras_transformer.data.lines import clean
from keras_transformer.data.tokenizer import Ids, Tokenizer, check_sentences
from keras_transformer.decoding import splitting
from keras_transformer.decoding.options import BATCH_SIZE, SearchOptions, penalty
from keras_transformer.errors import InputError, check_at_least, warn
from keras_transformer.tokens import END_ID


class Candidate(NamedTuple):
    """A translation, and its log-probability divided by the length penalty."""

    text: str
    score: float


class Engine(Protocol):
    """Runs a model on lists of ids."""

    max_length: int  # Of a source to translate.
    longest_pair: int  # Of either side of a pair to score.

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int
    ) -> list[list[tuple[Ids, float]]]:
        """Each source's hypotheses with their scores, best first."""

    def log_probabilities(self, sources: list[Ids], labels: list[Ids]) -> list[float]:
        """The log-probability of each pair's labels, or NaN if the pair is too long."""


@dataclass(frozen=True)
class TextPipeline:
    """Cleans, splits and tokenises lines for an engine, and turns its results back into lines."""

    engine: Engine
    tokenizer: Tokenizer
    source_language: str | None

    def search(
        self,
        lines: Iterable[str],
        options: SearchOptions,
        batch_size: int = BATCH_SIZE,
        split_sentences: bool = False,
        first_line: int = 1,
    ) -> list[list[Candidate]]:
        """Each line's candidates, best first. Warnings count lines from `first_line`."""
        check_at_least(1, batch_size=batch_size)
        parts = [
            self._parts(clean(line), number, split_sentences)
            for number, line in enumerate(check_sentences(lines, "sentences"), first_line)
        ]
        sources = self.tokenizer.encode(list(itertools.chain.from_iterable(parts)))
        found = (
            [Candidate(self.tokenizer.decode([ids])[0].strip(), score) for ids, score in hypotheses]
            for hypotheses in self.engine.search(sources, options, batch_size)
        )
        return [_rejoin([next(found) for _ in line], options.count) for line in parts]

    def score(
        self, sources: Iterable[str], targets: Iterable[str], length_penalty: float, first_line: int
    ) -> list[float]:
        """Each pair's log-probability, divided by the length penalty."""
        check_at_least(0, length_penalty=length_penalty)
        source_ids = self._encode(sources, "sources")
        labels = self._encode(targets, "targets", len(source_ids))
        longest = self.engine.longest_pair
        for line, pair in enumerate(zip(source_ids, labels, strict=True), first_line):
            if (length := max(map(len, pair))) > longest:
                warn(f"Line {line} has {length} tokens, above the {longest} that can be scored.")
        totals = zip(self.engine.log_probabilities(source_ids, labels), labels, strict=True)
        return [total / penalty(len(ids), length_penalty) for total, ids in totals]

    def encode_unsplit(
        self, sources: Iterable[str], targets: Iterable[str] | None
    ) -> tuple[list[Ids], list[Ids]]:
        """The ids of pairs that fit the model whole. `targets` default to the translations."""

        def check(side: list[Ids], name: str, limit: int) -> None:
            for number, ids in enumerate(side, 1):
                if len(ids) > limit:
                    raise InputError(
                        f"{name} {number} has {len(ids)} tokens, above the limit of {limit}. "
                        "Give one sentence at a time."
                    )

        source_ids = self._encode(sources, "sources")
        check(source_ids, "Source", self.engine.max_length)
        if targets is None:
            found = self.engine.search(source_ids, SearchOptions(), BATCH_SIZE)
            pairs = zip(source_ids, found, strict=True)
            return source_ids, [best[0][0] if ids != [END_ID] else ids for ids, best in pairs]
        labels = self._encode(targets, "targets", len(source_ids))
        check(labels, "Target", self.engine.longest_pair)
        return source_ids, labels

    def _encode(self, sentences: Iterable[str], name: str, count: int | None = None) -> list[Ids]:
        ids = self.tokenizer.encode([clean(each) for each in check_sentences(sentences, name)])
        if count not in (None, len(ids)):
            raise InputError(f"There are {count} sources but {len(ids)} {name}.")
        return ids

    def _parts(self, line: str, number: int, split_sentences: bool) -> list[str]:
        def fits(text: str) -> bool:
            return len(self.tokenizer.encode([text])[0]) <= self.engine.max_length

        if not line:
            return []
        if not split_sentences and fits(line):
            return [line]
        sentences = splitting.split_sentences(line, self.source_language)
        parts = [part for each in sentences for part in splitting.split_to_fit(each, fits)]
        if not split_sentences or len(parts) > len(sentences):
            warn(
                f"Line {number} is longer than the model's {self.engine.max_length} tokens; "
                f"it was translated in {len(parts)} parts."
            )
        return parts


def _rejoin(parts: list[list[Candidate]], count: int) -> list[Candidate]:
    """The best ways to take one candidate from each part of a line. Their scores add up."""
    best = parts[0] if parts else [Candidate("", 0.0)]
    for candidates in parts[1:]:
        joined = (
            Candidate(f"{left.text} {right.text}", left.score + right.score)
            for left, right in itertools.product(best, candidates)
        )
        best = heapq.nlargest(count, joined, key=lambda candidate: candidate.score)
    return list(best)
