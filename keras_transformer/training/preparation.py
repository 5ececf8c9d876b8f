"""Checking the run folder and all the text, before the first step."""

import itertools
from dataclasses import dataclass

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, flag, warn
from keras_transformer.core.progress import announce_if_slow, say
from keras_transformer.formats.corpus import Pair, whole_pairs
from keras_transformer.storage.run_folder import FORMAT_VERSION
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training import checkpoints
from keras_transformer.training.data import added_pieces
from keras_transformer.training.data.prepared import (
    PreparedCorpus,
    prepare_corpus,
    prepare_tokenizer,
)
from keras_transformer.training.plan import Plan
from keras_transformer.training.settings import OPTIONS
from keras_transformer.translation.scores import sacrebleu_for

_KNOWN_BY_CONTENT = ("train", "valid", "test", "initial_model", "tokenizer")
_MOST_PIECES_TO_NAME = 200
_SHORTEST_ROW, _ROW_LENGTH_STEP = 64, 16  # Shorter rows would hold too much padding.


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
        _check_same_settings(plan)
        newest = checkpoints.newest_intact(plan.folder)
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
    _record_settings(plan, tokenizer, precision, valid.row_length)
    usable = filter(all, data.valid)
    return Texts(list(itertools.islice(usable, settings.valid_bleu_sentences)), test)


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

    def in_rows_of(length: int) -> list[PreparedCorpus]:
        # Prepare the small validation corpus first, so that an error in it is reported early.
        valid = prepare_corpus(plan.data.valid, tokenizer, length, plan.cache)
        train = (prepare_corpus(x, tokenizer, length, plan.cache, dropout) for x in plan.mixture)
        return [valid, *train]

    if plan.folder.has_models():  # Another row length would change the batches of a resumed run.
        corpora = in_rows_of(plan.recorded().get("row_length", longest))
    else:
        corpora = in_rows_of(longest)
        corpora = in_rows_of(_shortest_row(corpora, longest))
    valid, *train = corpora
    plan.fit_to_corpus(train[0].target_tokens)
    return train, valid


def _shortest_row(corpora: list[PreparedCorpus], max_length: int) -> int:
    """The shortest row length that holds every pair. Attention costs less in shorter rows."""
    for length in range(_SHORTEST_ROW, max_length, _ROW_LENGTH_STEP):
        if not any(corpus.has_sentence_longer_than(length) for corpus in corpora):
            return length
    return max_length


def _check_same_settings(plan: Plan) -> None:
    # An option that did not exist when the run started counts as having had its default.
    defaults = {field.name: field.default for field in OPTIONS} | vars(plan.default_config)
    before = defaults | plan.recorded().get("fixed", {})
    changes = [
        f"{flag(name)} has other content"
        if name in _KNOWN_BY_CONTENT
        else f"{flag(name)} was {before.get(name)}, now {value}"
        for name, value in plan.fixed_options().items()
        if before.get(name) != value
        # A flag may override the precision that "auto" chose, as on a machine that lacks it.
        and not (name == "precision" and "auto" in (before[name], value))
    ]
    if changes:
        raise InputError(
            f"{plan.folder} holds a run with other settings: {'; '.join(changes)}. "
            "Restore them to resume it, or choose another --output."
        )


def _record_settings(plan: Plan, tokenizer: Tokenizer, precision: str, row_length: int) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "data": {name: corpus and corpus.name for name, corpus in plan.data._asdict().items()},
        "options": plan.options(),
        "fixed": plan.fixed_options(),
        "precision": precision,
        "row_length": row_length,
    }
    files.write_json(plan.folder.settings, record)
    tokenizer.save(plan.folder.tokenizer)
