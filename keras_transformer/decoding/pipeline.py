"""What happens to a line before and after the model, whatever engine runs it. Needs no Keras."""

import heapq
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from keras_transformer.data.lines import clean
from keras_transformer.data.tokenizer import Ids, Tokenizer, check_sentences
from keras_transformer.decoding import splitting, unknowns
from keras_transformer.decoding.options import BATCH_SIZE, SearchOptions, penalty
from keras_transformer.errors import InputError, check_at_least, warn
from keras_transformer.tokens import END_ID, UNKNOWN_ID


class Candidate(NamedTuple):
    """A translation, and its log-probability divided by the length penalty."""

    text: str
    score: float


class Tokens(NamedTuple):
    """A sentence as the model saw or wrote it."""

    ids: Ids  # With any prefix, and the end token.
    pieces: list[str]  # The text of each id.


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
        texts = list(itertools.chain.from_iterable(parts))
        sources = self.tokenizer.encode_sources(texts)
        found = zip(texts, sources, self.engine.search(sources, options, batch_size), strict=True)
        return [
            _rejoin([self._candidates(*next(found), number) for _ in line], options.count)
            for number, line in enumerate(parts, first_line)
        ]

    def _candidates(
        self, text: str, source: Ids, hypotheses: list[tuple[Ids, float]], line: int
    ) -> list[Candidate]:
        candidates: list[Candidate] = []
        for ids, score in hypotheses:
            pieces, lost = self._carry_over(text, source, ids)
            if lost and not candidates:
                warn(
                    f"Line {line}: the model has no piece for {_listed(lost)}, "
                    "and the translation leaves that out."
                )
            candidates.append(Candidate(self.tokenizer.join(pieces).strip(), score))
        return candidates

    def _carry_over(self, text: str, source: Ids, ids: Ids) -> tuple[list[str], list[str]]:
        pieces = self.tokenizer.pieces(ids[:-1])
        if UNKNOWN_ID not in source:
            return pieces, []
        own_ids = source[len(self.tokenizer.prefix_ids) : -1]
        return unknowns.carry_over(own_ids, self.tokenizer.split(text, True), ids[:-1], pieces)

    def score(
        self, sources: Iterable[str], targets: Iterable[str], length_penalty: float, first_line: int
    ) -> list[float]:
        """Each pair's log-probability, divided by the length penalty."""
        check_at_least(0, length_penalty=length_penalty)
        sources = _cleaned(sources, "sources")
        targets = _cleaned(targets, "targets", len(sources))
        source_ids, labels = self.tokenizer.encode_sources(sources), self.tokenizer.encode(targets)
        longest = self.engine.longest_pair
        for line, pair in enumerate(zip(source_ids, labels, strict=True), first_line):
            if (length := max(map(len, pair))) > longest:
                warn(f"Line {line} has {length} tokens, above the {longest} that can be scored.")
            elif any(UNKNOWN_ID in ids for ids in pair):
                warn(
                    f"Line {line} has text that the model has no piece for, and scores as unknown."
                )
        totals = zip(self.engine.log_probabilities(source_ids, labels), labels, strict=True)
        return [total / penalty(len(ids), length_penalty) for total, ids in totals]

    def encode_unsplit(
        self, sources: Iterable[str], targets: Iterable[str] | None, options: SearchOptions
    ) -> tuple[list[Tokens], list[Tokens]]:
        """The tokens of pairs that fit the model whole. `targets` default to the translations."""
        tokenizer, sources = self.tokenizer, _cleaned(sources, "sources")
        prefix, end = tokenizer.pieces(tokenizer.prefix_ids), tokenizer.pieces([END_ID])
        source_ids = tokenizer.encode_sources(sources)
        _check_lengths(source_ids, "Source", self.engine.max_length)
        if targets is None:
            found = zip(sources, self.engine.search(source_ids, options, BATCH_SIZE), strict=True)
            labels = [best[0][0] if text else [END_ID] for text, best in found]
            pieces = [
                unknowns.fill_gaps(
                    ids[len(prefix) : -1],
                    tokenizer.split(text, True),
                    own[:-1],
                    tokenizer.pieces(own[:-1]),
                )[0]
                for text, ids, own in zip(sources, source_ids, labels, strict=True)
            ]
        else:
            targets = _cleaned(targets, "targets", len(sources))
            labels, pieces = tokenizer.encode(targets), [tokenizer.split(x, False) for x in targets]
            _check_lengths(labels, "Target", self.engine.longest_pair)
        source_pieces = (prefix + tokenizer.split(text, True) + end for text in sources)
        return (
            list(map(Tokens, source_ids, source_pieces)),
            [Tokens(ids, own + end) for ids, own in zip(labels, pieces, strict=True)],
        )

    def _parts(self, line: str, number: int, split_sentences: bool) -> list[str]:
        def fits(text: str) -> bool:
            return len(self.tokenizer.encode_sources([text])[0]) <= self.engine.max_length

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


def _cleaned(sentences: Iterable[str], name: str, count: int | None = None) -> list[str]:
    cleaned = [clean(each) for each in check_sentences(sentences, name)]
    if count not in (None, len(cleaned)):
        raise InputError(f"There are {count} sources but {len(cleaned)} {name}.")
    return cleaned


def _check_lengths(side: list[Ids], name: str, limit: int) -> None:
    for number, ids in enumerate(side, 1):
        if len(ids) > limit:
            raise InputError(
                f"{name} {number} has {len(ids)} tokens, above the limit of {limit}. "
                "Give one sentence at a time."
            )


def _listed(pieces: list[str]) -> str:
    return ", ".join(repr(piece.strip(unknowns.SPACE)) for piece in dict.fromkeys(pieces))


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
