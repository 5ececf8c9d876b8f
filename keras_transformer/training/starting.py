"""Describing and checking a run's model, before its first step."""

import dataclasses
from typing import Any

from keras_transformer.core.languages import NO_LANGUAGES
from keras_transformer.core.progress import announce
from keras_transformer.formats.corpus import Pair
from keras_transformer.model.transformer import Transformer
from keras_transformer.model.weights import float_weights
from keras_transformer.storage.model_folder import Arrays, StoredModel
from keras_transformer.storage.stored_keras_model import build, check_rebuilds, user_class_of
from keras_transformer.text.sentences import split_sentences
from keras_transformer.text.tokenizer import Tokenizer
from keras_transformer.training import checkpoints, fine_tuning
from keras_transformer.training.checkpoints import Checkpoint
from keras_transformer.training.data.prepared import PreparedCorpus
from keras_transformer.training.fitting import Fitter
from keras_transformer.training.leaks import check_no_leaks
from keras_transformer.training.plan import Plan
from keras_transformer.translation.lengths import length_ratio

# The entries of an optimizer's config that follow from a setting which a resumed run may change.
_SET_BY = {
    "peak_rate": ["learning_rate"],
    "warmup_steps": ["learning_rate"],
    "clip_norm": ["clipnorm", "global_clipnorm"],
}


def describe_model(
    plan: Plan, model: Transformer, tokenizer: Tokenizer, corpus: PreparedCorpus
) -> StoredModel:
    """The model's metadata, without weights. A user's model that would train wrongly is refused."""
    first = plan.corpora.parts[0].languages
    source, target = (None if code in NO_LANGUAGES else code for code in first)
    facts = source, target, plan.data.train.synthetic, plan.search, user_class_of(model)
    sample = corpus.sample(tokenizer.in_direction(*first))
    corpus_facts = length_ratio(sample), _has_mostly_several_sentences(sample, source)
    metadata = StoredModel(model.config, {}, tokenizer, *facts, *corpus_facts)
    if plan.is_multilingual:  # Its user must name a direction.
        metadata = dataclasses.replace(metadata, source=None, target=None, length_ratio=None)
    if plan.code.build_model:
        check_rebuilds(model, metadata)
    if metadata.user_class and not plan.folder.has_models():
        copy = build(dataclasses.replace(metadata, weights=float_weights(model)))
        check_no_leaks(copy, plan.settings.pack)
    if metadata.reads_lines_whole:
        announce("Most sources have several sentences, so the model will translate lines whole")
    return metadata


def _has_mostly_several_sentences(pairs: list[Pair], language: str | None) -> bool:
    several = sum(len(split_sentences(source, language)) > 1 for source, _ in pairs)
    return several > len(pairs) / 2


def initial_weights(plan: Plan, fitter: Fitter) -> Arrays:
    """The initial model's weights, with the fresh weights of any parts that a user has added."""
    assert plan.initial_model, "Only a run with an initial model asks for them."
    initial = plan.initial_model.weights
    if not plan.code.build_model:
        return initial
    if new := fine_tuning.new_weights(fitter.weights(), initial, fitter.uses_lora):
        announce(f"New weights {', '.join(new)}")
    return initial | new


def check_same_code(
    plan: Plan, checkpoint: Checkpoint, model: StoredModel, optimizer: dict[str, Any] | None
) -> None:
    """Refuse to resume with another model or optimizer than the checkpoint's."""
    checkpoints.check_same(plan.folder, "model", checkpoint.model.identity, model.identity)
    before, now = (x or {"class": "the paper's Adam"} for x in (checkpoint.optimizer, optimizer))
    changed = (x["setting"] for x in plan.recorded()["changes"] if x["step"] >= checkpoint.step)
    free = {key for setting in changed for key in _SET_BY.get(setting, ())}
    if not all(isinstance(each.get("learning_rate"), dict) for each in (before, now)):
        # A constant rate does not come from the settings, so it must not change.
        free.discard("learning_rate")
    before, now = ({key: x for key, x in each.items() if key not in free} for each in (before, now))
    checkpoints.check_same(plan.folder, "optimizer", before, now)
