"""The tokenizer.json of the `tokenizers` library, which is all that transformers 5 saves."""

import base64
import json
import re
from pathlib import Path
from typing import Any

from keras_transformer.text import vocabulary


def read(path: Path) -> vocabulary.Model:
    """A SentencePiece model with the file's pieces, in the order of their ids."""
    content, model = json.loads(path.read_bytes()), vocabulary.ModelProto()
    own, normalizer = content["model"], content["normalizer"] or {}
    scored, unknown = own["vocab"], own.get("unk_id")
    if own["type"] == "BPE":  # Its pieces are numbered in the order in which they merge.
        model.trainer_spec.model_type = model.trainer_spec.BPE
        scored = [(piece, -row) for row, piece in enumerate(sorted(scored, key=scored.get))]
        unknown = own["vocab"][own["unk_token"]]
    special = {token["id"] for token in content["added_tokens"] if token["special"]}
    for row, (piece, score) in enumerate(scored):
        kind = "UNKNOWN" if row == unknown else "CONTROL" if row in special else "NORMAL"
        if own.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", piece):
            kind, model.trainer_spec.byte_fallback = "BYTE", True
        model.pieces.add(piece=piece, score=score, type=kind)
    model.trainer_spec.unk_id = unknown
    for each in normalizer.get("normalizers", [normalizer]):
        model.normalizer_spec.precompiled_charsmap += base64.b64decode(
            each.get("precompiled_charsmap") or ""
        )
    return model


def added_tokens(path: Path) -> dict[int, str]:
    """The file's special tokens, by their ids."""
    return {x["id"]: x["content"] for x in json.loads(path.read_bytes())["added_tokens"]}


def of_bpe(model: vocabulary.Model, pieces: list[str], special: list[str]) -> dict[str, Any]:
    """The content of a file that splits text as the BPE `model` does. `pieces` are in id order."""
    ids, is_special = {piece: row for row, piece in enumerate(pieces)}, set(special).__contains__
    normal = (x for x in model.pieces if x.type == x.NORMAL and x.piece in ids)
    ranked = [x.piece for x in sorted(normal, key=lambda x: -x.score)]
    is_piece = set(ranked).__contains__
    splits = ([piece[:cut], piece[cut:]] for piece in ranked for cut in range(1, len(piece)))
    table = base64.b64encode(model.normalizer_spec.precompiled_charsmap).decode()
    normalizers: list[Any] = [{"type": "Precompiled", "precompiled_charsmap": table}] * bool(table)
    normalizers.append({"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "})
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": ids[x], "content": x, "special": True, **flags} for x in pieces if is_special(x)
        ],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": spaces,
        "post_processor": None,
        "decoder": spaces,
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "fuse_unk": True,
            "vocab": ids,
            "merges": [pair for pair in splits if all(map(is_piece, pair))],
        },
    }
