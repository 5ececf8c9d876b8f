"""What our export for transformers records of its model, so that it opens here as it was."""

import dataclasses
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.config import SearchSettings
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import base_language
from keras_transformer.storage.converted_folder import KEY
from keras_transformer.storage.model_folder import StoredModel, checked_ratio
from keras_transformer.storage.published.family import Family
from keras_transformer.text.tokenizer import Tokenizer

VERSION = 1
# The export stores our complete tokenizer as MarianTokenizer's target.spm, because
# `save_pretrained` copies that file unchanged.
TOKENIZER = "target.spm"


def record_of(model: StoredModel) -> dict[str, Any]:
    """The entry that an export adds to config.json."""
    names = ("source", "target", "synthetic", "length_ratio", "reads_lines_whole")
    facts = {"search": vars(model.search), "max_length": model.config.max_length}
    return {KEY: {"version": VERSION, **{x: getattr(model, x) for x in names}, **facts}}


def pairs(family: Family, zero_shot: bool) -> list[tuple[str, str]]:
    """The export's (source, target) pairs, as far as it names them. Any default comes first."""
    pair = family.settings[KEY]["source"], family.settings[KEY]["target"]
    tokenizer = _tokenizer(family)
    if directions := (tokenizer.with_zero_shot() if zero_shot else tokenizer).directions:
        return list(directions.offered(first=pair))
    return [pair] if all(pair) else []


def _tokenizer(family: Family) -> Tokenizer:
    return family.repository.read(TOKENIZER, lambda path: Tokenizer(path.read_bytes()))


def read(family: Family, source: str | None, target: str | None, prefix: str | None) -> StoredModel:
    """The exported model without its weights."""
    record = family.settings[KEY]
    if record["version"] > VERSION:
        raise files.NewerFormatError(
            f"{family.name} was exported by a newer release. Upgrade keras-transformer."
        )
    if (tokenizer := _tokenizer(family)).directions:
        source = target = None  # The caller chooses among the directions, as for a model folder.
    sides = (source, record["source"]), (target, record["target"])
    if any(asked and own and base_language(asked) != base_language(own) for asked, own in sides):
        family.lacks_pair(source, target, " to ".join(own or "any" for _, own in sides))
    config = dataclasses.replace(family.config(), max_length=record["max_length"])
    if config.vocabulary_size != tokenizer.vocabulary_size:
        raise InputError(
            f"{family.name} has {config.vocabulary_size:,} embeddings, but its {TOKENIZER} has "
            f"{tokenizer.vocabulary_size:,} pieces. Use a model whose vocabulary was not resized."
        )
    return StoredModel(
        config,
        {},
        tokenizer.with_prefix(prefix),
        source=source or record["source"],
        target=target or record["target"],
        synthetic=record["synthetic"],
        search=SearchSettings(**record["search"]),
        length_ratio=checked_ratio(record["length_ratio"]),
        reads_lines_whole=record["reads_lines_whole"],
    )
