"""Fine-tuning a model that can already translate: its languages, defaults and new weights."""

import dataclasses
import math

import numpy as np

from keras_transformer.core.config import TransformerConfig
from keras_transformer.core.errors import InputError, flag
from keras_transformer.core.languages import Languages, base_language
from keras_transformer.core.presets import Regime
from keras_transformer.core.tokens import UNKNOWN_ID
from keras_transformer.formats.python_corpus import as_corpus
from keras_transformer.storage.loading import has_default_direction, language_pairs
from keras_transformer.storage.model_folder import Arrays, StoredModel
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training.settings import TrainingSettings

_MAY_CHANGE = ("dropout", "attention_dropout", "max_length")
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 3, 30, 20_000
_RATE_PER_WEIGHT, _LORA_FACTOR = 2e-3, 3
_NEW_PIECE_NOISE = 0.5
_MOST_PAIRS_TO_TRY = 100


def with_languages(settings: TrainingSettings) -> TrainingSettings:
    """Fill in missing languages with the only pair that both the model and the text have."""
    if (settings.source and settings.target) or not settings.initial_model:
        return settings
    if len(settings.directions) > 1:
        raise InputError("Pass both --source and --target to train several directions.")
    asked = settings.directions[0]
    offered = language_pairs(settings.initial_model)
    pairs = [
        Languages(asked[0] or pair[0], asked[1] or pair[1])
        for pair in offered
        if all(
            not x or base_language(x) == base_language(y) for x, y in zip(asked, pair, strict=True)
        )
    ]
    if len(pairs) > 1 and pairs[0] == offered[0] and has_default_direction(settings.initial_model):
        pairs = pairs[:1]
    if 1 < len(pairs) <= _MOST_PAIRS_TO_TRY:
        pairs = _those_in_the_text(pairs, settings)
    if len(pairs) != 1:
        hint = ", such as en and de"
        if 0 < len(offered) <= _MOST_PAIRS_TO_TRY:
            hint = f": --initial-model translates {', '.join(map(' to '.join, offered))}"
        raise InputError(f"Pass --source and --target{hint}.")
    return dataclasses.replace(settings, **pairs[0]._asdict())


def _those_in_the_text(pairs: list[Languages], settings: TrainingSettings) -> list[Languages]:
    """The language pairs that the training text has. If all fail with one error, raise it."""
    found, errors = [], []
    for pair in pairs:
        try:
            if any(map(all, as_corpus(settings.train, "train", pair, settings.columns))):
                found.append(pair)
        except InputError as error:
            errors.append(error)
    if len(errors) == len(pairs) and len(set(map(str, errors))) == 1:
        raise errors[0]
    return found


def regime(target_tokens: float, given: dict[str, float]) -> Regime:
    """A regime that makes a few passes over `target_tokens` tokens.

    Settings in `given` are kept, and the others are derived from them and from the number of
    tokens.
    """
    tokens_per_step = given.get("tokens_per_step") or _within(1_024, target_tokens / 1_000, 8_192)
    steps = _within(_FEWEST_STEPS, _EPOCHS * target_tokens / tokens_per_step, _MOST_STEPS)
    steps = int(given.get("steps", steps))
    return Regime(
        steps=steps,
        tokens_per_step=int(tokens_per_step),
        warmup_steps=int(given.get("warmup_steps") or _within(1, steps / 10, 500)),
        # Smoothing raises the validation loss of a model that was trained without it, as T5 was.
        label_smoothing=given.get("label_smoothing", 0.0),
        checkpoint_every=int(given.get("checkpoint_every") or _within(100, steps / 10, 1_000)),
        average_last=int(given.get("average_last", 1)),
    )


def peak_rate(model: StoredModel, uses_lora: bool) -> float:
    """A peak learning rate in proportion to the typical size of the model's weights.

    Adam changes every weight by about the learning rate in each step, however large the weight is.
    """
    kernels = (matrix for name, matrix in model.weights.items() if name.endswith("/kernel"))
    size = np.median([np.sqrt(np.mean(np.square(matrix))) for matrix in kernels])
    return float(f"{_RATE_PER_WEIGHT * size * (_LORA_FACTOR if uses_lora else 1):.1e}")


def with_tokenizer(model: StoredModel, tokenizer: Tokenizer) -> StoredModel:
    """The model with an embedding for each piece that `tokenizer` has added to its vocabulary.

    A new piece starts near the unknown token, which the model has read and written in its place. A
    random part sets it apart from the other new pieces.
    """
    size, weights = model.config.vocabulary_size, dict(model.weights)
    count = tokenizer.vocabulary_size - size
    for name, array in model.weights.items():
        if count and name.split("/")[0] in ("embedding", "output_embedding"):
            rows = np.repeat(array[UNKNOWN_ID][None], count, axis=0)
            if name.endswith("/embeddings"):
                noise = np.random.RandomState(0).standard_normal(rows.shape)
                rows = rows + _NEW_PIECE_NOISE * array[UNKNOWN_ID].std() * noise
            elif name.endswith("/bias"):  # Marian's bias for the unknown token is very low.
                rows[:] = np.median(array)
            else:
                continue
            weights[name] = np.concatenate([array, rows.astype(array.dtype)])
    config = dataclasses.replace(model.config, vocabulary_size=tokenizer.vocabulary_size)
    return dataclasses.replace(model, config=config, weights=weights, tokenizer=tokenizer)


def with_added_pieces_unknown(weights: Arrays, size: int) -> Arrays:
    """The weights with each piece from id `size` on made equal to the unknown token.

    They then translate as the initial model did, which the figures before fine-tuning must show.
    Until it has been trained, a new piece's random part can make the model write it everywhere.
    """
    names = weights.keys() & {"embedding/embeddings", "embedding/bias"}
    names |= weights.keys() & {"output_embedding/embeddings", "output_embedding/bias"}
    changed = {name: weights[name].copy() for name in names if len(weights[name]) > size}
    for array in changed.values():
        array[size:] = array[UNKNOWN_ID]
    return weights | changed


def new_weights(fresh: Arrays, initial: Arrays, uses_lora: bool) -> Arrays:
    """Those of the `fresh` weights of a user's model that the initial model does not have."""
    new = {name: values for name, values in fresh.items() if name not in initial}
    if new and uses_lora:
        raise InputError(
            f"LoRA would freeze the new weights {', '.join(new)} at their random values. "
            "Leave out --lora-rank, and freeze layers in build_model instead."
        )
    return new


def check_shape(config: TransformerConfig, overrides: dict[str, object]) -> None:
    """Refuse the settings that would not fit the initial model's weights."""
    initial = vars(config) | {"num_decoder_layers": config.depths["decoder"]}
    for name, value in overrides.items():
        is_table_size = name == "max_length" and config.learned_positions
        if (is_table_size or name not in _MAY_CHANGE) and value != initial[name]:
            problem = f"{flag(name)} is {value}, but --initial-model has {initial[name]}"
            raise InputError(f"{problem}. Leave {flag(name)} out.")


def _within(lowest: int, value: float, highest: int) -> int:
    return min(max(lowest, math.ceil(value)), highest)
