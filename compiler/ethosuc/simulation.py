"""`ethosuc.simulate`: a compiled model's outputs for one's own inputs, without a board."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ethosuc.cli.progress import terminal_progress
from ethosuc.errors import EthosucError
from ethosuc.graph.model import Tensor
from ethosuc.simulator.job import Progress
from ethosuc.simulator.layout import Array
from ethosuc.verify.batches import batch_of, describe
from ethosuc.verify.shipped import open_compiled
from ethosuc.verify.simulation import simulation_of


def simulate(
    compiled_bytes: bytes,
    inputs: Array | Sequence[Array] | Mapping[str, Array],
    *,
    signature: str | None = None,
    delegate: int | None = None,
    float_outputs: bool = False,
    progress: bool | Progress = True,
) -> list[Array]:
    """Run a compiled .tflite, .npz or .pte in the simulator, and return an array for each output.

    `inputs` has an array for each of the model's inputs, in order or by name, or is the only one.
    An array may hold a batch, and floats where the file records a scale. The other arguments are
    the options of `ethosuc run`. `progress` may be a function that takes the share that is done.
    """
    if not isinstance(compiled_bytes, bytes | bytearray | memoryview):
        raise EthosucError(
            f"the compiled model is a {type(compiled_bytes).__name__}. Give a file's bytes, such "
            "as compile_model(...).files['model.tflite']."
        )
    compiled = open_compiled(bytes(compiled_bytes), "the model", delegate)
    simulation = simulation_of(compiled, signature)
    arrays = _in_order(inputs, simulation.inputs)
    names = [f"input {number}" for number in range(len(arrays))]
    batch = batch_of(arrays, simulation.inputs, names)
    silent_or_own = contextlib.nullcontext(progress if callable(progress) else None)
    with terminal_progress("Simulating") if progress is True else silent_or_own as report:
        return simulation.run(batch, float_outputs, report)


def _in_order(inputs: Any, tensors: Sequence[Tensor]) -> list[Array]:
    wanted = ", ".join(map(describe, tensors)) or "none"
    if isinstance(inputs, Mapping):
        if inputs.keys() != {tensor.name for tensor in tensors}:
            raise EthosucError(f"the inputs are named {list(inputs)}. The model's are: {wanted}.")
        inputs = [inputs[tensor.name] for tensor in tensors]
    elif not isinstance(inputs, list | tuple):
        inputs = [inputs]
    if len(inputs) != len(tensors):
        raise EthosucError(
            f"the number of arrays must be {len(tensors)}, not {len(inputs)}. Give one for each of "
            f"the model's inputs, with all its samples, in this order: {wanted}."
        )
    try:
        return [np.asarray(each) for each in inputs]
    except (RuntimeError, TypeError, ValueError) as error:
        raise EthosucError(f"an input is no array: {error}") from None
