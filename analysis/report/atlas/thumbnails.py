"""Small maps for the dataset pages. There is one for each run, which is too many for matplotlib."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageColor

from scsweep.analysis.report.figures.style import OTHER, colours

SIDE = 220


def write_thumbnail(points: pd.DataFrame, path: Path) -> dict[str, str]:
    """Gives each group's colour."""
    named = colours(points["group"].tolist())
    place, dot = points[["umap_1", "umap_2"]].to_numpy(), 2 if len(points) > 600 else 4
    place = place - (place.max(axis=0) + place.min(axis=0)) / 2
    x, y = ((place / (np.abs(place).max() or 1) + 1) / 2 * (SIDE - 8) + 2).astype(int).T
    pixels, index = np.zeros((SIDE, SIDE), np.uint8), pd.Index(named).get_indexer(points["group"]) + 2
    for dx, dy in np.ndindex(dot, dot):
        pixels[SIDE - 1 - y - dy, x + dx] = index
    image = Image.fromarray(pixels)
    image.putpalette([part for colour in ("white", OTHER, *named.values()) for part in ImageColor.getrgb(colour)])
    image.save(path, compress_level=3)
    return named
