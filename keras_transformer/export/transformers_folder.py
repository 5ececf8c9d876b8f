"""Exporting a model as a stock class of transformers. Needs neither torch nor Keras."""

import json
from pathlib import Path
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.config import ACTIVATIONS_OF_TRANSFORMERS
from keras_transformer.core.errors import InputError
from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID, UNKNOWN_ID
from keras_transformer.engines.search_options import EXTRA_TOKENS
from keras_transformer.export import model_card, transformers_tokenizers
from keras_transformer.storage.converted_folder import KEY
from keras_transformer.storage.model_folder import StoredModel, write_arrays
from keras_transformer.storage.published import our_exports
from keras_transformer.storage.published.importing import FAMILIES
from keras_transformer.storage.published.t5_letters import writes_unknown_for_letters

_FILES = {"README.md", "config.json", "generation_config.json", "model.safetensors"}
_POSITIONS = 1024  # The table of sinusoids has at least as many rows as transformers's default.


def export_transformers(
    model: StoredModel, destination: Path, overwrite: bool, origin: files.PathLike | None
) -> None:
    """Write the folder. `origin` is where the model was opened, which may be a run with scores."""
    model_type = _model_type(model)
    family, config, prefix = FAMILIES[model_type], model.config, _prefix(model)
    if not _holds_only_an_export(destination):
        files.refuse_to_overwrite(destination, "It holds other files: choose another folder.")
    elif not overwrite:
        files.refuse_to_overwrite(destination, "Choose another folder, or pass --overwrite.")

    rows = transformers_tokenizers.rows_of(model.tokenizer)
    their_ids = {ours: theirs for theirs, ours in enumerate(rows)}
    token_ids = {
        "pad_token_id": their_ids[PAD_ID],
        "decoder_start_token_id": their_ids[END_ID if config.fairseq else START_ID],
        "eos_token_id": their_ids[END_ID],
    }
    generation = token_ids | _generation_settings(model, their_ids)
    weights = dict(model.weights)
    if not family.exports_our_ids:
        weights["embedding/embeddings"] = weights["embedding/embeddings"][rows]
    positions = max(_POSITIONS, generation["max_length"])
    settings = {
        "model_type": model_type,
        "architectures": [family.architecture],
        "is_encoder_decoder": True,
        "vocab_size": config.vocabulary_size,
        "tie_word_embeddings": config.tie_embeddings,
        **family.exported_settings(config, positions),
        **token_ids,
        **our_exports.record_of(model),
    }
    if prefix:
        settings["prefix"] = prefix
    if prefix and model.source and model.target:
        task = f"translation_{model.source}_to_{model.target}"
        settings["task_specific_params"] = {task: {"prefix": prefix}}
    with files.atomic_folder(destination) as scratch:
        files.write_json(scratch / "config.json", settings)
        files.write_json(scratch / "generation_config.json", generation)
        tensors = family.exported_tensors(config, weights, positions)
        write_arrays(scratch / "model.safetensors", tensors, {"format": "pt"})
        transformers_tokenizers.write(model, scratch)
        card = model_card.lines(model, destination.resolve().name, prefix, origin)
        files.write_lines(scratch / "README.md", card)


def _model_type(model: StoredModel) -> str:
    """The `model_type` whose class computes the same as this model. Raise if there is none."""
    config = model.config
    model_type = (
        "t5" if config.relative_buckets else "pegasus" if config.normalize_first else "marian"
    )
    if model.tokenizer.tags_the_decoder:
        model_type = "m2m_100"
    limits = FAMILIES[model_type].limits(config) | {
        "activation": ACTIVATIONS_OF_TRANSFORMERS.values(),
        "num_key_value_heads": (None, config.num_heads),
    }
    features = [
        f"{name}={getattr(config, name)!r}"
        for name, allowed in limits.items()
        if getattr(config, name) not in allowed
    ]
    if features and config.relative_buckets:
        features.append("relative_buckets")
    if model.user_class:
        features = [f"the class {model.user_class.name}"]
    if features:
        raise InputError(
            f"No stock class of transformers can express a model with {' and '.join(features)}. "
            "Publish the model folder itself, which this package opens by hf://OWNER/NAME."
        )
    return model_type


def _holds_only_an_export(folder: Path) -> bool:
    names = {path.name for path in folder.glob("*")}
    others = _FILES | {transformers_tokenizers.CONFIG}
    has_our_files = any(names == others | own for own in transformers_tokenizers.LAYOUTS)
    return has_our_files and json.dumps(KEY).encode() in (folder / "config.json").read_bytes()


def _prefix(model: StoredModel) -> str:
    """The text to put before each source, with its space, or "" if the model needs none."""
    tokenizer = model.tokenizer  # The tokenizer classes of M2M100 and NLLB add their tags.
    return "" if tokenizer.tags_the_decoder else model_card.as_text(tokenizer.extension.prefix)


def _generation_settings(model: StoredModel, their_ids: dict[int, int]) -> dict[str, Any]:
    """Our search and its bans, as far as transformers has them."""
    tokenizer, search = model.tokenizer, model.search
    ratio = tokenizer.extension.length_ratio or 1
    # Ban the unknown token unless the vocabulary needs it for some letters. Our own search also
    # allows it when the source has one, but transformers has no such rule.
    banned = {*tokenizer.banned_ids(), *[UNKNOWN_ID] * (not writes_unknown_for_letters(tokenizer))}
    if tokenizer.directions and tokenizer.tags_the_decoder:  # A ban would undo the forced tag.
        banned -= set(tokenizer.ids_of(" ".join(tokenizer.directions.tags)))
    settings = {
        "forced_eos_token_id": their_ids[END_ID],
        "max_length": ratio * model.config.max_length + EXTRA_TOKENS + 1,  # With the start token.
        "num_beams": search.beam_size,
        "suppress_tokens": sorted(map(their_ids.__getitem__, banned)),
        "begin_suppress_tokens": [their_ids[END_ID]],
    }
    if tokenizer.target_tag_ids:
        settings["forced_bos_token_id"] = their_ids[tokenizer.target_tag_ids[0]]
    return settings | ({"length_penalty": search.length_penalty} if search.beam_size > 1 else {})
