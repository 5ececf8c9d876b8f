"""Text in, text out. Keras is imported only for a Keras model."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_transformer.core.config import SearchSettings
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.files import PathLike
from keras_transformer.engines.engine import Engine
from keras_transformer.engines.opening import Opened, open_engine
from keras_transformer.engines.search_options import SearchOptions
from keras_transformer.export.formats import ExportOptions, export_model
from keras_transformer.formats.document import Direction
from keras_transformer.formats.lines import clean
from keras_transformer.storage.model_folder import StoredModel
from keras_transformer.text.detection import AUTO
from keras_transformer.text.directions import Directions
from keras_transformer.text.tokenizer import Tokenizer, check_sentences
from keras_transformer.translation import pairs
from keras_transformer.translation.assembly import (
    ONLY_TO_TRANSLATE,
    pipeline_of,
    ratio_of,
    sentence_model_of,
)
from keras_transformer.translation.attention.alignment import align_words
from keras_transformer.translation.attention.maps import Attention
from keras_transformer.translation.document_job import Job, Summary
from keras_transformer.translation.file_job import FileJob
from keras_transformer.translation.given import bitext_of, check_bitexts
from keras_transformer.translation.options import TranslationOptions, takes_options
from keras_transformer.translation.pipeline import review_lines, translate_lines
from keras_transformer.translation.results import Candidate, Result, warnings_for
from keras_transformer.translation.updating.job import Update

if TYPE_CHECKING:
    from keras_transformer.model.transformer import Transformer

_PAIRS_TO_ALIGN_AT_ONCE = 256  # This bounds the memory that their attention takes.
_SEARCH_ONLY = "beam_size batch_size memory repair temperature top_k top_p seed sampler".split()


class Translator:
    """A `Transformer` with its tokenizer.

    Args:
        model: A trained model. Later changes to its weights are seen. `load` passes an engine.
        tokenizer: The tokenizer of its training data.
        source, target: Language codes, such as "en", for sentence splitting and scoring. They are
            attributes too. Set them to turn a multilingual model to another of its directions.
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

    def __init__(
        self,
        model: "Transformer | Engine",
        tokenizer: Tokenizer,
        *,
        source: str | None = None,
        target: str | None = None,
        ensemble: Sequence["Transformer"] = (),
        beam_size: int = SearchSettings.beam_size,
        length_penalty: float = SearchSettings.length_penalty,
    ) -> None:
        if not isinstance(model, Engine):
            from keras_transformer.engines.keras_engine import KerasEngine

            model = KerasEngine([model, *ensemble], tokenizer)
        self.engine: Engine = model
        if model.models:
            self.model: Transformer = model.models[0]
        self._tokenizer, self.source, self.target = tokenizer, source, target
        self.opened_for = source, target  # The direction that `length_ratio` belongs to.
        self.beam_size, self.length_penalty = beam_size, length_penalty
        self.synthetic = False  # Whether it was trained on the demo's corpus.
        self.length_ratio: float | None = None  # That of its corpus, for the check of omissions.
        self.reads_lines_whole = False  # Whether its training sources had several sentences.
        self.origin: PathLike | None = None  # Where it was opened, for its model card.

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer. That of a multilingual model adds the tags of the present direction."""
        if self.source == AUTO:
            return self._tokenizer
        return self._tokenizer.in_direction(self.source, self.target)

    @property
    def directions(self) -> Directions | None:
        """The table of a multilingual model's directions."""
        return self._tokenizer.directions

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        source: str | None = None,
        target: str | None = None,
        precision: str | None = None,
        ensemble: Sequence[PathLike] = (),
        prefix: str | None = None,
        engine: str = "keras",
        zero_shot: bool = False,
    ) -> "Translator":
        """Open a run folder, a model folder, `hf://OWNER/NAME` or a folder in that layout.

        `source` and `target` choose the direction of a model that has several. One that it has
        never seen needs `zero_shot`. With `source="auto"`, each text's language is detected.
        `prefix`, such as "summarize: ", replaces T5's task prefix. It needs no languages, and lines
        are then not split into sentences unless a call asks for that.

        With `engine="ctranslate2"`, the model is converted once, into the cache, and runs without
        Keras. It then translates and scores, and has no `model`. The same holds for a CTranslate2
        export, whatever the `engine`. "auto" takes CTranslate2 on a machine without a GPU if the
        model allows it, and loads the Keras model later if a call needs it.

        The `precision` is float32 by default. Only where "auto" takes CTranslate2 does the search
        run in int8, unless that harms the model. `score` stays in float32 even then.
        """
        opened = open_engine(
            path,
            source,
            target,
            precision=precision,
            ensemble=ensemble,
            prefix=prefix,
            engine=engine,
            zero_shot=zero_shot,
        )
        translator = translator_of(opened, cls)
        translator.origin = path
        return translator

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a model folder. `overwrite` replaces an older model folder, and nothing else."""
        self._stored("Saving").write_new(Path(path), overwrite)

    def export(self, path: PathLike, *, format: str = "saved-model", **options: Any) -> Path:
        """Write the model for another program, from any backend. Returns the written folder.

        "saved-model" has text in and text out, and becomes the next version in `path`. It takes
        `beam_size`, `length_penalty`, `n_best` (by default the whole beam), `split_sentences`
        and `xla`.
        "ctranslate2" takes `quantization="int8"`, and `overwrite` for an earlier export.
        "transformers" writes a stock class of that library, and takes `overwrite`.
        """
        checked, stored = ExportOptions(format, **options), self._stored("Exporting")
        # An export computes in float32, so half precision is too coarse to check it against.
        is_exact = self._keras_model("Exporting").compute_dtype == "float32"
        return export_model(
            stored, Path(path), checked, raw_output, self.origin, self.engine if is_exact else None
        )

    @takes_options()
    def translate(
        self, sentences: Iterable[str], *, first_line: int = 1, **options: Any
    ) -> list[str]:
        """One translation for each sentence or paragraph, in order, and a warning for each problem.

        A line without letters is copied. The others are translated sentence by sentence, and keep
        their layout. Tags, placeholders and addresses are carried over. `split_sentences=False`
        translates each line whole, and with `keep_markup=False` the model reads markup as text.
        If you have set a `prefix`, both options default to False.

        Each translation is checked. With `repair`, one that has a problem is replaced by a sounder
        one if that can be found. `glossary` is a mapping from terms to their translations, or a
        file. `memory` is a mapping or a corpus, whose translations are reused for equal sources.

        A `beam_size` of 1 is greedy search. Any of `temperature`, `top_k` and `top_p` draws each
        token at random in the place of the beam, and `seed` makes that repeatable. A keras-nlp
        `sampler` is another way to sample. Samples are checked, but not repaired.

        Warnings number the sentences from `first_line`.
        """
        results = self.review(sentences, first_line=first_line, **options)
        for message in warnings_for(results, first_line):
            warn(message)
        return [result.text for result in results]

    @takes_options()
    def review(
        self, sentences: Iterable[str], *, first_line: int = 1, **options: Any
    ) -> list[Result]:
        """Like `translate`, but return each line's `text`, `score`, `problems` and `origin`.

        Each problem has a `kind` and a `message`, and its sentence as `source` and `translation`.
        No warning is given for a problem.
        """
        pipeline = pipeline_of(self, TranslationOptions(**options))
        return review_lines(pipeline, sentences, first_line)(None)

    @takes_options(*_SEARCH_ONLY)
    def check(
        self, sources: Iterable[str], translations: Iterable[str], **options: Any
    ) -> list[Result]:
        """Run the checks on anybody's translations. The results are those that `review` gives.

        Each result's `text` is the given translation, and its `score` is the model's.
        """
        if self.source == AUTO:
            raise InputError(ONLY_TO_TRANSLATE)
        pipeline = pipeline_of(self, TranslationOptions(**options))
        first, second = (
            check_sentences(sources, "sources"),
            check_sentences(translations, "translations"),
        )
        if len(first) != len(second):
            raise InputError(f"There are {len(first)} sources but {len(second)} translations.")
        pairs = zip(first, second, strict=True)
        return check_bitexts(pipeline, [bitext_of(*pair, pipeline.keeps_markup) for pair in pairs])

    @takes_options()
    def translate_file(
        self,
        input: PathLike,
        output: PathLike,
        *,
        format: str | None = None,
        overwrite: bool = False,
        update: bool = False,
        fuzzy: bool = True,
        exclude: Sequence[str] = (),
        **options: Any,
    ) -> Summary:
        """Translate a document into a document, or a folder into a folder of the same layout.

        The suffix chooses the `format`, such as "po" or "markdown". With `update`, an existing
        output keeps each translation whose source has stayed. With `fuzzy=False`, PO and XLIFF ask
        for a review only where there is a problem. In a folder, the files that match a pattern of
        `exclude` are only copied. The other options are those of `translate`. Each flagged segment
        gives a warning.

        Returns the numbers of segments that were `translated`, `reused` and `left_alone`, and a
        list of the `flagged` ones.
        """
        how, patterns = TranslationOptions(**options), check_sentences(exclude, "exclude")
        source = None if self.source == AUTO else self.source
        direction = functools.partial(Direction, source, self.target)
        paths, may_replace = (Path(input), Path(output)), overwrite or update
        files = FileJob(*paths, format, may_replace, patterns, how.files, direction)
        pipeline = pipeline_of(self, how)
        job: Update | Job
        if update:
            job = Update(files, direction, pipeline.keeps_markup)
            job.run(pipeline, fuzzy)
        else:
            files.write((job := Job(files.documents, pipeline, fuzzy)).outputs())
        for flagged in job.summary.flagged:
            warn(str(flagged))
        return job.summary

    @takes_options("glossary", "memory", "repair", "sampler")
    def candidates(
        self,
        sentences: Iterable[str],
        *,
        count: int | None = None,
        first_line: int = 1,
        **options: Any,
    ) -> list[list[Candidate]]:
        """The `count` best translations of each sentence, best first; by default the whole beam.

        These are the model's own hypotheses, without repair. With sampling, they are `count`
        independent samples, some of which may be equal.
        """
        pipeline = pipeline_of(self, TranslationOptions(**options, repair=False), count)
        found = translate_lines(pipeline, sentences, first_line)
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
        model = sentence_model_of(self)
        return pairs.score(model, sources, targets, length_penalty, split_sentences, first_line)

    def attention(self, sentence: str, translation: str | None = None) -> Attention:
        """Every head's weights for a sentence and `translation`, by default the model's own."""
        model = sentence_model_of(self, "Showing attention")
        if not isinstance(sentence, str) or not clean(sentence):
            raise InputError("Attention is shown for one sentence. Give a string with words in it.")
        targets = None if translation is None else [translation]
        options = SearchOptions(self.beam_size, self.length_penalty)
        (source,), (target,) = pairs.encode_unsplit(model, [sentence], targets, options)
        (labels,) = model.tagged([target.ids])
        ((encoder, decoder, cross),) = model.engine.on_keras("").attention([(source.ids, labels)])
        texts = clean(sentence), self.tokenizer.join(target.pieces).strip()
        tokens = source.pieces, target.pieces
        return Attention(*texts, *tokens, encoder, decoder, cross, self.synthetic)

    def align(
        self, sources: Iterable[str], targets: Iterable[str] | None = None
    ) -> list[list[tuple[int, int]]]:
        """For each pair, one (source word, target word) for each target word, by cross attention.

        Words are those of `str.split`, counted from 0. `targets` default to the translations.
        """
        model, found = sentence_model_of(self, "Aligning words"), []
        options = SearchOptions(self.beam_size, self.length_penalty)
        encoded = zip(*pairs.encode_unsplit(model, sources, targets, options), strict=True)
        while group := list(itertools.islice(encoded, _PAIRS_TO_ALIGN_AT_ONCE)):
            maps = model.engine.cross_attention(
                [x.ids for x, _ in group], model.tagged(x.ids for _, x in group)
            )
            for (source, target), cross in zip(group, maps, strict=True):
                assert cross is not None  # `encode_unsplit` refuses a pair that is too long.
                found.append(align_words(self.tokenizer, source.pieces, target.pieces, cross))
        return found

    def _keras_model(self, purpose: str) -> "Transformer":
        model, *others = self.engine.on_keras(purpose).models
        if others:
            raise InputError("A folder holds one model. Save or export an ensemble's one by one.")
        return model

    def _stored(self, purpose: str) -> StoredModel:
        if self.source == AUTO:
            raise InputError(ONLY_TO_TRANSLATE)
        model = self._keras_model(purpose)
        from keras_transformer.model import transformer, weights
        from keras_transformer.storage import stored_keras_model

        user_class = stored_keras_model.user_class_of(model)
        values = weights.float_weights(model)
        search = SearchSettings(self.beam_size, self.length_penalty)
        metadata = self.source, self.target, self.synthetic, search, user_class
        corpus_facts = ratio_of(self), self.reads_lines_whole
        stored = StoredModel(model.config, values, self.tokenizer, *metadata, *corpus_facts)
        if type(model) is not transformer.Transformer:
            stored_keras_model.check_rebuilds(model, stored)
        return stored


def translator_of(opened: Opened, kind: type[Translator] = Translator) -> Translator:
    """A translator with the languages and the search of the opened model."""
    engine, tokenizer, model, detects_source = opened
    languages: dict[str, Any] = {"source": model.source, "target": model.target}
    translator = kind(engine, tokenizer, **languages, **vars(model.search))
    translator.synthetic, translator.length_ratio = model.synthetic, model.length_ratio
    translator.reads_lines_whole = model.reads_lines_whole
    translator.source = AUTO if detects_source else translator.source
    return translator


def raw_output(opened: Opened, sentences: list[str], **options: Any) -> list[tuple[str, float]]:
    """The model's own best translation of each sentence, with its score."""
    return [(x.text, x.score) for x in raw_results(translator_of(opened), sentences, **options)]


def raw_results(translator: Translator, sentences: Iterable[str], **options: Any) -> list[Result]:
    """The model's own best translations, with only the checks that take no second run."""
    pipeline = pipeline_of(
        translator, TranslationOptions(keep_markup=False, repair=False, **options)
    )
    return [x for x, *_ in translate_lines(replace(pipeline, asks_the_model=False), sentences)]
