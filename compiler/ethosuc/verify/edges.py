"""Pairs a source model's graphs, inputs and outputs with those of its compiled model."""

from typing import NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Model, Tensor
from ethosuc.simulator.layout import Array


class Entry(NamedTuple):
    """A graph that a caller can run, by its index in each model."""

    source: int
    compiled: int


def entries_of(source: Model, compiled: Model) -> list[Entry]:
    graphs = {signature.key: signature.graph for signature in compiled.signatures}
    entries = {0: Entry(0, 0)}
    for key, graph, _, _ in source.signatures:
        if graph not in entries:
            if key not in graphs:
                raise _mismatch(f"COMPILED has no signature '{key}'")
            entries[graph] = Entry(graph, graphs[key])
    for entry in entries.values():
        for side in ("inputs", "outputs"):
            for wanted, got in edges_of((source, compiled), entry, side):
                _check_edge(wanted, got, side[:-1])
    return list(entries.values())


def edges_of(models: tuple[Model, Model], entry: Entry, side: str) -> list[tuple[Tensor, Tensor]]:
    """Pair each of the source's inputs, or outputs, with the compiled model's."""
    graphs = [model.graphs[index] for model, index in zip(models, entry, strict=True)]
    wanted, got = ([graph.tensors[index] for index in getattr(graph, side)] for graph in graphs)
    if len(wanted) != len(got):
        raise _mismatch(f"SOURCE has {len(wanted)} {side} and COMPILED has {len(got)}")
    return list(zip(wanted, got, strict=True))


def _check_edge(source: Tensor, compiled: Tensor, side: str) -> None:
    same_type = source.dtype is compiled.dtype or _dropped_float(source, compiled)
    if not same_type or source.elements != compiled.elements:
        raise _mismatch(
            f"the {side} '{source.name}' is {source.dtype.value}{list(source.shape)} in SOURCE and "
            f"{compiled.dtype.value}{list(compiled.shape)} in COMPILED"
        )
    scales = [(each.scale, each.zero_point) for each in (source, compiled) if each.quantization]
    if len(set(scales)) > 1 and not _dropped_float(source, compiled):
        raise _mismatch(f"the {side} '{source.name}' is quantised differently in each")


def _mismatch(cause: str) -> EthosucError:
    return EthosucError(f"COMPILED was not made from SOURCE: {cause}. Check the two file names.")


def _dropped_float(source: Tensor, compiled: Tensor) -> bool:
    """Return whether `--integer-io` took a QUANTIZE or a DEQUANTIZE off this edge."""
    integer = compiled.dtype in (DType.INT8, DType.UINT8, DType.INT16)
    return source.dtype is DType.FLOAT32 and integer and compiled.quantization is not None


def as_source(value: Array, source: Tensor, compiled: Tensor) -> Array:
    if _dropped_float(source, compiled):
        value = np.array((value.astype(np.float64) - compiled.zero_point) * compiled.scale, "f4")
    return value.reshape(source.shape)


def as_compiled(value: Array, source: Tensor, compiled: Tensor) -> Array:
    if not _dropped_float(source, compiled):
        return value
    steps = np.rint(value.astype(np.float64) / compiled.scale) + compiled.zero_point
    dtype = compiled.dtype
    return np.array(np.clip(steps, dtype.minimum, dtype.maximum), dtype.value)
