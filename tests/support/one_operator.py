"""Checks of a model with one operator on both generations of NPU."""

import numpy as np

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact

GENERATIONS = "ethos-u55-128", "ethos-u85-256"


def check_operator(make, *inputs, seed=0, on=GENERATIONS, **checks):
    """Check `make(builder, *values)`; each input is a shape, or `ModelBuilder.input`'s keywords."""
    builder = ModelBuilder(seed)
    specs = [spec if isinstance(spec, dict) else {"shape": spec} for spec in inputs]
    data = builder.build(make(builder, *(builder.input(**spec) for spec in specs)))
    return [assert_exact(data, accelerator, **checks) for accelerator in on]


def every_value(dtype, low=None):
    """Return all the values of an integer type from `low` up, as one row."""
    limits = np.iinfo(dtype)
    return np.arange(limits.min if low is None else low, limits.max + 1).astype(dtype)[None]
