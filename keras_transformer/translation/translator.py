"""Text in, text out. Keras is imported only for a Keras model."""

import copy
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from keras_transformer.core import gpus
from keras_transformer.core.backend import PRECISIONS
from keras_transformer.core.config import Sampling, SearchSettings
from keras_transformer.core.errors import InputError, check_at_least, warn
from keras_transformer.core.files import PathLike
from keras_transformer.core.languages import NO_LANGUAGES, Languages
from keras_transformer.engines import conversion, forks
from keras_transformer.engines.ctranslate2_engine import CTranslate2Engine
from keras_transformer.engines.interface import Engine
from keras_transformer.engines.search_options import BATCH_SIZE, SearchOptions
from keras_transformer.export.formats import ExportOptions, export_model
from keras_transformer.formats.lines import clean
from keras_transformer.storage.converted_folder import TOKENIZER, ConvertedModel
from keras_transformer.storage.loading import open_ensemble, open_model, with_languages
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.text.problems import Result, warnings_for
from keras_transformer.text.tokenizer import Tokenizer, check_sentences
from keras_transformer.translation import pairs, pipeline
from keras_transformer.translation.attention.alignment import align_words
from keras_transformer.translation.attention.maps import Attention
from keras_transformer.translation.document_job import Summary
from keras_transformer.translation.file_job import FileJob
from keras_transformer.translation.glossary import Glossary
from keras_transformer.translation.memory import Memory
from keras_transformer.translation.pipeline import Candidate
from keras_transformer.translation.segments import SegmentTranslator
from keras_transformer.translation.sentence_model import SentenceModel

if TYPE_CHECKING:
    from keras_transformer.engines.keras_engine import KerasEngine
    from keras_transformer.model.transformer import Transformer


class Translator:
    """A `Transformer` with its tokenizer.

    Args:
        model: A trained model. Later changes to its weights are seen.
        tokenizer: The tokenizer of its training data.
        source, target: Language codes, such as "en", for sentence splitting and scoring.
        ensemble: More models with that tokenizer. Each token gets the mean probability of all.
        beam_size, length_penalty: The defaults of every search. They are attributes too, and
            `save` and `export` keep them.

    Example:
        >>> import keras_transformer as kt
        >>> tokenizer = kt.Tokenizer.train(["A dog", "Ein Hund"], vocabulary_size=400, exact=False)
        >>> model = kt.Transformer(tokenizer.vocabulary_size, num_layers=1, hidden_dim=16)
        >>> Translator(model, tokenizer).score(["A dog."], ["Ein Hund."])[0] < 0
        True
    """

    # With the engine "auto", this loads the same model for the calls that CTranslate2 cannot do.
    _load_with_keras: Callable[[], "Translator"] | None = None

    def __init__(
        self,
        model: "Transformer",
        tokenizer: Tokenizer,
        *,
        source: str | None = None,
        target: str | None = None,
        ensemble: Sequence["Transformer"] = (),
        beam_size: int = SearchSettings.beam_size,
        length_penalty: float = SearchSettings.length_penalty,
    ) -> None:
        from keras_transformer.engines.keras_engine import KerasEngine

        for each in (model, *ensemble):
            _check_match(each, tokenizer)
        self.model, self.tokenizer = model, tokenizer
        self.source, self.target = source, target
        self.beam_size, self.length_penalty = beam_size, length_penalty
        self.synthetic = False  # Whether it was trained on the demo's corpus.
        self._latest_engine: Engine = KerasEngine([model, *ensemble], tokenizer)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        source: str | None = None,
        target: str | None = None,
        precision: str = "float32",
        ensemble: Sequence[PathLike] = (),
        prefix: str | None = None,
        engine: str = "keras",
    ) -> "Translator":
        """Open a run folder, a model folder, `hf://OWNER/NAME` or a folder in that layout.

        `source` and `target` choose the direction of a published model that has several.
        `prefix`, such as "summarize: ", replaces T5's task prefix. It needs no languages, and lines
        are then not split into sentences unless a call asks for that.

        With `engine="ctranslate2"`, the model is converted once, into the cache, and runs without
        Keras. It then translates and scores, and has no `model`. The same holds for a CTranslate2
        export, whatever the `engine`. "auto" takes CTranslate2 on a machine without a GPU if the
        model allows it, and loads the Keras model later if a call needs it.
        """
        if precision not in PRECISIONS[1:]:
            raise InputError(f"precision is {precision!r}. Choose one of {PRECISIONS[1:]}.")
        if engine not in conversion.ENGINES:
            raise InputError(f"engine is {engine!r}. Choose one of {conversion.ENGINES}.")
        if ConvertedModel.is_in(path) and not ensemble:
            return cls._from_export(Path(path), source, target, precision, prefix)

        def with_keras() -> "Translator":
            models = open_ensemble([path, *ensemble], source, target, prefix)
            return from_stored(models, precision, cls)

        if engine == "keras":
            return with_keras()
        model = open_model(path, source, target, prefix, with_weights=False)
        if not conversion.uses_ctranslate2(engine, model, precision, bool(ensemble)):
            return with_keras()
        translator = from_conversion(path, model, cls)
        if engine == "auto":
            translator._load_with_keras = functools.cache(with_keras)  # noqa: SLF001
        return translator

    @classmethod
    def _from_export(
        cls,
        folder: Path,
        source: str | None,
        target: str | None,
        precision: str,
        prefix: str | None,
    ) -> "Translator":
        if precision != "float32":
            raise _needs_keras_error(f"The precision {precision}")
        model = with_languages(folder, ConvertedModel.read(folder), source, target)
        try:
            tokenizer = Tokenizer.load(folder / TOKENIZER)
        except InputError as error:
            raise ConvertedModel.damage_error(folder, f"{TOKENIZER} is damaged") from error
        tokenizer = tokenizer.with_prefix(prefix)
        return cls._on_ctranslate2(CTranslate2Engine(folder, model, tokenizer), model, tokenizer)

    @classmethod
    def _on_ctranslate2(
        cls, engine: CTranslate2Engine, model: ConvertedModel | StoredModel, tokenizer: Tokenizer
    ) -> "Translator":
        self = cls.__new__(cls)
        self.tokenizer, self._latest_engine = tokenizer, engine
        self.source, self.target, self.synthetic = model.source, model.target, model.synthetic
        self.beam_size, self.length_penalty = astuple(model.search)
        return self

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a model folder. `overwrite` replaces an older model folder, and nothing else."""
        self._stored("Saving").write_new(Path(path), overwrite)

    def export(self, path: PathLike, *, format: str = "saved-model", **options: Any) -> Path:
        """Write the model for a server, from any backend. Returns the folder that it wrote.

        "saved-model" has text in and text out, and becomes the next version in `path`. It takes
        `beam_size`, `length_penalty`, `n_best` (by default the whole beam), `split_sentences`
        and `xla`.
        "ctranslate2" takes `quantization="int8"`, and `overwrite` for an earlier export.
        """
        checked = ExportOptions(format, **options)
        stored = self._stored("Exporting")
        # An export computes in float32, so half precision is too coarse to check it against.
        is_exact = self._keras_model("Exporting").compute_dtype == "float32"
        candidates = self.candidates if is_exact else None
        return export_model(stored, Path(path), checked, candidates)

    def translate(
        self,
        sentences: Iterable[str],
        *,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        batch_size: int = BATCH_SIZE,
        split_sentences: bool | None = None,
        keep_markup: bool = False,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        sampler: Any = None,
        first_line: int = 1,
        glossary: Any = None,
        memory: Any = None,
        repair: bool = True,
    ) -> list[str]:
        """One translation for each sentence or paragraph, in order, and a warning for each problem.

        A line without letters is copied. The others are translated sentence by sentence, and keep
        their layout. `split_sentences=False` translates each line whole, which is the default only
        if you have set a `prefix`. `keep_markup` carries tags, placeholders and addresses over.

        Each translation is checked. With `repair`, one that has a problem is replaced by a sounder
        one if that can be found. `glossary` is a mapping from terms to their translations, or a
        file. `memory` is a mapping or a corpus, whose translations are reused for equal sources.

        A `beam_size` of 1 is greedy search. Any of `temperature`, `top_k` and `top_p` draws each
        token at random in the place of the beam, and `seed` makes that repeatable. A keras-nlp
        `sampler` is another way to sample. Samples are checked, but not repaired.

        Warnings number the sentences from `first_line`.
        """
        options = {name: value for name, value in locals().items() if name != "self"}
        results = self.review(**options)
        for message in warnings_for(results, first_line):
            warn(message)
        return [result.text for result in results]

    def review(
        self,
        sentences: Iterable[str],
        *,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        batch_size: int = BATCH_SIZE,
        split_sentences: bool | None = None,
        keep_markup: bool = False,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        sampler: Any = None,
        first_line: int = 1,
        glossary: Any = None,
        memory: Any = None,
        repair: bool = True,
    ) -> list[Result]:
        """Like `translate`, but return each line's `text`, `score`, `problems` and `origin`.

        Each problem has a `kind` and a `message`. No warning is given for a problem.
        """
        options = dict(locals())
        del options["self"], options["sentences"], options["first_line"]
        found = pipeline.translate_lines(reviewer(self, **options), sentences, first_line)
        return [best for best, *_ in found]

    def translate_file(
        self,
        input: PathLike,
        output: PathLike,
        *,
        format: str | None = None,
        overwrite: bool = False,
        fuzzy: bool = True,
        exclude: Sequence[str] = (),
        **options: Any,
    ) -> Summary:
        """Translate a document into a document, or a folder into a folder of the same layout.

        The suffix chooses the `format`: "po", "xliff", "json", "markdown", "html", "srt", "vtt",
        "docx" or "text". With `fuzzy=False`, PO and XLIFF ask for a review only where there is a
        problem. In a folder, the files that match a pattern of `exclude` are only copied.
        `options` are those of `translate`. Each flagged segment gives a warning.

        Returns the numbers of segments that were `translated`, `reused` and `left_alone`, and a
        list of the `flagged` ones.
        """
        given = (options.get(name) for name in ("glossary", "memory"))
        listed = (x for each in given for x in (each if isinstance(each, list | tuple) else [each]))
        references = [Path(each) for each in listed if isinstance(each, str | os.PathLike)]
        exclude = check_sentences(exclude, "exclude")
        files = FileJob(Path(input), Path(output), format, overwrite, exclude, references)
        job = files.start(reviewer(self, **options), fuzzy)
        files.write(job.outputs())
        for flagged in job.summary.flagged:
            warn(str(flagged))
        return job.summary

    def candidates(
        self,
        sentences: Iterable[str],
        *,
        count: int | None = None,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        batch_size: int = BATCH_SIZE,
        split_sentences: bool | None = None,
        keep_markup: bool = False,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        first_line: int = 1,
    ) -> list[list[Candidate]]:
        """The `count` best translations of each sentence, best first; by default the whole beam.

        These are the model's own hypotheses, without repair. With sampling, they are `count`
        independent samples, some of which may be equal.
        """
        sampling = Sampling(temperature, top_k, top_p, seed)
        options = self._options(beam_size, length_penalty, count, sampling)
        translator = self._segment_translator(options, batch_size, split_sentences, keep_markup)
        found = pipeline.translate_lines(translator, sentences, first_line)
        for message in warnings_for((best for best, *_ in found), first_line):
            warn(message)
        return [[Candidate(each.text, each.score) for each in results] for results in found]

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        length_penalty: float = 0.0,
        split_sentences: bool = False,
        first_line: int = 1,
    ) -> list[float]:
        """log P(target | source) for each pair, in nats, the end token included.

        A pair is scored whole. With `split_sentences`, it is scored sentence by sentence. Given the
        `length_penalty` and `split_sentences` of a search, this is the score of that search.
        """
        model = self._sentence_model(self._engine)
        return pairs.score(model, sources, targets, length_penalty, split_sentences, first_line)

    def attention(self, sentence: str, translation: str | None = None) -> Attention:
        """Every head's weights for a sentence and `translation`, by default the model's own."""
        engine = self._keras_engine("Showing attention")
        if not isinstance(sentence, str) or not clean(sentence):
            raise InputError("Attention is shown for one sentence. Give a string with words in it.")
        targets = None if translation is None else [translation]
        model, options = self._sentence_model(engine), SearchOptions(**vars(self._search))
        (source,), (target,) = pairs.encode_unsplit(model, [sentence], targets, options)
        ((_, (encoder, decoder, cross)),) = engine.attention([source.ids], [target.ids])
        texts = clean(sentence), self.tokenizer.join(target.pieces).strip()
        tokens = source.pieces, target.pieces
        return Attention(*texts, *tokens, encoder, decoder, cross, self.synthetic)

    def align(
        self, sources: Iterable[str], targets: Iterable[str] | None = None
    ) -> list[list[tuple[int, int]]]:
        """For each pair, one (source word, target word) for each target word, by cross attention.

        Words are those of `str.split`, counted from 0. `targets` default to the translations.
        """
        engine = self._keras_engine("Aligning words")
        model, options = self._sentence_model(engine), SearchOptions(**vars(self._search))
        read, written = pairs.encode_unsplit(model, sources, targets, options)
        maps = engine.attention([x.ids for x in read], [x.ids for x in written])
        found = {
            index: align_words(self.tokenizer, read[index].pieces, written[index].pieces, cross)
            for index, (_, _, cross) in maps
        }
        return [found[index] for index in range(len(written))]

    def _options(
        self,
        beam_size: int | None,
        length_penalty: float | None,
        count: int | None,
        sampling: Sampling,
        sampler: Any = None,
    ) -> SearchOptions:
        search = self._search.overridden(beam_size, length_penalty)
        count = search.beam_size if count is None else count
        return SearchOptions(**vars(search), count=count, sampling=sampling, sampler=sampler)

    @property
    def _search(self) -> SearchSettings:
        return SearchSettings(self.beam_size, self.length_penalty)

    @property
    def _engine(self) -> Engine:
        self._latest_engine = self._latest_engine.up_to_date()
        return self._latest_engine

    def _keras_engine(self, purpose: str) -> "KerasEngine":
        if not isinstance(self._engine, CTranslate2Engine):
            return cast("KerasEngine", self._engine)
        if self._load_with_keras is None:
            raise _needs_keras_error(purpose)
        return self._load_with_keras()._keras_engine(purpose)  # noqa: SLF001

    def _keras_model(self, purpose: str) -> "Transformer":
        model, *others = self._keras_engine(purpose).inference.models
        if others:
            raise InputError("A folder holds one model. Save or export an ensemble's one by one.")
        return model

    def _sentence_model(self, engine: Engine, batch_size: int = BATCH_SIZE) -> SentenceModel:
        check_at_least(1, batch_size=batch_size)
        return SentenceModel(engine, self.tokenizer, self.source, self.target, batch_size)

    def _segment_translator(
        self, options: SearchOptions, batch_size: int, splits: bool | None, keep_markup: bool
    ) -> SegmentTranslator:
        engine = self._keras_engine("Sampling") if options.is_sampling else self._engine
        splits = pipeline.splits_sentences(self.tokenizer, splits)
        model = self._sentence_model(engine, batch_size)
        return SegmentTranslator(model, options, splits, keep_markup)

    def _stored(self, purpose: str) -> StoredModel:
        model = self._keras_model(purpose)
        from keras_transformer.model import transformer, weights
        from keras_transformer.storage import stored_keras_model

        user_class = stored_keras_model.user_class_of(model)
        values = weights.float_weights(model)
        metadata = self.source, self.target, self.synthetic, self._search, user_class
        stored = StoredModel(model.config, values, self.tokenizer, *metadata)
        if type(model) is not transformer.Transformer:
            stored_keras_model.check_rebuilds(model, stored)
        return stored


def reviewer(
    translator: Translator,
    *,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    batch_size: int = BATCH_SIZE,
    split_sentences: bool | None = None,
    keep_markup: bool = False,
    sampler: Any = None,
    glossary: Any = None,
    memory: Any = None,
    repair: bool = True,
    **sampling: Any,
) -> SegmentTranslator:
    """What the text pipeline needs in order to translate with these options of `review`."""
    if sampler is not None:
        translator._keras_engine("Sampling").check_sampler(sampler)  # noqa: SLF001
    options = translator._options(beam_size, length_penalty, 1, Sampling(**sampling), sampler)  # noqa: SLF001
    return replace(
        translator._segment_translator(options, batch_size, split_sentences, keep_markup),  # noqa: SLF001
        repairs=repair and not options.is_sampling,
        glossary=Glossary.load(glossary, languages_of(translator)),
        memory=Memory.load(memory, languages_of(translator)),
    )


def in_direction(translator: Translator, model: StoredModel) -> Translator:
    """A translator with the same weights, for the direction in which `model` was opened."""
    other = copy.copy(translator)
    other.tokenizer, other.source, other.target = model.tokenizer, model.source, model.target
    other.beam_size, other.length_penalty = astuple(model.search)
    return other


def languages_of(translator: Translator) -> Languages:
    """The labels by which the two sides of a glossary or a memory are found."""
    source, target = NO_LANGUAGES
    return Languages(translator.source or source, translator.target or target)


def from_stored(
    models: Sequence[tuple[PathLike, StoredModel]],
    precision: str = "float32",
    kind: type[Translator] = Translator,
) -> Translator:
    """A translator with these models. Each comes with its name, for errors."""
    gpus.let_memory_grow()
    import keras

    from keras_transformer.storage.stored_keras_model import build

    forks.check_not_forked(keras.backend.backend())
    built = []
    for name, each in models:
        if precision == "mixed_float16" and each.config.overflows_in_float16:
            warn(f"{name} may overflow in float16. Use mixed_bfloat16 or float32.")
        built.append(build(each, precision, name))
    _, first = models[0]
    languages: dict[str, Any] = {"source": first.source, "target": first.target}
    translator = kind(built[0], first.tokenizer, **languages, ensemble=built[1:])
    translator.beam_size, translator.length_penalty = astuple(first.search)
    translator.synthetic = first.synthetic
    return translator


def from_conversion(
    name: PathLike, model: StoredModel, kind: type[Translator] = Translator
) -> Translator:
    """A translator that runs the model on CTranslate2. `model` needs no weights."""
    engine = conversion.converted_engine(name, model)
    return kind._on_ctranslate2(engine, model, model.tokenizer)  # noqa: SLF001


def _needs_keras_error(purpose: str) -> InputError:
    return InputError(
        f"{purpose} is not possible with a CTranslate2 export or with that engine. "
        'Open the original model, with engine="keras".'
    )


def _check_match(model: "Transformer", tokenizer: Tokenizer) -> None:
    from keras_transformer.model.transformer import Transformer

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
