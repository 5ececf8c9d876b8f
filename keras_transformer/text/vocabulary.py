"""Rewriting SentencePiece models to use our reserved ids and to carry extra settings."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message, message_factory
from sentencepiece import sentencepiece_model_pb2

from keras_transformer.core.errors import InputError

# Protobuf generates these classes, so they have no type annotations.
Model = Any
ModelProto = vars(sentencepiece_model_pb2)["ModelProto"]
_TYPES = ModelProto.SentencePiece
RESERVED = ("<pad>", "<unk>", "<s>", "</s>")
# SentencePiece reserves field numbers from 200 on for extensions, and ignores such fields.
_FIRST_EXTENSION = 200
_LOWEST_SCORE = -1e9


class Extension(NamedTuple):
    """The extra settings of a tokenizer, stored inside its SentencePiece model file.

    A field that is empty or 0 is absent. The order of the fields is part of the stored format.
    """

    source_model: bytes = b""  # A separate SentencePiece model for sources, with the same ids.
    prefix: str = ""  # The pieces to put before each source, separated by spaces.
    vocabulary_size: int = 0  # Pieces from this id on are unknown to the model.
    length_ratio: int = 0  # A translation may need this many tokens for each source token.
    keeps_lines_whole: bool = False  # A user set the prefix, so the task may need whole lines.
    directions: str = ""  # The table of a multilingual model, in JSON.
    target_tag: str = ""  # The piece that starts each translation.

    @classmethod
    def read(cls, model: bytes) -> "Extension":
        """The extension of a serialized model."""
        found = _extension_message().FromString(model)
        return cls(*(getattr(found, name) for name in cls._fields))

    def add_to(self, model: bytes) -> bytes:
        """Append this extension to a serialized model. Protobuf merges concatenated messages."""
        return model + _extension_message()(**self._asdict()).SerializeToString()


@functools.cache
def _extension_message() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="tokenizer_extension.proto", syntax="proto3")
    fields = file.message_type.add(name="Extension").field
    kinds = {bytes: "TYPE_BYTES", str: "TYPE_STRING", int: "TYPE_INT32", bool: "TYPE_BOOL"}
    for number, (name, kind) in enumerate(Extension.__annotations__.items(), _FIRST_EXTENSION):
        fields.add(name=name, number=number, type=kinds[kind], label="LABEL_OPTIONAL")
    return message_factory.GetMessages([file])["Extension"]


def parse(data: bytes) -> Model:
    """Parse a serialized SentencePiece model, without checking its reserved ids."""
    try:
        model = ModelProto.FromString(data)
    except message.DecodeError as error:
        raise InputError("This is not a SentencePiece model, or a damaged one.") from error
    if not model.pieces or not model.HasField("normalizer_spec"):
        raise InputError("This is not a SentencePiece model, or a damaged one.")
    return model


def text_pieces(model: Model) -> list[str]:
    """The pieces that stand for text, in the order of their ids."""
    return [x.piece for x in model.pieces if x.type not in (_TYPES.CONTROL, _TYPES.UNKNOWN)]


def renumbered(model: Model, pieces: Sequence[str], controls: Sequence[str] = ()) -> bytes:
    """A model that splits text as `model` does, whose ids are `RESERVED` and then `pieces`.

    A piece that `model` lacks gets an id, but encoding never produces it. `controls` lists the
    pieces that are control tokens and not text.
    """
    known, is_control = {piece.piece: piece for piece in model.pieces}, set(controls).__contains__
    result = ModelProto()
    for name in ("trainer_spec", "normalizer_spec", "denormalizer_spec"):
        if model.HasField(name):
            getattr(result, name).CopyFrom(getattr(model, name))
    for index, piece in enumerate(RESERVED):
        role = ("pad", "unk", "bos", "eos")[index]
        setattr(result.trainer_spec, f"{role}_id", index)
        setattr(result.trainer_spec, f"{role}_piece", piece)
        result.pieces.add(piece=piece, type=_TYPES.UNKNOWN if role == "unk" else _TYPES.CONTROL)
    result.trainer_spec.unk_surface = ""
    for piece in pieces:
        if piece in known and not is_control(piece):
            result.pieces.append(known[piece])
        else:
            result.pieces.add(
                piece=piece, type=_TYPES.CONTROL if is_control(piece) else _TYPES.UNUSED
            )
            # SentencePiece's BPE merges into unused pieces too, and splits them afterwards. The
            # lowest score keeps them from blocking real merges.
            if model.trainer_spec.model_type == model.trainer_spec.BPE and not is_control(piece):
                result.pieces[-1].score = _LOWEST_SCORE
    return result.SerializeToString()


def without_extension(data: bytes) -> bytes:
    """A serialized model without any `Extension`."""
    model = parse(data)
    model.DiscardUnknownFields()
    return model.SerializeToString()


def with_symbols(
    data: bytes, symbols: Sequence[str], size: int, are_tags: bool = False
) -> tuple[bytes, int]:
    """Make each symbol a piece that is always split off, and that the normaliser leaves alone.

    Tags become control tokens instead, which no text encodes to and which no search writes.
    The first `size` pieces keep their ids, and the new ones follow them. Returns the model without
    any `Extension`, and the number of pieces up to the last new one.
    """
    model = parse(data)
    model.DiscardUnknownFields()
    pieces = {each.piece: each for each in model.pieces}
    kept = [each.piece for each in model.pieces[:size]]
    order, wanted = dict.fromkeys([*kept, *symbols]), set(symbols)
    result = ModelProto()
    result.CopyFrom(model)
    del result.pieces[:]
    for piece in order | dict.fromkeys(pieces):
        if piece in wanted:
            result.pieces.add(piece=piece, type=_TYPES.CONTROL if are_tags else _TYPES.USER_DEFINED)
        else:
            result.pieces.append(pieces[piece])
    return result.SerializeToString(), len(order)
