"""The tokenizer's files in an export for transformers, and the ids that they give the pieces."""

from pathlib import Path
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID, UNKNOWN_ID
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.storage.published import m2m100, our_exports, tokenizer_json
from keras_transformer.text import vocabulary
from keras_transformer.text.tokenizer import Tokenizer

CONFIG = "tokenizer_config.json"
# The files of each tokenizer class that we write, besides its config.
LAYOUTS = [
    {"source.spm", our_exports.TOKENIZER, "vocab.json"},
    {m2m100.SENTENCEPIECE, "vocab.json"},
    {"tokenizer.json"},
]


def rows_of(tokenizer: Tokenizer) -> list[int]:
    """Our id for each of the export's ids.

    They are the same, except in M2M100 and NLLB, which need fairseq's order: the reserved tokens,
    the text, and then the tags.
    """
    ids = list(range(tokenizer.vocabulary_size))
    if not tokenizer.directions or not tokenizer.tags_the_decoder:
        return ids
    tags, controls = (
        tokenizer.ids_of(" ".join(tokenizer.directions.tags)),
        set(tokenizer.controls()),
    )
    text = [index for index in ids[END_ID + 1 :] if index not in controls]
    return list(dict.fromkeys([START_ID, PAD_ID, END_ID, UNKNOWN_ID, *text, *tags, *ids]))


def write(model: StoredModel, folder: Path) -> None:
    """Write the files."""
    write_files = _write_fairseq if model.tokenizer.tags_the_decoder else _write_marian
    settings = {"model_max_length": model.config.max_length, "clean_up_tokenization_spaces": False}
    files.write_json(folder / CONFIG, write_files(model, folder) | settings)


def _write_marian(model: StoredModel, folder: Path) -> dict[str, Any]:
    """Write the files of `MarianTokenizer`, and return the entries of its config.

    That class runs SentencePiece itself, so it gives exactly our ids. T5's and Pegasus's classes
    convert the model for the `tokenizers` library. They lose its byte pieces, or hard-code other
    ids for the special tokens.
    """
    tokenizer = model.tokenizer
    tokenizer.save(folder / our_exports.TOKENIZER)
    (folder / "source.spm").write_bytes(tokenizer.extension.source_model or bytes(tokenizer))
    pieces = tokenizer.pieces(range(tokenizer.vocabulary_size))
    files.write_json(folder / "vocab.json", {piece: row for row, piece in enumerate(pieces)})
    special = {"pad": PAD_ID, "unk": UNKNOWN_ID, "eos": END_ID}
    languages = {"source_lang": model.source, "target_lang": model.target}
    settings: dict[str, Any] = {
        "tokenizer_class": "MarianTokenizer",
        **{f"{role}_token": pieces[row] for role, row in special.items()},
        **{key: code for key, code in languages.items() if code},
    }
    # The class itself splits off a tag such as >>fra<<, but not one such as <2fr>.
    if tags := [row for row in tokenizer.controls() if pieces[row].startswith("<2")]:
        flags = {"special": True, "rstrip": True, "normalized": False}
        settings["added_tokens_decoder"] = {row: {"content": pieces[row], **flags} for row in tags}
    return settings


def _write_fairseq(model: StoredModel, folder: Path) -> dict[str, Any]:
    """Write the files of `M2M100Tokenizer` or `NllbTokenizer`, and return its config's entries."""
    tokenizer = model.tokenizer
    assert tokenizer.directions, "A model that tags its decoder has a table of tags."
    tags, pieces = tokenizer.directions.tags, tokenizer.pieces(rows_of(tokenizer))
    pieces = pieces[: pieces.index(tags[-1]) + 1]
    splitter = vocabulary.without_extension(bytes(tokenizer))
    own = tokenizer.extension.prefix, tokenizer.extension.target_tag
    settings: dict[str, Any] = {"additional_special_tokens": tags}
    settings |= {
        x: tag.strip("_") for x, tag in zip(("src_lang", "tgt_lang"), own, strict=True) if tag
    }
    if tags[0].startswith("__"):
        (folder / m2m100.SENTENCEPIECE).write_bytes(splitter)
        files.write_json(folder / "vocab.json", {x: i for i, x in enumerate(pieces[: -len(tags)])})
        return {"tokenizer_class": "M2M100Tokenizer", **settings}
    content = tokenizer_json.of_bpe(vocabulary.parse(splitter), pieces, [*m2m100.RESERVED, *tags])
    files.write_json(folder / "tokenizer.json", content)
    return {"tokenizer_class": "NllbTokenizer", "mask_token": None, **settings}
