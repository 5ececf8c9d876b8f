"""An engine with its tokenizer: sentences in, and hypotheses out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from keras_transformer.core.clients import check_client
from keras_transformer.core.config import penalty
from keras_transformer.core.tokens import UNKNOWN_ID
from keras_transformer.engines.engine import Engine, Hypotheses
from keras_transformer.engines.search_options import BATCH_SIZE, Keys, SearchOptions, is_loop
from keras_transformer.storage.published import t5_letters
from keras_transformer.text import projection, shielding, unknowns
from keras_transformer.text.capitals import ordinary_spelling
from keras_transformer.text.segment import MODEL, Problem
from keras_transformer.text.tokenizer import Ids, Tokenizer
from keras_transformer.translation.results import Result

_MOST_HYPOTHESES_IN_A_BATCH = 1_024  # A wide beam gets a smaller batch, which bounds the memory.


class Tokens(NamedTuple):
    """A sentence as the model saw or wrote it."""

    ids: Ids
    pieces: list[str]  # The text of each id.


@dataclass(frozen=True)
class Hypothesis(Result):
    """One sentence's translation.

    Attributes:
        ids: What the model wrote, with the end token. It is empty if the text has another origin.
        lost: The texts of the source that the model has no piece for, and has not copied.
        source: The text that the model read. Repair may have changed it.
        mean_log_probability: The mean over the `ids`.
        gain: How much of that mean is owed to the source. It is NaN until a check has needed it.
    """

    ids: Ids = field(default_factory=list)
    lost: tuple[str, ...] = ()
    source: str = ""
    mean_log_probability: float = 0.0
    gain: float = math.nan

    @property
    def kinds(self) -> set[str]:
        """The kinds of its problems."""
        return {problem.kind for problem in self.problems}

    def with_new_kinds(self, problems: Iterable[Problem]) -> "Hypothesis":
        """The hypothesis with those of the problems whose kind it does not have yet."""
        new = [problem for problem in problems if problem.kind not in self.kinds]
        return replace(self, problems=(*self.problems, *new)) if new else self


@dataclass(frozen=True)
class SentenceModel:
    """Translates sentences that fit the model whole."""

    engine: Engine
    tokenizer: Tokenizer
    source_language: str | None
    target_language: str | None
    batch_size: int = BATCH_SIZE
    length_ratio: float | None = None

    @property
    def is_translation(self) -> bool:
        """False if a user has set the prefix, so that the model's task may be another."""
        return not self.tokenizer.extension.keeps_lines_whole

    def spelling(self, sentence: str) -> str:
        """The sentence as the tokenizer is to read it."""
        check_client()
        return shielding.shield(ordinary_spelling(sentence, self.tokenizer), self.tokenizer)

    def encode(self, sentences: Sequence[str]) -> list[Ids]:
        """The ids that the model reads for each source, with any task prefix and the end token."""
        return self.tokenizer.encode_sources(list(map(self.spelling, sentences)))

    def fits(self, sentence: str) -> bool:
        """Whether the model can take the sentence whole."""
        return len(self.encode([sentence])[0]) <= self.engine.max_length

    def search(
        self, sources: list[Ids], options: SearchOptions, batch_size: int, keys: Keys = ()
    ) -> list[Hypotheses]:
        """`Engine.search`, in this model's direction."""
        options = replace(options, target_tag=tuple(self.tokenizer.target_tag_ids))
        return self.engine.search(sources, options, batch_size, keys)

    def tagged(self, labels: Iterable[Ids]) -> list[Ids]:
        """The labels as the engine takes them, after any tag for the target's language."""
        return [self.tokenizer.target_tag_ids + ids for ids in labels]

    def translate(
        self, sentences: Sequence[str], options: SearchOptions, keys: Keys = ()
    ) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, best first, with the problems that only its ids can show."""
        if not sentences:
            return []
        batch_size = min(self.batch_size, max(1, _MOST_HYPOTHESES_IN_A_BATCH // options.beam_size))
        sources = self.encode(sentences)
        found = self.search(sources, options, batch_size, keys)
        return [
            [self._hypothesis(sentence, source, *each, options) for each in hypotheses]
            for sentence, source, hypotheses in zip(sentences, sources, found, strict=True)
        ]

    def _hypothesis(
        self, sentence: str, source_ids: Ids, ids: Ids, score: float, options: SearchOptions
    ) -> Hypothesis:
        tokenizer, problems, lost = self.tokenizer, [], list[str]()
        written = self._with_lacking_letters(source_ids, ids)
        pieces = written.pieces
        if UNKNOWN_ID in source_ids:
            source = self.source_tokens(source_ids, self.spelling(sentence))
            pieces, lost = unknowns.carry_over(*source, *written)
            lost = [shielding.unshield(text.strip(unknowns.SPACE), tokenizer) for text in lost]
        elif UNKNOWN_ID in written.ids:
            message = "the translation lacks a character that the model has no piece for."
            problems.append(Problem("character", message))
        if lost:
            texts = ", ".join(map(repr, dict.fromkeys(lost)))
            message = f"the model has no piece for {texts}, and the translation leaves that out."
            problems.append(Problem("character", message))
        if is_loop(ids[:-1], source_ids):
            message = "the translation kept repeating itself, and was ended there. Check it."
            problems.append(Problem("loop", message))
        elif len(ids) >= self.engine.limit(len(source_ids)):
            message = "the translation did not end, and was cut off at its length limit. Check it."
            problems.append(Problem("cut_off", message))
        text = shielding.unshield(tokenizer.join(pieces).strip(), tokenizer)
        mean = score * penalty(len(ids), options.length_penalty) / len(ids)
        return Hypothesis(text, score, tuple(problems), MODEL, ids, tuple(lost), sentence, mean)

    def _with_lacking_letters(self, source_ids: Ids, ids: Ids) -> Tokens:
        """A translation's tokens without the end token, with letters such as Ö restored."""
        tokens = Tokens(ids[:-1], self.tokenizer.pieces(ids[:-1]))
        rules = t5_letters.rules_for(self.tokenizer, self.target_language)
        return Tokens(*t5_letters.restore(rules, source_ids, *tokens)) if rules else tokens

    def source_tokens(self, ids: Ids, spelling: str) -> Tokens:
        """A source's tokens without its task prefix and its end token."""
        own = ids[len(self.tokenizer.prefix_ids) : -1]
        return Tokens(own, self.tokenizer.split(spelling, is_source=True))

    def target_pieces(self, source: Tokens, ids: Ids) -> list[str]:
        """The text of each of a translation's ids but the end token, with unknown ones filled."""
        written = self._with_lacking_letters(source.ids, ids)
        return unknowns.fill_gaps(*source, *written)[0] if UNKNOWN_ID in source.ids else written[1]

    def align(self, pairs: Sequence[tuple[str, Hypothesis]]) -> Iterator[projection.Alignment]:
        """Align each sentence with its translation by cross attention, in groups to save memory."""
        tokenizer, size = self.tokenizer, 8 * self.batch_size
        own_tokens = np.s_[..., :-1, len(tokenizer.prefix_ids) : -1]
        for group in (pairs[start : start + size] for start in range(0, len(pairs), size)):
            sources = self.encode([sentence for sentence, _ in group])
            # The model has not written a repaired or a reused text, so it is made to read it.
            labels = [each.ids or tokenizer.encode([each.text])[0] for _, each in group]
            wanted = [index for index, ids in enumerate(labels) if len(ids) > 1]
            sides = ([side[index] for index in wanted] for side in (sources, self.tagged(labels)))
            maps = self.engine.cross_attention(*sides)
            found = zip(wanted, maps, strict=True)
            links = {
                i: projection.links(cross[own_tokens]) for i, cross in found if cross is not None
            }
            for index, (sentence, each) in enumerate(group):
                source = self.source_tokens(sources[index], self.spelling(sentence))
                if index not in links:
                    yield projection.Alignment([sentence], [each.text], np.ones((1, 1)))
                elif each.ids:
                    pieces = self.target_pieces(source, each.ids)
                    yield projection.Alignment(source.pieces, pieces, links[index])
                else:
                    pieces = tokenizer.split(each.text, is_source=False)
                    yield projection.Alignment(source.pieces, pieces, links[index])
