"""Public corpora. Each split is downloaded when it is first read."""

from pathlib import Path

from keras_transformer.core.errors import InputError
from keras_transformer.core.files import PathLike, default_cache
from keras_transformer.core.languages import Languages
from keras_transformer.formats.corpus import Splits
from keras_transformer.formats.file_corpus import folder_splits
from keras_transformer.training.data.multi30k import STEMS, Multi30kCorpus
from keras_transformer.training.data.wmt import SPLIT_NAMES, WmtCorpus

__all__ = ["multi30k", "wmt14"]


def wmt14(target: str, *, data_dir: PathLike | None = None) -> Splits:
    """The paper's data: WMT14 as `train`, newstest2013 as `valid` and newstest2014 as `test`.

    Each split goes into `TrainingSettings`, and iterates over (English, translation) pairs.

    Args:
        target: "de" or "fr".
        data_dir: Read `train.en`, `train.de`, `valid.en` and so on from this folder. Each may end
            in `.gz`. By default, TensorFlow Datasets keeps the corpus in `TFDS_DATA_DIR`.

    Example:
        >>> wmt14("de").test.name
        'newstest2014'
    """
    if target not in ("de", "fr"):
        raise InputError(f'target is {target!r}. This corpus runs from English to "de" or "fr".')
    if data_dir:
        return folder_splits(Path(data_dir), "en", target)
    return Splits(*(WmtCorpus(target, split) for split in SPLIT_NAMES))


def multi30k(
    target: str,
    *,
    source: str = "en",
    data_dir: PathLike | None = None,
    cache_dir: PathLike | None = None,
) -> Splits:
    """Multi30k's image captions: 29,000 pairs as `train`, 1,014 as `valid`, test2016 as `test`.

    Args:
        target: "en", "de" or "fr".
        source: Another of those three.
        data_dir: Read the publisher's files from this folder: `train`, `val` and
            `test_2016_flickr`, each as `.en`, `.de` or `.fr`, optionally with `.gz`.
        cache_dir: Where downloads go; by default `~/.cache/keras-transformer`.

    Example:
        >>> multi30k("de").valid.name
        'Multi30k val'
    """
    if source == target or not {source, target} <= {"en", "de", "fr"}:
        raise InputError(
            f'source is {source!r} and target is {target!r}. Give two of "en", "de" and "fr".'
        )
    if data_dir:
        return folder_splits(Path(data_dir), source, target, STEMS)
    folder = Path(cache_dir or default_cache(), "multi30k")
    return Splits(*(Multi30kCorpus(stem, Languages(source, target), folder) for stem in STEMS))
