"""WMT14 through TensorFlow Datasets (section 5.1)."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_transformer.core.backend import without_start_up_noise
from keras_transformer.core.errors import InputError, require
from keras_transformer.core.languages import Languages
from keras_transformer.core.progress import say
from keras_transformer.formats.corpus import Corpus, Pair, digest
from keras_transformer.training.data.download import File, download

_DOWNLOAD_SIZES = {"de": "1.7 GB", "fr": "6.2 GiB"}
SPLIT_NAMES = {"train": "WMT14", "validation": "newstest2013", "test": "newstest2014"}
_VERSION = "1.0.0"


class WmtCorpus(Corpus):
    """One split from English, downloaded when it is first read."""

    def __init__(self, target: str, split: str) -> None:
        self.name = SPLIT_NAMES[split]
        self.target, self.split, self.languages = target, split, Languages("en", target)

    def _read(self) -> Iterator[Pair]:
        # Take the two sides by language, because `as_supervised` would give the reverse of the
        # paper's direction. TFDS shuffles every split, so a source and its reference must be taken
        # from the same example.
        dataset = _prepared_builder(self.target).as_dataset(self.split, shuffle_files=False)
        for batch in dataset.batch(10_000).as_numpy_iterator():
            for source, target in zip(batch["en"], batch[self.target], strict=True):
                yield source.decode(), target.decode()

    @property
    def fingerprint(self) -> str:
        """A hash of the corpus's name, version, language and split."""
        return digest("wmt14_translate", _VERSION, self.target, self.split)


def _prepared_builder(target: str) -> Any:
    with without_start_up_noise():
        tensorflow = require("tensorflow", "WMT14 without --data-dir")
    tfds = require("tensorflow_datasets", "WMT14 without --data-dir")
    require("importlib_resources", "WMT14 without --data-dir")
    if os.environ.get("KERAS_BACKEND", "tensorflow") != "tensorflow":
        with contextlib.suppress(RuntimeError):  # Reading text must not take the GPUs' memory.
            tensorflow.config.set_visible_devices([], "GPU")

    builder = tfds.builder(
        f"wmt14_translate/{target}-en:{_VERSION}", data_dir=os.environ.get("TFDS_DATA_DIR")
    )
    if builder.is_prepared():
        return builder
    say(
        f"Downloading WMT14 en-{target} ({_DOWNLOAD_SIZES[target]}) from statmt.org, "
        f"with TensorFlow Datasets, into {builder.data_dir_root}"
    )
    # TFDS would wait for ever on a host that does not respond, so we download the files into the
    # folder where TFDS looks for manual downloads.
    from tensorflow_datasets.core.download import checksums
    from tensorflow_datasets.translate.wmt import DATASET_MAP

    published = checksums.get_all_url_infos() | (builder.url_infos or {})
    manual = Path(builder.data_dir_root, "downloads", "manual")
    subsets = itertools.chain.from_iterable(builder.subsets.values())
    urls = sorted({url for name in subsets for url in DATASET_MAP[name].get_url(target)})
    download(File(x, manual / published[x].filename, published[x].checksum) for x in urls)
    try:
        builder.download_and_prepare()
    except Exception as error:  # TFDS passes on whatever its helpers raise.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"Could not build WMT14 ({cause}). Pass --data-dir with your own copy, or run --demo."
        ) from error
    return builder
