"""The trial that decides whether a model translates in int8 by default."""

import statistics
from pathlib import Path

from keras_transformer.core import cpus
from keras_transformer.engines.ctranslate2_library import import_ctranslate2
from keras_transformer.storage.model_folder import StoredModel

# The mean change of a token's log-probability, in nats, above which int8 counts as harmful.
_LARGEST_CHANGE = 0.1
_MOST_TOKENS = 32
# The trial needs no references, so it takes any text that the model can read.
_ENGLISH = (
    "The committee will publish its report on Friday.",
    "A man in a blue jacket is waiting at the station.",
    "Prices rose by 4 percent, although demand has fallen.",
    "Save your changes before you close the window.",
    "She asked whether the children had already eaten.",
    "Two dogs are running across a field of snow.",
    "We cannot accept this proposal in its present form.",
    "The old bridge was closed after the storm.",
)


def is_supported() -> bool:
    """Whether CTranslate2 can compute in int8 on this processor."""
    return "int8" in import_ctranslate2("int8").get_supported_compute_types("cpu")


def is_harmless(folder: Path, model: StoredModel) -> bool:
    """Whether int8 gives nearly the probabilities of float32, for the export in `folder`."""
    return is_supported() and mean_change(folder, model) <= _LARGEST_CHANGE


def mean_change(folder: Path, model: StoredModel) -> float:
    """How far int8 moves the log-probability of a token of float32's translations, on average."""
    library, tokenizer = import_ctranslate2("int8"), model.tokenizer
    longest = min(_MOST_TOKENS, model.config.max_length - 1)
    sources = [tokenizer.pieces(ids[:-1][:longest]) for ids in tokenizer.encode_sources(_ENGLISH)]
    tags = [tokenizer.pieces(tokenizer.target_tag_ids)] * len(sources)
    targets: list[list[str]] = []
    scores = []
    for compute_type in ("float32", "int8"):
        own = library.Translator(str(folder), compute_type=compute_type, intra_threads=cpus.count())
        if not targets:
            found = own.translate_batch(sources, tags, beam_size=1, max_decoding_length=longest)
            targets = [each.hypotheses[0] for each in found]
        scores.append([x for each in own.score_batch(sources, targets) for x in each.log_probs])
        own.unload_model()
    return statistics.fmean(abs(exact - rough) for exact, rough in zip(*scores, strict=True))
