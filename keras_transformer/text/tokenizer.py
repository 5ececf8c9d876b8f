"""The joint byte-pair vocabulary (section 5.1), through SentencePiece."""

import copy
import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, check_counts
from keras_transformer.core.tokens import END_ID, PAD_ID, START_ID, UNKNOWN_ID
from keras_transformer.text import learning, packing, vocabulary
from keras_transformer.text.directions import Directions

Ids = list[int]
_RESERVED_IDS = (PAD_ID, UNKNOWN_ID, START_ID, END_ID)

# The makers of the classic OPUS-MT models, M2M100 and NLLB replaced these signs before training.
_PLAIN_PUNCTUATION = dict.fromkeys("’‘‚", "'") | dict.fromkeys("“”„«»", '"') | {"—": "-", "–": "-"}


def pad(sentences: Sequence[Sequence[int]], shape: tuple[int, int] | None = None) -> np.ndarray:
    """One array of the sentences, padded to `shape` or else to the longest."""
    shape = shape or (len(sentences), max(map(len, sentences), default=0))
    padded = np.full(shape, PAD_ID, "int32")
    for row, ids in zip(padded, sentences, strict=False):
        row[: len(ids)] = ids
    return padded


def shifted(labels: Sequence[int]) -> list[int]:
    """The decoder's input for `labels`: the start token, then all labels but the last."""
    return [START_ID, *labels[:-1]]


def check_sentences(sentences: Iterable[str], name: str) -> list[str]:
    """The sentences as a list, or an error that names the argument and the item."""
    if isinstance(sentences, str | bytes):
        raise InputError(f"{name} must be a list of strings. Wrap a single sentence: [sentence].")
    sentences = list(sentences)
    for number, sentence in enumerate(sentences, 1):
        if not isinstance(sentence, str):
            raise InputError(f"Item {number} of {name} is {type(sentence).__name__}, not a string.")
        if not sentence.isascii() and re.search("[\ud800-\udfff]", sentence):
            raise InputError(f"Item {number} of {name} is not valid Unicode. Decode it as UTF-8.")
    return sentences


class Tokenizer:
    """Text to ids and back. 0 is padding, 1 unknown, 2 starts a target and 3 ends a sentence.

    A tokenizer made by `train` can encode any text without loss. A published model's tokenizer may
    lack a piece for some characters, and may encode sources differently from targets: see
    `encode_sources`. That of a multilingual model adds the tags of one of its `directions`.

    Args:
        model: The bytes of a SentencePiece model that reserves those ids.

    Example:
        >>> tokenizer = Tokenizer.train(["A dog", "Ein Hund"], vocabulary_size=400, exact=False)
        >>> tokenizer.decode(tokenizer.encode(["Ein Bär!"]))
        ['Ein Bär!']
    """

    def __init__(self, model: bytes) -> None:
        self._processor = ours = _processor_for(model)
        self._model, self._stored_extension = model, vocabulary.Extension.read(model)
        self._adopt(self._stored_extension)
        table = self.extension.directions
        self.directions = Directions.from_json(table) if table else None
        self._in_directions: dict[tuple[str | None, str | None], Tokenizer] = {}
        source_model = self.extension.source_model
        self._source_processor = _processor_for(source_model) if source_model else ours
        reserved = (ours.pad_id(), ours.unk_id(), ours.bos_id(), ours.eos_id())
        if reserved != _RESERVED_IDS:
            raise InputError(
                f"The SentencePiece model has pad, unk, bos and eos ids {reserved}. Train it "
                "with pad_id=0, unk_id=1, bos_id=2, eos_id=3, or use Tokenizer.train."
            )

    def _adopt(self, extension: vocabulary.Extension) -> None:
        self.extension = extension
        self.prefix_ids = self.ids_of(extension.prefix)
        self.target_tag_ids = self.ids_of(extension.target_tag)

    @classmethod
    def train(
        cls, sentences: Iterable[str], *, vocabulary_size: int, exact: bool = True
    ) -> "Tokenizer":
        """Learn pieces from sentences of both languages.

        Without `exact`, text too small for `vocabulary_size` gives a smaller vocabulary.
        """
        sentences = [each for each in check_sentences(sentences, "sentences") if each.strip()]
        if not sentences:
            raise InputError("There is no text to learn a vocabulary from.")
        try:
            return cls(learning.learn(sentences, vocabulary_size, exact))
        except RuntimeError as error:
            if most := re.search(r"too high.*<= (\d+)", str(error)):
                advice = f"too large for this text. Set it to at most {most[1]}, or add text"
            elif least := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
                advice = f"too small for this text's characters. Set it above {least[1]}"
            else:
                advice = f"not possible for this text ({error})"
            raise InputError(f"A --vocabulary-size of {vocabulary_size} is {advice}.") from error

    @classmethod
    def load(cls, path: files.PathLike) -> "Tokenizer":
        """Read a SentencePiece model file."""
        try:
            return cls(Path(path).read_bytes())
        except (OSError, InputError) as error:
            raise InputError(f"Cannot load the tokenizer {path}: {error}") from error

    @classmethod
    def load_with_any_ids(cls, path: files.PathLike) -> "Tokenizer":
        """Read a SentencePiece model, renumbering its pieces if its reserved ids are not ours.

        Renumbering changes the ids, so the result suits only a model that has yet to be trained.
        """
        try:
            model = vocabulary.parse(data := Path(path).read_bytes())
            spec = model.trainer_spec
            if (spec.pad_id, spec.unk_id, spec.bos_id, spec.eos_id) == _RESERVED_IDS:
                return cls(data)
            pieces = [x for x in vocabulary.text_pieces(model) if x not in vocabulary.RESERVED]
            return cls(vocabulary.renumbered(model, pieces))
        except (OSError, InputError) as error:
            raise InputError(f"Cannot load the tokenizer {path}: {error}") from error

    def save(self, path: files.PathLike) -> None:
        """Write a SentencePiece model file."""
        with files.atomic_path(Path(path)) as scratch:
            scratch.write_bytes(bytes(self))

    def with_prefix(self, prefix: str | None) -> "Tokenizer":
        """A tokenizer that puts `prefix` before each source. None keeps the present prefix."""
        if prefix is None:
            return self
        (text,) = check_sentences([prefix], "prefix")
        pieces = self.split(text.strip(), is_source=True)
        ids = self._processor.piece_to_id(pieces)
        if UNKNOWN_ID in ids or max(ids, default=0) >= self.vocabulary_size:
            raise InputError(f"--prefix {prefix!r} has characters that the model lacks. Reword it.")
        if self.tags_the_decoder:
            raise InputError("This model only translates, and has no prefix. Leave out --prefix.")
        return self._with(prefix=" ".join(pieces), keeps_lines_whole=True, directions="")

    def with_directions(self, directions: Directions) -> "Tokenizer":
        """A tokenizer with this table, and with a new id for each tag that this one lacks."""
        lacking = [x for x in directions.tags if self._processor.piece_to_id(x) == UNKNOWN_ID]
        changes = {"prefix": "", "target_tag": "", "keeps_lines_whole": False}
        extended = self.with_pieces(lacking, are_tags=True)
        return Tokenizer._with(extended, directions=directions.to_json(), **changes)

    def with_zero_shot(self) -> "Tokenizer":
        """A tokenizer that also takes the directions that its model has not learned."""
        if not self.directions:
            return self
        return self._with(directions=dataclasses.replace(self.directions, zero_shot=True).to_json())

    def with_pieces(self, symbols: Sequence[str], are_tags: bool = False) -> "Tokenizer":
        """A tokenizer with a piece for each symbol. The other pieces keep their ids."""
        if not symbols:
            return self
        how, extension = (symbols, self.vocabulary_size, are_tags), self.extension
        target, new_size = vocabulary.with_symbols(self._model, *how)
        if extension.source_model:
            source, _ = vocabulary.with_symbols(extension.source_model, *how)
            extension = extension._replace(source_model=source)
        if extension.vocabulary_size:
            extension = extension._replace(vocabulary_size=new_size)
        return Tokenizer(extension.add_to(target))

    def _with(self, **changes: Any) -> "Tokenizer":
        extension = self.extension._replace(**changes)
        return Tokenizer(extension.add_to(vocabulary.without_extension(self._model)))

    def in_direction(self, source: str | None, target: str | None) -> "Tokenizer":
        """The tokenizer that adds this direction's tags. That of a bilingual model adds none."""
        keeps_its_own = not (source or target) and (self.prefix_ids or self.target_tag_ids)
        if not self.directions or keeps_its_own:
            return self
        if (source, target) not in self._in_directions:
            route = self.directions.route(source, target)
            other = copy.copy(self)  # All directions share the SentencePiece models.
            tags: dict[str, Any] = {"prefix": route.prefix, "target_tag": route.target_tag}
            Tokenizer._adopt(other, self.extension._replace(**tags))
            self._in_directions[source, target] = other
        return self._in_directions[source, target]

    @property
    def tags_the_decoder(self) -> bool:
        """Whether each translation starts with a tag for its language, as in M2M100."""
        return bool(self.directions and self.directions.tags_the_decoder)

    def splits_sentences(self, asked: bool | None, model_reads_lines_whole: bool) -> bool:
        """Whether to split lines. The default is yes, unless the model or prefix forbids it."""
        needs_them_whole = model_reads_lines_whole or self.extension.keeps_lines_whole
        return not needs_them_whole if asked is None else asked

    def __bytes__(self) -> bytes:
        if self.extension == self._stored_extension:
            return self._model
        return self.extension.add_to(vocabulary.without_extension(self._model))

    @property
    def maps_pieces_to_ids(self) -> bool:
        """Whether SentencePiece's own ids would be wrong, so that each piece is looked up."""
        is_whole = self.vocabulary_size == self._processor.get_piece_size()
        return bool(self.extension.source_model) or not is_whole

    @property
    def vocabulary_size(self) -> int:
        """The number of ids."""
        return self.extension.vocabulary_size or self._processor.get_piece_size()

    @functools.cached_property
    def has_unknowns(self) -> bool:
        """Whether some text can only be encoded as the unknown token."""
        is_whole = self.vocabulary_size == self._processor.get_piece_size()
        return not is_whole or UNKNOWN_ID in self._source_processor.encode("\U0010fffd")

    def score_of(self, piece: str) -> float:
        """SentencePiece's score of a piece."""
        return self._processor.get_score(self._processor.piece_to_id(piece))

    @functools.cached_property
    def plain_punctuation(self) -> dict[bool, dict[str, str]]:
        """The typographic signs that the model does not know, with what it reads instead.

        The key is True for sources and False for targets.
        """
        return {
            is_source: {
                sign: plain
                for sign, plain in _PLAIN_PUNCTUATION.items()
                if (self.extension.source_model or self.tags_the_decoder)
                and UNKNOWN_ID in self._encode(processor, [sign])[0]
                and UNKNOWN_ID not in self._encode(processor, [plain])[0]
            }
            for is_source, processor in ((True, self._source_processor), (False, self._processor))
        }

    def _plain(self, sentences: Sequence[str], are_sources: bool) -> list[str]:
        sentences = check_sentences(sentences, "sentences")
        table = str.maketrans(self.plain_punctuation[are_sources])
        return [sentence.translate(table) for sentence in sentences] if table else sentences

    def encode(self, sentences: Sequence[str]) -> list[Ids]:
        """Each sentence's ids, with the end token."""
        return self._encode(self._processor, self._plain(sentences, False))

    def encode_sources(self, sentences: Sequence[str]) -> list[Ids]:
        """Like `encode`, but with the task prefix and the source-side model, if there are any."""
        rows = self._encode(self._source_processor, self._plain(sentences, True))
        return [self.prefix_ids + ids for ids in rows] if self.prefix_ids else rows

    def encode_labels(self, sentences: Sequence[str]) -> list[Ids]:
        """Like `encode`, but with any tag that starts a translation, as training needs them."""
        return [self.target_tag_ids + ids for ids in self.encode(sentences)]

    def encode_with_dropout(
        self, sentences: Sequence[str], rate: float, seed: int, are_sources: bool
    ) -> list[Ids]:
        """Encode with BPE-dropout (arXiv 1910.13267), which skips merges at the given rate."""
        sentencepiece.set_random_generator_seed(seed)
        processor = _processor_for((are_sources and self.extension.source_model) or self._model)
        sentences = self._plain(sentences, are_sources)
        # The seed makes sampling repeatable only on a single thread.
        rows = self._encode(processor, sentences, enable_sampling=True, alpha=rate, num_threads=1)
        return [(self.prefix_ids if are_sources else self.target_tag_ids) + ids for ids in rows]

    def _encode(self, processor: Any, sentences: list[str], **options: Any) -> list[Ids]:
        options.setdefault("num_threads", min(os.cpu_count() or 1, 1 + len(sentences) // 256))
        if not self.maps_pieces_to_ids:
            return processor.encode(sentences, add_eos=True, **options)
        # Look ids up by the pieces' text, because a character that one language's model does not
        # know may be a piece of the other's.
        rows = map(processor.piece_to_id, processor.encode(sentences, out_type=str, **options))
        size = self.vocabulary_size
        return [[*(each if each < size else UNKNOWN_ID for each in ids), END_ID] for ids in rows]

    def split(self, sentence: str, is_source: bool) -> list[str]:
        """The text of each token, even an unknown one, without the task prefix or the end token."""
        processor = self._source_processor if is_source else self._processor
        return processor.encode(self._plain([sentence], is_source)[0], out_type=str)

    @property
    def source_piece_costs(self) -> dict[str, int]:
        """A cost for each piece, in id order, that is higher for pieces that are rare in sources.

        The cost is 100 + 10 ln(rank), where the piece with the highest score has rank 1.
        """
        return _piece_costs(self._source_processor)

    def join(self, pieces: Sequence[str]) -> str:
        """Join pieces, as `split` returns them, into text."""
        return self._processor.decode_pieces(list(pieces)) if pieces else ""

    def decode(self, sentences: Iterable[Iterable[int]]) -> list[str]:
        """The text of each row of ids. Padding, start and end tokens leave no trace."""
        return [self._processor.decode([int(each) for each in ids]) for ids in sentences]

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """The piece that each id stands for."""
        return [self._processor.id_to_piece(int(each)) for each in ids]

    def ids_of(self, pieces: str) -> Ids:
        """The ids of pieces that are separated by spaces."""
        return [self._processor.piece_to_id(piece) for piece in pieces.split()]

    def controls(self) -> Ids:
        """The ids that stand for no text, such as the end token and the languages' tags."""
        return list(filter(self._processor.is_control, range(self.vocabulary_size)))

    def encode_pairs(
        self, sources: Sequence[str], targets: Sequence[str], *, pack_to: int | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Padded `(inputs, labels)` for a `Transformer`'s `fit`.

        With `pack_to`, each row has that many tokens and holds several pairs, in a shuffled order.
        That leaves almost no padding. The inputs then include each token's sentence number.
        """
        check_counts(pack_to=pack_to)
        source_ids, labels = self.encode_sources(sources), self.encode_labels(targets)
        if len(source_ids) != len(labels):
            raise InputError(f"There are {len(source_ids)} sources but {len(labels)} targets.")
        if pack_to:
            for number, pair in enumerate(zip(source_ids, labels, strict=True), 1):
                if (length := max(map(len, pair))) > pack_to:
                    raise InputError(
                        f"Pair {number} has {length} tokens, but pack_to is {pack_to}. "
                        "Raise pack_to, or leave that pair out."
                    )
            return packing.model_batch(packing.pack(source_ids, labels, pack_to))
        target_ids = [shifted(ids) for ids in labels]
        return {"source_ids": pad(source_ids), "target_ids": pad(target_ids)}, pad(labels)

    def banned_ids(self) -> list[int]:
        """The ids that a search must not write.

        These are the control tokens other than the end token, and the pieces with a line break.
        """
        pieces, is_control = self.pieces(range(self.vocabulary_size)), self._processor.is_control
        return [
            index
            for index, piece in enumerate(pieces)
            if (is_control(index) and index != END_ID) or re.search(r"[\r\n]|^<0x0[AD]>$", piece)
        ]


def _processor_for(model: bytes) -> sentencepiece.SentencePieceProcessor:
    processor = sentencepiece.SentencePieceProcessor()
    try:
        processor.load_from_serialized_proto(model)
    except (RuntimeError, TypeError) as error:
        raise InputError("This is not a SentencePiece model, or a damaged one.") from error
    return processor


@functools.lru_cache(maxsize=8)
def _piece_costs(processor: sentencepiece.SentencePieceProcessor) -> dict[str, int]:
    ids = list(range(processor.get_piece_size()))
    scores = np.array(processor.get_score(ids))
    order = np.argsort(np.where(processor.is_byte(ids), np.inf, -scores), kind="stable")
    costs = 100 + (10 * np.log1p(np.argsort(order))).astype(int)
    costs[UNKNOWN_ID] = costs.max()
    return dict(zip(processor.id_to_piece(ids), costs.tolist(), strict=True))
