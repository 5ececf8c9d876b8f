"""Heat maps of attention, in a grid with a row for each layer and a column for each head."""

from pathlib import Path

import numpy as np

from keras_transformer.core.errors import require
from keras_transformer.translation.attention.page import Panel

_INCHES_PER_TOKEN, _MOST_INCHES = 0.17, 40


def draw_heat_maps(panel: Panel, title: str, path: Path) -> None:
    """Write the panel's heat maps to a PNG file."""
    figures = require("matplotlib.figure", "A picture")
    layers, heads, queries, keys = panel.weights.shape
    scale = min(_INCHES_PER_TOKEN, _MOST_INCHES / max(heads * keys, layers * queries))
    size = (heads * (keys * scale + 0.2) + 1.8, layers * (queries * scale + 0.3) + 1.2)
    figure = figures.Figure(figsize=size, layout="constrained")
    figure.suptitle(f"{title}: each word written (rows) on the source (columns)", fontsize=10)
    grid = figure.subplots(layers, heads, squeeze=False)
    # Without `parse_math`, matplotlib does not take a dollar sign for the start of a formula.
    label = {"fontsize": 48 * scale, "parse_math": False}
    for (layer, head), axes in np.ndenumerate(grid):
        image = axes.imshow(panel.weights[layer, head], cmap="Blues", vmin=0, vmax=1)
        axes.set_title(f"layer {layer + 1}, head {head + 1}", fontsize=9)
        axes.set_xticks(range(keys), panel.keys, rotation=90, **label)
        axes.set_yticks(range(queries), panel.queries, **label)
        axes.tick_params(length=0, labelleft=head == 0, labelbottom=layer == layers - 1)
    figure.colorbar(image, ax=grid, shrink=0.6, label="weight")
    figure.savefig(path, format="png", dpi=110)
