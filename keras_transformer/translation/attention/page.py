"""One HTML page that holds its data, styles and script, and so works offline."""

import base64
import json
from importlib import resources
from typing import NamedTuple

import numpy as np


class Panel(NamedTuple):
    """One kind of attention: the tokens on both sides, and the weights between them."""

    queries: list[str]
    keys: list[str]
    weights: np.ndarray  # (layers, heads, queries, keys)


def render_page(title: str, source: str, translation: str, panels: dict[str, Panel]) -> str:
    """The page's HTML."""

    def encode(panel: Panel) -> dict[str, object]:
        # Storing each weight in 16 bits keeps the page to a few megabytes, even for a long sentence
        # and a large model.
        levels = np.round(panel.weights.clip(0, 1) * 65_535).astype("<u2")
        return panel._asdict() | {
            "weights": base64.b64encode(levels.tobytes()).decode(),
            "layers": len(levels),
        }

    data = {
        "title": title,
        "source": source,
        "translation": translation,
        "heads": panels["cross"].weights.shape[1],
        "panels": {name: encode(panel) for name, panel in panels.items()},
    }
    # Escape "<", so that a sentence cannot close the HTML element that holds the data.
    text = json.dumps(data).replace("<", "\\u003c")
    page, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    return page.replace("/*style*/", style).replace("/*script*/", script).replace("/*data*/", text)
