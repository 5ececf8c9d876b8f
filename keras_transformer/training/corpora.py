"""The text of a run: its corpora in each direction, and the share of a step that each gets."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats.corpus import Corpus, JoinedCorpus, Splits
from keras_transformer.formats.multilingual_corpus import ByDirection, by_direction
from keras_transformer.formats.python_corpus import as_corpus
from keras_transformer.training.data.cleaning import CleanedCorpus
from keras_transformer.training.data.holdout import hold_out, hold_out_of_all
from keras_transformer.training.settings import TrainingSettings


class Part(NamedTuple):
    """A training corpus in one direction.

    `group` is the index of its weight in `--train-weights`, or 0 without that flag.
    """

    languages: Languages
    corpus: Corpus
    group: int


class Corpora:
    """The corpora of a run. With one direction, finding them reads through no file.

    Args:
        settings: The settings, with their languages filled in.
        holdout_seed: It chooses the validation pairs, if none are given.
        cleans_languages: Whether `--clean` also drops the pairs in other languages.

    Attributes:
        parts: The training corpora.
        valid, test: The pairs of each direction. A direction may lack a test set.
        whole: The splits of all directions together, for their names and fingerprints.
    """

    def __init__(
        self, settings: TrainingSettings, holdout_seed: int, cleans_languages: bool
    ) -> None:
        self._settings, self._seed = settings, holdout_seed
        self._cleans_languages = cleans_languages
        self._weights = list(settings.train_weights or [1.0])
        self.parts: list[Part]
        self.valid: ByDirection
        self.test: ByDirection
        self.whole: Splits
        if len(asked := settings.directions) == 1:
            self._find_one(*asked)
        else:
            self._find_several(asked)

    @property
    def directions(self) -> list[Languages]:
        """The directions that the run trains."""
        return list(self.valid)

    def _find_one(self, languages: Languages) -> None:
        settings = self._settings
        how = languages, settings.columns
        test = None if settings.test is None else as_corpus(settings.test, "test", *how)
        train = as_corpus(settings.train, "train", *how)
        valid = None if settings.valid is None else as_corpus(settings.valid, "valid", *how)
        corpora = list(train.parts()) if settings.train_weights else [train]
        self._check_weights([corpus.name for corpus in corpora])
        corpora = [self._cleaned(x, languages, [y for y in (valid, test) if y]) for x in corpora]
        # Validate on the first corpus, which is the domain of interest. The others only keep the
        # model general.
        if valid is None:
            corpora[0], valid = hold_out(corpora[0], self._seed)
        self.parts = [Part(languages, corpus, index) for index, corpus in enumerate(corpora)]
        self.valid, self.test = {languages: valid}, {languages: test} if test else {}
        self.whole = Splits(corpora[0] if len(corpora) == 1 else train, valid, test)

    def _find_several(self, asked: list[Languages]) -> None:
        settings = self._settings
        groups = by_direction(settings.train, "train", asked)
        if settings.train_weights:
            self._check_weights([_together(group.values()).name for group in groups])
        else:
            groups = [_merged(groups, asked)]
        trained = [each for each in asked if any(each in group for group in groups)]
        for code in (x for pair in asked for x in pair if not any(x in y for y in trained)):
            raise InputError(f"--train has no pair with {code}. Add some, or leave {code} out.")
        valid, test = (
            {} if data is None else _merged(by_direction(data, name, asked), trained)
            for name, data in (("valid", settings.valid), ("test", settings.test))
        )
        held = [*valid.values(), *test.values()]
        parts = [
            Part(languages, self._cleaned(corpus, languages, held), index)
            for index, group in enumerate(groups)
            for languages, corpus in group.items()
        ]
        # A direction without a validation set takes one from the first corpus that has it.
        first = {part.languages: part.corpus for part in reversed(parts)}
        self.valid, without_held = hold_out_of_all(
            {x: first[x] for x in trained}, valid, self._seed
        )
        self.parts = [part._replace(corpus=without_held(part.corpus)) for part in parts]
        self.test = test
        self.whole = Splits(
            _together([part.corpus for part in self.parts]),
            _together(self.valid.values()),
            _together(test.values()) if test else None,
        )

    def _check_weights(self, names: list[str]) -> None:
        if len(names) != len(self._weights):
            raise InputError(
                f"--train-weights has {len(self._weights)} numbers, but --train has {len(names)} "
                f"corpora: {'; '.join(names)}. Give one for each."
            )

    def _cleaned(self, corpus: Corpus, languages: Languages, held: list[Corpus]) -> Corpus:
        if not self._settings.clean:
            return corpus
        return CleanedCorpus(corpus, held, languages if self._cleans_languages else None)

    @functools.cached_property
    def sizes(self) -> list[int]:
        """The number of complete pairs in each part. Counting them reads all the text."""
        return [sum(map(all, part.corpus)) for part in self.parts]

    def shares(self, sizes: Sequence[int]) -> list[float]:
        """Each part's weight in a step, given its number of pairs.

        The directions of a group divide its weight in proportion to size ** (1 / temperature), as
        in Arivazhagan et al. 2019 (arXiv 1907.05019).
        """
        if len(self.parts) == len(self._weights):
            return self._weights
        tempered = [size ** (1 / self._settings.direction_temperature) for size in sizes]
        own = list(zip((part.group for part in self.parts), tempered, strict=True))
        totals = [sum(x for group, x in own if group == i) or 1 for i in range(len(self._weights))]
        # Rounding keeps the batches the same on a machine whose powers differ in the last bit.
        return [float(f"{self._weights[group] * x / totals[group]:.6g}") for group, x in own]

    def fractions_of_a_step(self, sizes: Sequence[int]) -> dict[Languages, float]:
        """The fraction of a step that each direction gets, given each part's number of pairs."""
        shares = self.by_direction(self.shares(sizes))
        return {x: share / (sum(shares.values()) or 1) for x, share in shares.items()}

    def by_direction(self, values: Sequence[float]) -> dict[Languages, float]:
        """The sum of the parts' values for each direction."""
        own = list(zip(self.parts, values, strict=True))
        return {x: sum(value for part, value in own if part.languages == x) for x in self.valid}


def _merged(groups: list[ByDirection], directions: list[Languages]) -> ByDirection:
    """One corpus for each of the directions that any group has."""
    found = {x: [group[x] for group in groups if x in group] for x in directions}
    return {x: own[0] if len(own) == 1 else JoinedCorpus(own) for x, own in found.items() if own}


def _together(corpora: Iterable[Corpus]) -> Corpus:
    """The corpora as one, under a name that has each of their files once."""
    joined = JoinedCorpus(list(corpora))
    joined.name = " + ".join(dict.fromkeys(joined.name.split(" + ")))
    return joined
