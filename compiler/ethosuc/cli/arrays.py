"""A model's inputs and outputs as .npy files."""

import io
from collections.abc import Sequence

import numpy as np

from ethosuc.cli.inputs import read_file
from ethosuc.errors import EthosucError
from ethosuc.frontends.shipped.npz import read_npy
from ethosuc.graph.model import Tensor
from ethosuc.simulator.layout import Array
from ethosuc.verify.batches import Batch, batch_of, describe


def read_inputs(paths: Sequence[str], tensors: Sequence[Tensor]) -> Batch:
    if len(paths) != len(tensors):
        wanted = ", ".join(map(describe, tensors)) or "none"
        raise EthosucError(
            f"the number of --input files must be {len(tensors)}, not {len(paths)}. "
            f"Give one for each of the model's inputs, in this order: {wanted}."
        )
    return batch_of(list(map(_read, paths)), tensors, paths)


def npy_bytes(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _read(path: str) -> Array:
    array = read_npy(read_file(path, "input", 1024))
    if array is None:
        raise EthosucError(
            f"{path} is no .npy array, or is damaged. Save the input with numpy.save."
        )
    return array
