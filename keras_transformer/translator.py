"""Text in, text out."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from keras_transformer.attention.alignment import align_words
from keras_transformer.attention.maps import Attention
from keras_transformer.backend import PRECISIONS
from keras_transformer.data.lines import clean
from keras_transformer.data.tokenizer import Tokenizer
from keras_transformer.decoding.engine import KerasEngine
from keras_transformer.decoding.options import BATCH_SIZE, BEAM_SIZE, LENGTH_PENALTY, SearchOptions
from keras_transformer.decoding.pipeline import Candidate, TextPipeline
from keras_transformer.decoding.sampling import check_sampler
from keras_transformer.errors import InputError
from keras_transformer.export.formats import ExportOptions, export_model
from keras_transformer.files import PathLike
from keras_transformer.model import weights
from keras_transformer.model.transformer import Transformer
from keras_transformer.model_folder import StoredModel
from keras_transformer.run_folder import find_model


class Translator:
    """A `Transformer` with its tokenizer.

    Args:
        model: A trained model. Later changes to its weights are seen.
        tokenizer: The tokenizer of its training data.
        source, target: Language codes, such as "en", for sentence splitting and scoring.
        ensemble: More models with that tokenizer. Each token gets the mean probability of all.
    """

    def __init__(
        self,
        model: Transformer,
        tokenizer: Tokenizer,
        *,
        source: str | None = None,
        target: str | None = None,
        ensemble: Sequence[Transformer] = (),
    ) -> None:
        for each in (model, *ensemble):
            _check_match(each, tokenizer)
        self.model, self.tokenizer = model, tokenizer
        self.source, self.target = source, target
        self.synthetic = False  # Whether it was trained on the demo's corpus.
        self._latest_engine = KerasEngine([model, *ensemble], tokenizer)

    @classmethod
    def load(
        cls, path: PathLike, *, precision: str = "float32", ensemble: Sequence[PathLike] = ()
    ) -> "Translator":
        """Open a run folder or a model folder, whichever backend wrote it."""
        if precision not in PRECISIONS[1:]:
            raise InputError(f"precision is {precision!r}. Choose one of {PRECISIONS[1:]}.")
        folders = [find_model(each) for each in (path, *ensemble)]
        stored = [StoredModel.read(folder) for folder in folders]
        models = []
        for folder, each in zip(folders, stored, strict=True):
            if bytes(each.tokenizer) != bytes(stored[0].tokenizer):
                raise InputError(
                    f"{folder} and {folders[0]} have different vocabularies. Train the models of "
                    "an ensemble on the same text, with the same --vocabulary-size."
                )
            try:
                models.append(weights.build_with_weights(each.config, each.weights, precision))
            except (TypeError, ValueError) as error:
                raise StoredModel.mismatch_error(folder, error) from error
        first = stored[0]
        languages = {"source": first.source, "target": first.target}
        translator = cls(models[0], first.tokenizer, **languages, ensemble=models[1:])
        translator.synthetic = first.synthetic
        return translator

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a model folder. `overwrite` replaces an older model folder, and nothing else."""
        self._stored().write_new(Path(path), overwrite)

    def export(self, path: PathLike, *, format: str = "saved-model", **options: Any) -> Path:
        """Write the model for a server, from any backend. Returns the folder that it wrote.

        "saved-model" has text in and text out, and becomes the next version in `path`. It takes
        `beam_size`, `length_penalty`, `n_best` (by default the whole beam) and `xla`.
        "ctranslate2" takes `quantization="int8"`, and `overwrite` for an earlier export.
        """
        return export_model(self._stored(), Path(path), ExportOptions(format, **options))

    def translate(
        self,
        sentences: Iterable[str],
        *,
        beam_size: int = BEAM_SIZE,
        length_penalty: float = LENGTH_PENALTY,
        batch_size: int = BATCH_SIZE,
        split_sentences: bool = False,
        sampler: Any = None,
        first_line: int = 1,
    ) -> list[str]:
        """One translation for each sentence, in order. Blank ones stay blank.

        A sentence above the model's `max_length` is translated in parts, with a warning.
        `split_sentences` treats each item as a paragraph. A `beam_size` of 1 is greedy search.
        A keras-nlp `sampler`, such as `TopPSampler`, takes the place of the beam.
        Warnings number the sentences from `first_line`.
        """
        if sampler is not None:
            check_sampler(sampler, self.tokenizer.vocabulary_size)
        options = SearchOptions(beam_size if sampler is None else 1, length_penalty, 1, sampler)
        found = self._pipeline.search(sentences, options, batch_size, split_sentences, first_line)
        return [candidates[0].text for candidates in found]

    def candidates(
        self,
        sentences: Iterable[str],
        *,
        count: int | None = None,
        beam_size: int = BEAM_SIZE,
        length_penalty: float = LENGTH_PENALTY,
        batch_size: int = BATCH_SIZE,
        split_sentences: bool = False,
        first_line: int = 1,
    ) -> list[list[Candidate]]:
        """The `count` best translations of each sentence, best first; by default the whole beam."""
        options = SearchOptions(beam_size, length_penalty, beam_size if count is None else count)
        return self._pipeline.search(sentences, options, batch_size, split_sentences, first_line)

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        length_penalty: float = 0.0,
        first_line: int = 1,
    ) -> list[float]:
        """log P(target | source) for each pair, in nats, the end token included.

        With the `length_penalty` of a search, this is the score that the search would give.
        """
        return self._pipeline.score(sources, targets, length_penalty, first_line)

    def attention(self, sentence: str, translation: str | None = None) -> Attention:
        """Every head's weights for a sentence and `translation`, by default the model's own."""
        if not isinstance(sentence, str) or not clean(sentence):
            raise InputError("Attention is shown for one sentence. Give a string with words in it.")
        targets = None if translation is None else [translation]
        pair = self._pipeline.encode_unsplit([sentence], targets)
        ((_, (encoder, decoder, cross)),) = self._engine.attention(*pair)
        (source,), (labels,) = pair
        source_text, target_text = map(str.strip, self.tokenizer.decode([source, labels]))
        tokens = self.tokenizer.pieces(source), self.tokenizer.pieces(labels)
        return Attention(source_text, target_text, *tokens, encoder, decoder, cross, self.synthetic)

    def align(
        self, sources: Iterable[str], targets: Iterable[str] | None = None
    ) -> list[list[tuple[int, int]]]:
        """For each pair, one (source word, target word) for each target word, by cross attention.

        Words are those of `str.split`, counted from 0. `targets` default to the translations.
        """
        source_ids, labels = self._pipeline.encode_unsplit(sources, targets)
        found = {
            index: align_words(self.tokenizer, source_ids[index], labels[index], cross)
            for index, (_, _, cross) in self._engine.attention(source_ids, labels)
        }
        return [found[index] for index in range(len(labels))]

    @property
    def _engine(self) -> KerasEngine:
        if not self._latest_engine.is_current():
            self._latest_engine = KerasEngine(self._latest_engine.inference.models, self.tokenizer)
        return self._latest_engine

    @property
    def _pipeline(self) -> TextPipeline:
        return TextPipeline(self._engine, self.tokenizer, self.source)

    def _stored(self) -> StoredModel:
        if len(self._engine.inference.models) > 1:
            raise InputError("A folder holds one model. Save or export an ensemble's one by one.")
        values = weights.float_weights(self.model)
        metadata = self.source, self.target, self.synthetic
        return StoredModel(self.model.config, values, self.tokenizer, *metadata)


def _check_match(model: Transformer, tokenizer: Tokenizer) -> None:
    if not isinstance(model, Transformer) or not isinstance(tokenizer, Tokenizer):
        raise InputError(
            "Translator takes a keras_transformer.Transformer and a Tokenizer, but received "
            f"{type(model).__name__} and {type(tokenizer).__name__}. "
            "Tokenizer.load reads a SentencePiece model."
        )
    if (size := model.config.vocabulary_size) != tokenizer.vocabulary_size:
        raise InputError(
            f"The model has {size} ids but the tokenizer has {tokenizer.vocabulary_size}. "
            "Use the tokenizer that the model was trained with."
        )
