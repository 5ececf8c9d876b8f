"""The tokenizer of a new run: learned or given, with the pieces and tags that the run needs."""

import os

from keras_transformer.core.languages import Languages
from keras_transformer.core.progress import announce_if_slow, say
from keras_transformer.formats.corpus import Pair
from keras_transformer.storage.loading import is_published
from keras_transformer.storage.published.importing import published_prefixes
from keras_transformer.text import directions
from keras_transformer.text.directions import Directions
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training.data import added_pieces
from keras_transformer.training.data.prepared import prepare_tokenizer, sample_by_shares
from keras_transformer.training.plan import Plan

_MOST_PIECES_TO_NAME = 200


def tokenizer_for(plan: Plan) -> Tokenizer:
    """The tokenizer. In a run of one direction, it adds any tags of that direction."""
    table = _directions(plan)
    tokenizer = (plan.tokenizer or _learned(plan, table)).with_prefix(plan.settings.prefix)
    if plan.initial_model:
        tokenizer = _with_needed_pieces(plan, tokenizer)
    if not table:
        return tokenizer
    tokenizer = tokenizer.with_directions(table)
    return (
        tokenizer if plan.is_multilingual else tokenizer.in_direction(*plan.corpora.directions[0])
    )


def _directions(plan: Plan) -> Directions | None:
    """The directions of the trained model, if it has several. The initial model's stay."""
    pairs, initial = plan.corpora.directions, plan.initial_model
    table = initial.tokenizer.directions if initial and plan.settings.prefix is None else None
    if not table and not plan.is_multilingual:
        return None
    prefixes: dict[Languages, str] = {}
    if initial and is_published(name := os.fspath(plan.settings.initial_model or "")):
        # The initial model was opened in the first direction.
        prefixes = {pairs[0]: initial.tokenizer.extension.prefix} | published_prefixes(
            name, pairs[1:]
        )
    if table:
        for pair in pairs:
            table = table.including(*pair, prefixes.get(pair))
        return table
    # Flan-T5 lists no directions, but understands a request for one in words.
    is_in_words = all(map(prefixes.get, pairs))
    return directions.of_pairs(prefixes) if is_in_words else directions.with_target_tags(pairs)


def _learned(plan: Plan, table: Directions | None) -> Tokenizer:
    settings, corpora = plan.settings, plan.corpora

    def tempered_sample() -> list[Pair]:
        parts, sizes = [part.corpus for part in corpora.parts], corpora.sizes
        return sample_by_shares(parts, corpora.shares(sizes), sum(sizes))

    size = plan.config.vocabulary_size - (len(table.tags) if table else 0)
    how = plan.data.train, size, settings.vocabulary_size is not None, plan.cache
    if plan.is_multilingual:
        key = settings.direction_temperature, list(settings.train_weights or ())
        tokenizer = prepare_tokenizer(*how, tempered_sample, key)
    else:
        tokenizer = prepare_tokenizer(*how)
    if tokenizer.vocabulary_size < size:
        say(f"The text gives {tokenizer.vocabulary_size:,} pieces, of the {size:,} allowed")
    return tokenizer


def _with_needed_pieces(plan: Plan, tokenizer: Tokenizer) -> Tokenizer:
    """Add a piece for each character of the corpus that the initial model lacks."""
    with announce_if_slow("Looking for characters that the model lacks"):
        corpora = [part.corpus for part in plan.corpora.parts]
        characters = added_pieces.needed_characters(corpora, tokenizer)
    if characters:
        named, others = characters[:_MOST_PIECES_TO_NAME], characters[_MOST_PIECES_TO_NAME:]
        more = f" and {len(others):,} more" if others else ""
        say(f"Vocabulary  adding pieces for {' '.join(named)}{more}")
    return tokenizer.with_pieces(characters)
