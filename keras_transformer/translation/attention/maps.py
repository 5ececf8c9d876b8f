"""The attention weights of one sentence pair."""

import html
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_transformer.core import files
from keras_transformer.core.errors import InputError
from keras_transformer.translation.attention.page import Panel, render_page
from keras_transformer.translation.attention.picture import draw_heat_maps

SUFFIXES = (".html", ".htm", ".png")


@dataclass(frozen=True, eq=False)
class Attention:
    """What `Translator.attention` returns. In a notebook it shows itself as an interactive page.

    Attributes:
        source, translation: The two sentences.
        source_tokens, target_tokens: The pieces of each sentence, including the end token.
        encoder: `(layers, heads, source tokens, source tokens)`.
        decoder: `(layers, heads, target tokens, target tokens)`. Row i is the step that writes
            target token i. Column 0 is the start token, and column j is target token j - 1.
        cross: `(layers, heads, target tokens, source tokens)`, with the same rows.
    """

    source: str
    translation: str
    source_tokens: list[str]
    target_tokens: list[str]
    encoder: np.ndarray
    decoder: np.ndarray
    cross: np.ndarray
    synthetic: bool = False

    def save(self, path: files.PathLike) -> None:
        """Write a self-contained `.html` page, or a `.png` of each head's cross attention."""
        path = check_suffix(Path(path))
        if path.suffix.lower() != ".png":
            files.write_lines(path, [self._page()])
            return
        with files.atomic_path(path) as scratch:
            draw_heat_maps(self._panels()["cross"], self._title(), scratch)

    def _repr_html_(self) -> str:
        # The iframe keeps the page's styles and element ids from affecting the notebook.
        return (
            f'<iframe title="Attention" srcdoc="{html.escape(self._page())}"'
            ' sandbox="allow-scripts" style="width:100%;height:44em;border:0"></iframe>'
        )

    def _page(self) -> str:
        return render_page(self._title(), self.source, self.translation, self._panels())

    def _title(self) -> str:
        return "Attention" + (" of a model trained on synthetic text" if self.synthetic else "")

    def _panels(self) -> dict[str, Panel]:
        source, target = (
            [token.replace("▁", " ") for token in tokens]
            for tokens in (self.source_tokens, self.target_tokens)
        )
        return {
            "cross": Panel(target, source, self.cross),
            "encoder": Panel(source, source, self.encoder),
            "decoder": Panel(target, ["<s>", *target[:-1]], self.decoder),
        }


def check_suffix(path: Path) -> Path:
    """Return `path`, or raise if its suffix is not that of an HTML or PNG file."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell what to write to {path}. End its name in .html or .png.")
    return path
