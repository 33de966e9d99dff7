"""A model's inputs and outputs as .npy files."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Sequence

import numpy as np

from ethosuc.cli.inputs import read_file
from ethosuc.errors import EthosucError
from ethosuc.graph.model import Graph, Tensor
from ethosuc.simulator.layout import Array


def read_inputs(paths: Sequence[str], graph: Graph) -> tuple[list[list[Array]], bool]:
    """Return the arrays of each inference, and whether the files have an axis of inferences."""
    tensors = [graph.tensors[index] for index in graph.inputs]
    if len(paths) != len(tensors):
        wanted = ", ".join(_describe(tensor) for tensor in tensors) or "none"
        raise EthosucError(
            f"the number of --input files must be {len(tensors)}, not {len(paths)}. "
            f"Give one for each of the model's inputs, in this order: {wanted}."
        )
    arrays = [_read(path, tensor) for path, tensor in zip(paths, tensors, strict=True)]
    stacked = any(array.ndim > len(each.shape) for array, each in zip(arrays, tensors, strict=True))
    stacks = [array.reshape(-1, *each.shape) for array, each in zip(arrays, tensors, strict=True)]
    if len({len(stack) for stack in stacks}) > 1:
        raise EthosucError("the inputs hold different numbers of inferences. Give each the same.")
    count = len(stacks[0]) if stacks else 1
    return [[np.array(stack[number]) for stack in stacks] for number in range(count)], stacked


def npy_bytes(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _read(path: str, tensor: Tensor) -> Array:
    data, array = read_file(path, "input", 1024), None
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        # NumPy evaluates the header as Python, so damage to it can raise or warn of anything.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            array = np.load(io.BytesIO(data))
    if not isinstance(array, np.ndarray):
        raise EthosucError(
            f"{path} is no .npy array, or is damaged. Save the input with numpy.save."
        )
    if array.dtype.name != tensor.dtype.value:
        fix = "Convert it"
        if tensor.quantization and array.dtype.kind == "f":
            fix = f"Quantise it, as round(x / {tensor.scale:.9g}) + {tensor.zero_point}"
        raise EthosucError(f"{path} holds {array.dtype.name}, for {_describe(tensor)}. {fix}.")
    sizes = [[size for size in shape if size != 1] for shape in (array.shape, tensor.shape)]
    if not array.size or (sizes[0] != sizes[1] and array.shape[1:] != tensor.shape):
        raise EthosucError(
            f"{path} has the shape {list(array.shape)}, for {_describe(tensor)}. Give it that "
            "shape, with one more axis in front for several inferences."
        )
    return array.astype(tensor.dtype.value)  # In this machine's byte order.


def _describe(tensor: Tensor) -> str:
    return f"'{tensor.name}' {tensor.dtype.value}{list(tensor.shape)}"
