"""Exporting a model as a stock class of transformers. Needs neither torch nor Keras."""

import json
from pathlib import Path
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.config import ACTIVATIONS_OF_TRANSFORMERS
from keras_transformer.core.errors import InputError
from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID, UNKNOWN_ID
from keras_transformer.engines.search_options import EXTRA_TOKENS
from keras_transformer.export import model_card
from keras_transformer.storage.converted_folder import KEY
from keras_transformer.storage.model_folder import StoredModel, write_arrays
from keras_transformer.storage.published import our_exports
from keras_transformer.storage.published.importing import FAMILIES
from keras_transformer.storage.published.t5_letters import writes_unknown_for_letters

_FILES = {
    *("README.md", "config.json", "generation_config.json", "model.safetensors"),
    *("source.spm", our_exports.TOKENIZER, "tokenizer_config.json", "vocab.json"),
}
_TOKEN_IDS = {
    "pad_token_id": PAD_ID,
    "decoder_start_token_id": START_ID,
    "eos_token_id": END_ID,
    "forced_eos_token_id": END_ID,
}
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

    generation = _generation_settings(model)
    positions = max(_POSITIONS, generation["max_length"])
    settings = {
        "model_type": model_type,
        "architectures": [family.architecture],
        "is_encoder_decoder": True,
        "vocab_size": config.vocabulary_size,
        "tie_word_embeddings": config.tie_embeddings,
        **family.exported_settings(config, positions),
        **_TOKEN_IDS,
        **our_exports.record_of(model),
    }
    del settings["forced_eos_token_id"]  # transformers wants that only in generation_config.json.
    if prefix:
        settings["prefix"] = prefix
    if prefix and model.source and model.target:
        task = f"translation_{model.source}_to_{model.target}"
        settings["task_specific_params"] = {task: {"prefix": prefix}}
    with files.atomic_folder(destination) as scratch:
        files.write_json(scratch / "config.json", settings)
        files.write_json(scratch / "generation_config.json", generation)
        tensors = family.exported_tensors(config, model.weights, positions)
        write_arrays(scratch / "model.safetensors", tensors, {"format": "pt"})
        _write_tokenizer(model, scratch)
        card = model_card.lines(model, destination.resolve().name, prefix, origin)
        files.write_lines(scratch / "README.md", card)


def _model_type(model: StoredModel) -> str:
    """The `model_type` whose class computes the same as this model. Raise if there is none."""
    config = model.config
    model_type = (
        "t5" if config.relative_buckets else "pegasus" if config.normalize_first else "marian"
    )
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
    has_our_files = {path.name for path in folder.glob("*")} == _FILES
    return has_our_files and json.dumps(KEY).encode() in (folder / "config.json").read_bytes()


def _prefix(model: StoredModel) -> str:
    """The text to put before each source, with its space, or "" if the model needs none."""
    text = model.tokenizer.extension.prefix.replace(" ", "").replace("▁", " ").strip()
    return text and f"{text} "


def _generation_settings(model: StoredModel) -> dict[str, Any]:
    """Our search and its bans, as far as transformers has them."""
    tokenizer, search = model.tokenizer, model.search
    ratio = tokenizer.extension.length_ratio or 1
    # Ban the unknown token unless the vocabulary needs it for some letters. Our own search also
    # allows it when the source has one, but transformers has no such rule.
    unknown = [] if writes_unknown_for_letters(tokenizer) else [UNKNOWN_ID]
    settings = {
        **_TOKEN_IDS,
        "max_length": ratio * model.config.max_length + EXTRA_TOKENS + 1,  # With the start token.
        "num_beams": search.beam_size,
        "suppress_tokens": sorted([*tokenizer.banned_ids(), *unknown]),
        "begin_suppress_tokens": [END_ID],
    }
    return settings | ({"length_penalty": search.length_penalty} if search.beam_size > 1 else {})


def _write_tokenizer(model: StoredModel, folder: Path) -> None:
    """Write the files of `MarianTokenizer`, whatever the family.

    That class runs SentencePiece itself, so it gives exactly our ids. The other classes convert
    the model for the `tokenizers` library. They lose its byte pieces, or hard-code other ids for
    the special tokens.
    """
    tokenizer = model.tokenizer
    tokenizer.save(folder / our_exports.TOKENIZER)
    (folder / "source.spm").write_bytes(tokenizer.extension.source_model or bytes(tokenizer))
    pieces = tokenizer.pieces(range(tokenizer.vocabulary_size))
    files.write_json(folder / "vocab.json", {piece: row for row, piece in enumerate(pieces)})
    special = {"pad": PAD_ID, "unk": UNKNOWN_ID, "eos": END_ID}
    languages = {"source_lang": model.source, "target_lang": model.target}
    files.write_json(
        folder / "tokenizer_config.json",
        {
            "tokenizer_class": "MarianTokenizer",
            "model_max_length": model.config.max_length,
            "clean_up_tokenization_spaces": False,
            **{f"{role}_token": pieces[row] for role, row in special.items()},
            **{key: code for key, code in languages.items() if code},
        },
    )
