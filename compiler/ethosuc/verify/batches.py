"""A user's arrays as the inputs of a run of inferences, and their outputs in the same form."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.graph.model import Tensor
from ethosuc.numerics.floats import quantize
from ethosuc.simulator.layout import Array

# An array holds one inference, or several along the model's own batch axis, or along a new one.
Form = Literal["single", "batch", "stack"]


class Batch(NamedTuple):
    tensors: Sequence[Tensor]
    stacks: Sequence[Array]  # For each input, with an axis of inferences, in the user's type.
    form: Form

    @property
    def inferences(self) -> int:
        return len(self.stacks[0]) if self.stacks else 1

    def inputs(self, number: int) -> list[Array]:
        """Return the inputs of one inference, in the model's types."""
        pairs = zip(self.stacks, self.tensors, strict=True)
        return [_converted(np.asarray(stack[number]), tensor) for stack, tensor in pairs]

    def joined(self, outputs: Sequence[Array]) -> Array:
        """Return the values that one output took in each inference, in the form of the inputs."""
        if self.form == "single":
            return outputs[0]
        has_batch_axis = outputs[0].shape[:1] == self.tensors[0].shape[:1] != ()
        return (
            np.concatenate(outputs)
            if self.form == "batch" and has_batch_axis
            else np.stack(outputs)
        )


def batch_of(arrays: Sequence[Array], tensors: Sequence[Tensor], names: Sequence[str]) -> Batch:
    """Check that arrays suit a model's inputs. `names` are what messages call them."""
    forms = set()
    for array, tensor, name in zip(arrays, tensors, names, strict=True):
        _check_values(array, tensor, name)
        forms.add(_form(array, tensor, name))
    stacks = [array.reshape(-1, *each.shape) for array, each in zip(arrays, tensors, strict=True)]
    if len({len(stack) for stack in stacks}) > 1:
        counts = ", ".join(f"{name} {len(each)}" for name, each in zip(names, stacks, strict=True))
        raise EthosucError(
            f"the inputs hold different numbers of inferences: {counts}. Give each the same."
        )
    form: Form = "batch" if "batch" in forms else "stack" if "stack" in forms else "single"
    return Batch(tensors, stacks, form)


def describe(tensor: Tensor) -> str:
    return f"{tensor.name!r} {tensor.dtype.value}{list(tensor.shape)}"


def _form(array: Array, tensor: Tensor, name: str) -> Form:
    """Axes of size 1 may be added or left out."""
    shape, wanted = array.shape, tensor.shape
    if array.size and _without_ones(shape) == _without_ones(wanted):
        return "stack" if len(shape) > len(wanted) else "single"
    if array.size and shape[1:] == wanted:
        return "stack"
    if array.size and wanted and _without_ones(shape[1:]) == _without_ones(wanted[1:]):
        if shape[0] % wanted[0] == 0:
            return "batch"
        fix = f"The model takes {wanted[0]} at a time, so give a multiple of that."
    elif array.size and _without_ones(shape[1:]) == _without_ones(wanted):
        return "stack"
    elif sorted(shape[1:]) == sorted(wanted[1:]):
        fix = "Transpose it, since the model has its axes in another order."
    else:
        fix = "Give it that shape, with a longer first axis for several inferences."
    raise EthosucError(f"{name} has the shape {list(shape)}, for {describe(tensor)}. {fix}")


def _without_ones(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _check_values(array: Array, tensor: Tensor, name: str) -> None:
    if array.dtype.name == tensor.dtype.value:
        return
    dtype, kind = tensor.dtype, array.dtype.kind
    if kind == "f" and tensor.has_one_scale:
        fix = "Replace its NaNs" if np.isnan(array).any() else ""
    elif kind == "f" and dtype.value.startswith("float"):
        fix = ""
    elif kind == "f" and dtype.is_integer:
        fix = "The file records no scale for that input, so quantise it as the model expects"
    elif kind in "iu" and dtype.is_integer and not tensor.quantization:
        fits = not array.size or dtype.minimum <= array.min() <= array.max() <= dtype.maximum
        fix = "" if fits else "Some of its values do not fit"
    else:  # Nothing says whether other integers are real values or stored ones.
        fix = "Convert it" + ", or give the real values as floats" * tensor.has_one_scale
    if fix:
        raise EthosucError(f"{name} holds {array.dtype.name}, for {describe(tensor)}. {fix}.")


def _converted(array: Array, tensor: Tensor) -> Array:
    with np.errstate(over="ignore"):
        if array.dtype.kind == "f" and tensor.has_one_scale:
            real = array.astype(np.float32)
            return quantize(real, tensor.scale, tensor.zero_point, tensor.dtype.value)
        return np.array(array, tensor.dtype.value, order="C")  # In this machine's byte order.
