"""Checking the run folder and all the text, before the first step."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from keras_transformer.core.errors import InputError, flag, warn
from keras_transformer.core.languages import Languages
from keras_transformer.core.progress import say
from keras_transformer.formats.corpus import Corpus, Pair, whole_pairs
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training import checkpoints, record
from keras_transformer.training.data.prepared import PreparedCorpus, prepare_corpus
from keras_transformer.training.plan import Plan
from keras_transformer.training.vocabulary import tokenizer_for
from keras_transformer.translation.scores import sacrebleu_for

_SHORTEST_PACKED_ROW = 64  # Shorter rows would hold too much padding.
_ROW_LENGTH_STEP = 16


@dataclass(frozen=True)
class Texts:
    """Each direction's pairs to translate at checkpoints and at the end. Only the chief has any."""

    valid: dict[Languages, list[Pair]]
    test: dict[Languages, list[Pair]]


class Prepared(NamedTuple):
    """The packed rows of each of the plan's training parts, and of each validation set."""

    train: list[PreparedCorpus]
    valid: dict[Languages, PreparedCorpus]


def prepare_run(plan: Plan, precision: str) -> Texts:
    """Leave the run folder and the cache ready for every process to read."""
    settings, corpora = plan.settings, plan.corpora
    resuming = plan.folder.has_models()
    if resuming:
        newest = checkpoints.newest_intact(plan.folder)
        record.check_same_settings(plan, newest.history)
        if newest.step > plan.regime.steps:
            raise InputError(
                f"{plan.folder} is already at step {newest.step}. Raise --steps to at least that."
            )
    for _, target in corpora.directions:
        sacrebleu_for(target)
    test = {languages: whole_pairs(corpus) for languages, corpus in corpora.test.items()}

    tokenizer = newest.model.tokenizer if resuming else tokenizer_for(plan)
    prepared = prepared_corpora(plan, tokenizer)
    _report(plan, prepared)
    regime = plan.regime
    if plan.initial_model:
        rate = f" to a rate of {plan.peak_rate:g}" if plan.peak_rate else ""
        say(f"Fine-tuning {regime.steps:,} steps, {regime.warmup_steps:,} of them warming up{rate}")
    if regime.warmup_steps > regime.steps:
        warn(
            f"The warm-up of {regime.warmup_steps:,} steps is longer than the run of "
            f"{regime.steps:,}, so the rate never reaches its peak. Lower --warmup-steps."
        )
    row_length = prepared.train[0].row_length
    record.write(plan, precision, row_length, _changes(plan, newest) if resuming else [])
    tokenizer.save(plan.folder.tokenizer)
    count = settings.valid_bleu_sentences
    valid = {x: list(itertools.islice(filter(all, y), count)) for x, y in corpora.valid.items()}
    return Texts(valid, test)


def _report(plan: Plan, prepared: Prepared) -> None:
    """Say what the run trains and validates on."""

    def named(languages: Languages, corpus: Corpus) -> str:
        return f"{languages.name}, {corpus.name}" if plan.is_multilingual else corpus.name

    shares = plan.corpora.shares([each.pairs for each in prepared.train])
    for part, weight, own in zip(plan.corpora.parts, shares, prepared.train, strict=True):
        name = named(part.languages, part.corpus)
        share = f" ({weight / sum(shares):.0%})" if len(shares) > 1 else ""
        say(f"Training    {name}{share}: {own.describe()}")
        if own.unwritable_pairs:
            warn(
                f"{name}: {own.unwritable_pairs:,} of {own.pairs:,} targets have characters that "
                "the vocabulary lacks, and that the model will not learn to write."
            )
    for languages, own in prepared.valid.items():
        say(f"Validation  {named(languages, plan.corpora.valid[languages])}: {own.describe()}")
    untested = [each.name for each in plan.corpora.directions if each not in plan.corpora.test]
    if untested and plan.settings.test is not None:
        warn(f"--test has no pairs for {', '.join(untested)}, so those get no test score.")


def _changes(plan: Plan, newest: checkpoints.Checkpoint) -> list[record.Change]:
    """Report the changed settings. A remedy for divergence starts from a sound checkpoint."""
    changed = record.changed_settings(plan)
    if remedies := [flag(name) for name in changed if name in record.REMEDIES]:
        newest = checkpoints.back_to_sound(plan.folder, newest)
        if plan.regime.steps <= max(newest.step, newest.stopped_short_of or 0):
            raise InputError(
                f"{plan.folder} has finished, so another {' and '.join(remedies)} would change "
                "nothing. Restore the setting, raise --steps, or choose another --output."
            )
    changes = [
        record.Change(step=newest.step, setting=name, before=before, after=after)
        for name, (before, after) in changed.items()
    ]
    for change in changes:
        say(record.describe(change))
    return changes


def prepared_corpora(plan: Plan, tokenizer: Tokenizer) -> Prepared:
    """Pack the run's text. This also fits the plan's regime to the size of the first corpus."""
    dropout, longest = plan.settings.subword_dropout or 0.0, plan.config.max_length
    packs, parts = plan.settings.pack, plan.corpora.parts

    def in_rows_of(length: int) -> Prepared:
        def packed(languages: Languages, corpus: Corpus, dropout: float) -> PreparedCorpus:
            own = tokenizer.in_direction(*languages)
            return prepare_corpus(corpus, own, length, plan.cache, dropout, packs)

        # Prepare the small validation sets first, so that an error in them is reported early.
        valid = {x: packed(x, corpus, 0.0) for x, corpus in plan.corpora.valid.items()}
        return Prepared([packed(x.languages, x.corpus, dropout) for x in parts], valid)

    if plan.folder.has_models():  # Another row length would change the batches of a resumed run.
        prepared = in_rows_of(plan.recorded().get("row_length", longest))
    else:
        train, valid = in_rows_of(longest)
        prepared = in_rows_of(_shortest_row([*valid.values(), *train], longest, packs))
    own = zip(parts, prepared.train, strict=True)
    plan.fit_to_corpus(sum(each.target_tokens for part, each in own if part.group == 0))
    return prepared


def _shortest_row(corpora: list[PreparedCorpus], max_length: int, packs: bool) -> int:
    """The shortest row length that holds every pair. Attention costs less in shorter rows."""
    for length in range(
        _SHORTEST_PACKED_ROW if packs else _ROW_LENGTH_STEP, max_length, _ROW_LENGTH_STEP
    ):
        if not any(corpus.has_sentence_longer_than(length) for corpus in corpora):
            return length
    return max_length
