"""Random weights of the kinds that exercise each part of the weight formats."""

import numpy as np


def random_weights(rng, size):
    """Return `size` weights from one distribution, perhaps pruned."""
    kind = rng.integers(5)
    if kind == 0:
        values = rng.normal(rng.choice([0, 0, 0, 30]), 2 ** rng.uniform(-1, 7), size)
    elif kind == 1:
        values = rng.standard_cauchy(size) * 2 ** rng.uniform(-3, 3)
    elif kind == 2:
        values = rng.choice(rng.integers(-255, 256, rng.integers(1, 40)), size)
    elif kind == 3:
        low = rng.integers(-255, 255)
        values = rng.integers(low, rng.integers(low, 256), size, endpoint=True)
    else:
        values = rng.integers(-128, 128, size)
    kept = rng.random(size) < rng.choice([1, 1, 1, 0.7, 0.3, 0.02, 0])
    return (np.clip(values, -255, 255) * kept).astype(np.int16)


def random_stream(rng):
    """Return several distributions end to end, a multiple of 16 weights in all."""
    sizes = (2 ** rng.uniform(0, 12, rng.integers(1, 8))).astype(int)
    sizes[-1] += -sizes.sum() % 16
    return np.concatenate([random_weights(rng, size) for size in sizes])
