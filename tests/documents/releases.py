"""A folder in which a scripted translator updates files, release after release."""

import contextlib
import warnings
from unittest import mock

from keras_transformer.translation import checks
from tests.documents.engines import shout, tokenizer
from tests.scripted import scripted, with_copies_allowed


@contextlib.contextmanager
def without_checks():
    spelling = "keras_transformer.translation.sentence_model.ordinary_spelling"
    with (
        mock.patch(spelling, lambda sentence, _: sentence),
        mock.patch.object(checks, "FOR_TRANSLATION", ()),
        with_copies_allowed(),
    ):
        yield


class Project:
    def __init__(self, folder, source, output, target="de"):
        self.folder, self.source, self.output, self.target = folder, source, output, target

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)

    def text(self, name=None):
        return (self.folder / (name or self.output)).read_bytes().decode()

    def correct(self, old, new, name=None):
        assert old in self.text(name)
        self.write(name or self.output, self.text(name).replace(old, new, 1))

    def update(self, source=None, script=shout, **options):
        """Returns the output's text. `read` has what the model read, and `said` the warnings."""
        if source is not None:
            self.write(self.source, source)
        translator = scripted(tokenizer(), script, "en", self.target)
        paths = self.folder / self.source, self.folder / self.output
        with warnings.catch_warnings(record=True, action="always") as caught, without_checks():
            self.summary = translator.translate_file(*paths, update=True, repair=False, **options)
        self.read, self.said = translator.engine.read, "\n".join(str(x.message) for x in caught)
        self.dropped = [text for *_, text in self.summary.dropped]
        return self.text() if paths[1].is_file() and paths[1].suffix != ".docx" else None

    def files(self):
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}
