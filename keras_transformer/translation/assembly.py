"""From a `Translator` and the options of a call to the pipeline that does the work."""

import copy
import functools
import random
from dataclasses import replace
from typing import TYPE_CHECKING

from keras_transformer.core.config import SearchSettings
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import NO_LANGUAGES, Languages
from keras_transformer.engines.search_options import BATCH_SIZE, SearchOptions
from keras_transformer.text.detection import AUTO
from keras_transformer.translation.any_source import AnySource
from keras_transformer.translation.glossary import Glossary
from keras_transformer.translation.memory import Memory
from keras_transformer.translation.options import TranslationOptions
from keras_transformer.translation.runs import Pipeline
from keras_transformer.translation.sentence_model import SentenceModel

if TYPE_CHECKING:
    from keras_transformer.translation.translator import Translator

ONLY_TO_TRANSLATE = f"--source {AUTO} works only for translating. Give a code, such as en."


def in_direction(translator: "Translator", source: str | None, target: str | None) -> "Translator":
    """A translator for another direction, which shares the engine and so the weights."""
    other = copy.copy(translator)
    other.source, other.target = source, target
    return other


def pipeline_of(
    translator: "Translator", options: TranslationOptions, count: int | None = 1
) -> Pipeline:
    """The pipeline that finds `count` translations of each text, or with None the whole beam."""
    if translator.source == AUTO:
        return _detecting_pipeline(translator, options, count)
    settings = SearchSettings(translator.beam_size, translator.length_penalty)
    settings = settings.overridden(options.beam_size, options.length_penalty)
    count = settings.beam_size if count is None else count
    search = SearchOptions(
        **vars(settings), count=count, sampling=options.sampling, sampler=options.sampler
    )
    model = sentence_model_of(translator, "Sampling" * search.is_sampling, options.batch_size)
    if options.sampler is not None:
        from keras_transformer.generation import sampling

        sampling.check_keras_nlp_sampler(options.sampler, model.tokenizer.vocabulary_size)
        search = replace(
            search, sampling=replace(search.sampling, seed=sampling.next_seed(options.sampler))
        )
    if search.is_sampling and search.sampling.seed is None:
        search = replace(search, sampling=replace(search.sampling, seed=random.getrandbits(63)))
    # These labels find the two sides of a glossary or a memory.
    languages = Languages(
        translator.source or NO_LANGUAGES[0], translator.target or NO_LANGUAGES[1]
    )
    return Pipeline(
        model,
        search,
        model.tokenizer.splits_sentences(options.split_sentences, translator.reads_lines_whole),
        model.is_translation if options.keep_markup is None else options.keep_markup,
        repairs=options.repair and not search.is_sampling,
        glossary=Glossary.load(options.glossary, languages),
        memory=Memory.load(options.memory, languages),
    )


def _detecting_pipeline(
    translator: "Translator", options: TranslationOptions, count: int | None
) -> Pipeline:
    target, own_source = translator.target, translator.opened_for[0]
    if not target:
        raise InputError(f"A source of {AUTO} needs the target's language. Pass --target.")
    directions = translator.directions
    sources = directions.sources_into(target) if directions else [own_source] if own_source else []

    @functools.cache
    def pipeline_for(source: str) -> Pipeline:
        return pipeline_of(in_direction(translator, source, target), options, count)

    any_one = in_direction(translator, sources[0] if sources else None, target)
    common = pipeline_of(any_one, replace(options, glossary=None, memory=None), count)
    return common.detecting(AnySource(sources, target, pipeline_for))


def sentence_model_of(
    translator: "Translator", needs_keras_for: str = "", batch_size: int = BATCH_SIZE
) -> SentenceModel:
    """The translator's engine and tokenizer, in its present direction."""
    if translator.source == AUTO:
        raise InputError(ONLY_TO_TRANSLATE)
    engine = translator.engine = translator.engine.up_to_date()
    engine = engine.on_keras(needs_keras_for) if needs_keras_for else engine
    languages = translator.source, translator.target
    return SentenceModel(engine, translator.tokenizer, *languages, batch_size, ratio_of(translator))


def ratio_of(translator: "Translator") -> float | None:
    """The length ratio of the model's corpus, unless the translator has changed its direction."""
    is_own = (translator.source, translator.target) == translator.opened_for
    return translator.length_ratio if is_own or not translator.directions else None
