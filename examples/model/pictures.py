"""Draws the labelled grey pictures that the example models learn from. Pixels run from 0 to 1."""

import numpy as np

SHAPES = ("circle", "square", "triangle", "cross")
STRIPES = ("horizontal", "vertical", "diagonal")


def draw_shapes(random, count, size=24):
    """Return one shape a picture, of any size, place and slight tilt, and the labels."""
    labels = np.arange(count) % len(SHAPES)
    x, y = _coordinates(random, count, size, tilt=random.uniform(-0.25, 0.25, count))
    radius = random.uniform(5.5, 8.5, count)[:, None, None]
    long, short = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    distances_outside = (
        np.hypot(x, y) - radius,
        long - 0.85 * radius,
        np.maximum(y, 0.87 * abs(x) - 0.5 * y) - 0.6 * radius,
        np.maximum(long - radius, short - 0.25 * radius),
    )
    ink = (0.5 - np.choose(labels[:, None, None], distances_outside)).clip(0, 1)
    return _photograph(random, ink), labels


def draw_stripes(random, count, size=16):
    """Return pictures of stripes of any spacing, and the labels of their directions."""
    labels = np.arange(count) % len(STRIPES)
    tilt = np.array([0, np.pi / 2, np.pi / 4])[labels] + random.uniform(-0.2, 0.2, count)
    _, y = _coordinates(random, count, size, tilt)
    ink = 0.5 + 0.5 * np.sin(y * random.uniform(0.7, 1.5, count)[:, None, None])
    return _photograph(random, ink), labels


def _coordinates(random, count, size, tilt):
    """Return each pixel's place about a centre near the picture's own, turned by `tilt`."""
    row, column = np.mgrid[:size, :size] - (size - 1) / 2
    down, across = random.uniform(-3, 3, (2, count, 1, 1))
    cos, sin = np.cos(tilt)[:, None, None], np.sin(tilt)[:, None, None]
    x, y = column - across, row - down
    return cos * x + sin * y, cos * y - sin * x


def _photograph(random, ink):
    """Vary the lighting, and add noise."""
    dark, light = (random.uniform(low, low + 0.3, (len(ink), 1, 1)) for low in (0, 0.7))
    pixels = dark + (light - dark) * ink + random.normal(0, 0.04, ink.shape)
    return pixels.clip(0, 1)[..., None].astype(np.float32)
