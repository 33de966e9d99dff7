"""Runs an ExecuTorch method as its runtime would: delegates in the simulator, kernels in NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import damaged
from ethosuc.frontends.shipped.program import (
    DelegateCall,
    JumpIfFalse,
    KernelCall,
    Method,
    Move,
    Program,
    ProgramTensor,
    References,
)
from ethosuc.graph.model import Quantization, Tensor
from ethosuc.simulator.job import Progress
from ethosuc.simulator.layout import Array
from ethosuc.verify.detached import DetachedRunner
from ethosuc.verify.program_kernels import KERNELS
from ethosuc.verify.run import part_of
from ethosuc.verify.shipped import model_of

_ALONE = "Run each Ethos-U delegate alone, with --delegate."
# This kernel hands on its input's bytes, so its result needs no memory of its own.
_VIEW = "executorch_prim::et_view.default"


class ProgramRunner:
    """One method, with its planned memory, in which mutable buffers last between inferences."""

    def __init__(self, program: Program, method: Method) -> None:
        _check_runnable(method)
        self._program, self._method = program, method
        self._memories = [np.zeros(size_bytes, np.uint8) for size_bytes in method.memory_bytes]
        self._values: list[Any] = [
            self._array(value) if isinstance(value, ProgramTensor) else value
            for value in method.values
        ]
        self._runners = [
            DetachedRunner(model_of(each.job)) for each in method.delegates if each.job
        ]
        self.inputs = [self._edge(f"input{n}", index) for n, index in enumerate(method.inputs)]
        self.outputs = [self._edge(f"output{n}", index) for n, index in enumerate(method.outputs)]

    def invoke(self, inputs: Sequence[Array], progress: Progress | None = None) -> list[Array]:
        steps, values = self._method.instructions, self._values
        for index, value in zip(self._method.inputs, inputs, strict=True):
            values[index][...] = value
        position = 0
        while position < len(steps):
            step, report = steps[position], part_of(progress, position, len(steps))
            position += 1
            if isinstance(step, DelegateCall):
                self._run_delegate(step, report)
            elif isinstance(step, KernelCall):
                self._run_kernel(step)
            elif isinstance(step, Move):
                values[step.target] = values[step.source]
            elif isinstance(step, JumpIfFalse) and not np.all(values[step.condition]):
                position = step.destination
        return [np.array(values[index], order="C") for index in self._method.outputs]

    def _edge(self, name: str, index: int) -> Tensor:
        tensor = self._method.values[index]
        if not isinstance(tensor, ProgramTensor) or tensor.dtype is None:
            raise EthosucError(f"the program's {name} is not a tensor. {_ALONE}")
        # The passes that take the conversions off a method's edges leave their scales as methods.
        edge, method = Tensor(name, tensor.dtype, tensor.shape), self._method.name
        for stem in (f"{method}_{name}", name) if method == "forward" else (f"{method}_{name}",):
            scale, zero_point = (self._program.constant(f"{stem}_{key}") for key in ("scale", "zp"))
            if isinstance(scale, float) and isinstance(zero_point, int):
                return edge._replace(quantization=Quantization((scale,), (zero_point,)))
        return edge

    def _array(self, tensor: ProgramTensor) -> Array:
        """Return a tensor with its axes in PyTorch's order, on the bytes where it lies."""
        assert tensor.dtype
        if tensor.address:
            memory, offset = tensor.address
            contents = self._memories[memory][offset : offset + tensor.size_bytes]
        else:
            contents = np.zeros(tensor.size_bytes, np.uint8)
        if tensor.data is not None:
            contents[...] = np.frombuffer(tensor.data, np.uint8)
        stored_shape = [tensor.shape[axis] for axis in tensor.dim_order]
        stored: Array = contents.view(tensor.dtype.value).reshape(stored_shape)
        return stored.transpose(np.argsort(tensor.dim_order))

    def _as_stored(self, index: int) -> Array:
        tensor, value = self._method.values[index], self._values[index]
        assert isinstance(tensor, ProgramTensor)
        if not isinstance(value, np.ndarray) or value.shape != tensor.shape:
            raise damaged("a delegate is given a tensor of another shape")
        stored: Array = value.transpose(tensor.dim_order)
        return stored

    def _run_delegate(self, call: DelegateCall, progress: Progress | None) -> None:
        job = self._method.delegates[call.delegate].job
        assert job
        edges = list(map(self._as_stored, call.arguments[: len(job.inputs) + len(job.outputs)]))
        types = [each.dtype.value for each in (*job.inputs, *job.outputs)]
        if [each.dtype.name for each in edges] != types:
            raise damaged("a delegate is given a tensor of another type")
        results = self._runners[call.delegate].invoke(edges[: len(job.inputs)], progress=progress)
        for output, result in zip(edges[len(job.inputs) :], results, strict=True):
            output[...] = result.reshape(output.shape)

    def _run_kernel(self, call: KernelCall) -> None:
        try:
            *arguments, out = map(self._argument, call.arguments)
            if call.name == _VIEW:
                self._values[call.arguments[-1]] = KERNELS[_VIEW](*arguments, out)
                return
            with np.errstate(all="ignore"):
                np.copyto(out, KERNELS[call.name](*arguments), "unsafe")
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise EthosucError(
                f"{call.name} cannot take its arguments: {error}. If the inputs are in range, the "
                "program is damaged."
            ) from None

    def _argument(self, index: int) -> Any:
        value = self._values[index]
        if isinstance(value, References):
            return [self._values[each] if each >= 0 else None for each in value.indices]
        return value


def _check_runnable(method: Method) -> None:
    names = (step.name for step in method.instructions if isinstance(step, KernelCall))
    lacking = [name for name in dict.fromkeys(names) if name not in KERNELS]
    lacking += dict.fromkeys(each.backend for each in method.delegates if each.job is None)
    tensors = [value for value in method.values if isinstance(value, ProgramTensor)]
    loops = any(
        isinstance(step, JumpIfFalse) and step.destination <= position
        for position, step in enumerate(method.instructions)
    )
    for is_found, what in (
        (bool(lacking), ascii(", ".join(lacking))[1:-1]),
        (any(each.is_external for each in tensors), "constants from a .ptd file"),
        (any(each.is_dynamic for each in tensors), "tensors whose shapes may change"),
        (any(each.dtype is None for each in tensors), "tensors of a type that NumPy lacks"),
        (loops, "a loop"),
    ):
        if is_found:
            raise EthosucError(f"the program needs {what}, which cannot be run here. {_ALONE}")
