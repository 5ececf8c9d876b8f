"""Checking the run folder and all the text, before the first step."""

import itertools
from dataclasses import dataclass

from keras_transformer.data.corpus import Pair, whole_pairs
from keras_transformer.data.prepared import PreparedCorpus, prepare_corpus, prepare_tokenizer
from keras_transformer.data.tokenizer import Tokenizer
from keras_transformer.errors import InputError, say
from keras_transformer.evaluation.scores import sacrebleu_for
from keras_transformer.model_folder import checkpoint_folders
from keras_transformer.training import checkpoints, run_folder
from keras_transformer.training.plan import Plan


@dataclass(frozen=True)
class Texts:
    """What only the writing process translates."""

    valid: list[Pair]
    test: list[Pair]


def prepare_run(plan: Plan) -> Texts:
    """Leave the run folder and the cache ready for every process to read."""
    settings, data = plan.settings, plan.data
    resuming = run_folder.holds_work(plan.output)
    if resuming:
        run_folder.check_same_settings(plan)
        checkpoints.set_aside_damaged(plan.output)
        newest = checkpoints.Checkpoint.read(checkpoint_folders(plan.output)[-1])
        if newest.step > settings.steps:
            raise InputError(
                f"{plan.output} is already at step {newest.step}. Raise --steps to at least that."
            )
    sacrebleu_for(settings.target)
    test = [] if data.test is None else whole_pairs(data.test)

    if resuming:
        tokenizer = newest.model.tokenizer
    elif plan.initial_model:
        tokenizer = plan.initial_model.tokenizer
    else:
        size = settings.vocabulary_size
        tokenizer = prepare_tokenizer(data.train, size, plan.exact_vocabulary, plan.cache)
        if tokenizer.vocabulary_size < size:
            say(f"The text gives {tokenizer.vocabulary_size:,} pieces, of the {size:,} allowed")
    train, valid = prepared_corpora(plan, tokenizer)
    say(f"Training    {data.train.name}: {train.describe()}")
    say(f"Validation  {data.valid.name}: {valid.describe()}")
    run_folder.record_settings(plan, tokenizer)
    usable = filter(all, data.valid)
    return Texts(list(itertools.islice(usable, settings.valid_bleu_sentences)), test)


def prepared_corpora(plan: Plan, tokenizer: Tokenizer) -> tuple[PreparedCorpus, PreparedCorpus]:
    length = plan.architecture["max_length"]
    # The small one first, so that a fault in it shows soon.
    valid = prepare_corpus(plan.data.valid, tokenizer, length, plan.cache)
    dropout = plan.settings.subword_dropout or 0.0
    return prepare_corpus(plan.data.train, tokenizer, length, plan.cache, dropout), valid
