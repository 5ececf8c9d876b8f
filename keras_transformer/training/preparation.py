"""Checking the run folder and all the text, before the first step."""

import itertools
from dataclasses import dataclass

from keras_transformer.core.errors import InputError, flag, warn
from keras_transformer.core.progress import announce_if_slow, say
from keras_transformer.formats.corpus import Pair, whole_pairs
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training import checkpoints, record
from keras_transformer.training.data import added_pieces
from keras_transformer.training.data.prepared import (
    PreparedCorpus,
    prepare_corpus,
    prepare_tokenizer,
)
from keras_transformer.training.plan import Plan
from keras_transformer.translation.scores import sacrebleu_for

_MOST_PIECES_TO_NAME = 200
_SHORTEST_PACKED_ROW = 64  # Shorter rows would hold too much padding.
_ROW_LENGTH_STEP = 16


@dataclass(frozen=True)
class Texts:
    """The pairs to translate at each checkpoint and at the end. Only the chief has any."""

    valid: list[Pair]
    test: list[Pair]


def prepare_run(plan: Plan, precision: str) -> Texts:
    """Leave the run folder and the cache ready for every process to read."""
    settings, data = plan.settings, plan.data
    resuming = plan.folder.has_models()
    if resuming:
        newest = checkpoints.newest_intact(plan.folder)
        record.check_same_settings(plan, newest.history)
        if newest.step > plan.regime.steps:
            raise InputError(
                f"{plan.folder} is already at step {newest.step}. Raise --steps to at least that."
            )
    sacrebleu_for(settings.target)
    test = [] if data.test is None else whole_pairs(data.test)

    if resuming:
        tokenizer = newest.model.tokenizer
    elif plan.tokenizer:
        tokenizer = _with_needed_pieces(plan, plan.tokenizer.with_prefix(settings.prefix))
    else:
        size, is_exact = plan.config.vocabulary_size, settings.vocabulary_size is not None
        tokenizer = prepare_tokenizer(data.train, size, is_exact, plan.cache)
        tokenizer = tokenizer.with_prefix(settings.prefix)
        if tokenizer.vocabulary_size < size:
            say(f"The text gives {tokenizer.vocabulary_size:,} pieces, of the {size:,} allowed")
    train, valid = prepared_corpora(plan, tokenizer)
    for (corpus, weight), prepared in zip(plan.mixture.items(), train, strict=True):
        share = f" ({weight / sum(plan.mixture.values()):.0%})" if len(train) > 1 else ""
        say(f"Training    {corpus.name}{share}: {prepared.describe()}")
        if prepared.unwritable_pairs:
            warn(
                f"{corpus.name}: {prepared.unwritable_pairs:,} of {prepared.pairs:,} targets have "
                "characters that the vocabulary lacks, and that the model will not learn to write."
            )
    say(f"Validation  {data.valid.name}: {valid.describe()}")
    regime = plan.regime
    if plan.initial_model:
        rate = f" to a rate of {plan.peak_rate:g}" if plan.peak_rate else ""
        say(f"Fine-tuning {regime.steps:,} steps, {regime.warmup_steps:,} of them warming up{rate}")
    if regime.warmup_steps > regime.steps:
        warn(
            f"The warm-up of {regime.warmup_steps:,} steps is longer than the run of "
            f"{regime.steps:,}, so the rate never reaches its peak. Lower --warmup-steps."
        )
    record.write(plan, precision, valid.row_length, _changes(plan, newest) if resuming else [])
    tokenizer.save(plan.folder.tokenizer)
    usable = filter(all, data.valid)
    return Texts(list(itertools.islice(usable, settings.valid_bleu_sentences)), test)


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


def _with_needed_pieces(plan: Plan, tokenizer: Tokenizer) -> Tokenizer:
    """When fine-tuning, add a piece for each character of the corpus that the model lacks."""
    if not plan.initial_model:
        return tokenizer
    with announce_if_slow("Looking for characters that the model lacks"):
        characters = added_pieces.needed_characters(plan.mixture, tokenizer)
    if characters:
        named, others = characters[:_MOST_PIECES_TO_NAME], characters[_MOST_PIECES_TO_NAME:]
        more = f" and {len(others):,} more" if others else ""
        say(f"Vocabulary  adding pieces for {' '.join(named)}{more}")
    return added_pieces.with_pieces(tokenizer, characters)


def prepared_corpora(
    plan: Plan, tokenizer: Tokenizer
) -> tuple[list[PreparedCorpus], PreparedCorpus]:
    """Return the packed training corpora and the packed validation corpus.

    This also fits the plan's regime to the size of the first training corpus.
    """
    dropout, longest = plan.settings.subword_dropout or 0.0, plan.config.max_length
    packs = plan.settings.pack

    def in_rows_of(length: int) -> list[PreparedCorpus]:
        # Prepare the small validation corpus first, so that an error in it is reported early.
        how = tokenizer, length, plan.cache
        valid = prepare_corpus(plan.data.valid, *how, packs=packs)
        return [valid, *(prepare_corpus(x, *how, dropout, packs) for x in plan.mixture)]

    if plan.folder.has_models():  # Another row length would change the batches of a resumed run.
        corpora = in_rows_of(plan.recorded().get("row_length", longest))
    else:
        corpora = in_rows_of(longest)
        corpora = in_rows_of(_shortest_row(corpora, longest, packs))
    valid, *train = corpora
    plan.fit_to_corpus(train[0].target_tokens)
    return train, valid


def _shortest_row(corpora: list[PreparedCorpus], max_length: int, packs: bool) -> int:
    """The shortest row length that holds every pair. Attention costs less in shorter rows."""
    for length in range(
        _SHORTEST_PACKED_ROW if packs else _ROW_LENGTH_STEP, max_length, _ROW_LENGTH_STEP
    ):
        if not any(corpus.has_sentence_longer_than(length) for corpus in corpora):
            return length
    return max_length
