"""An ExecuTorch program: methods whose instructions call kernels and delegates on values."""

import math
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.frontends.shipped.job import RawJob
from ethosuc.graph.dtype import DType


class ProgramTensor(NamedTuple):
    dtype: DType | None  # None for a type that NumPy lacks.
    shape: tuple[int, ...]
    dim_order: tuple[int, ...]  # The axes as they are stored, the outermost first.
    # Its planned memory and the offset there. Tensors that share bytes are views of one another.
    address: tuple[int, int] | None
    data: memoryview | None  # A constant's contents, or the first ones of a planned tensor.
    is_external: bool = False  # Its contents are in a .ptd file.
    is_dynamic: bool = False  # Then `shape` is its upper bound.

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * (self.dtype.size_bytes if self.dtype else 1)


class References(NamedTuple):
    """A list of integers or tensors, each of which is another of the method's values."""

    indices: tuple[int, ...]


Value = ProgramTensor | References | tuple[float, ...] | int | float | str | None


class KernelCall(NamedTuple):
    name: str  # Such as "aten::add.out".
    arguments: tuple[int, ...]  # As its schema orders them, and then what it returns.


class DelegateCall(NamedTuple):
    delegate: int
    arguments: tuple[int, ...]  # The inputs, then the outputs.


class Move(NamedTuple):
    source: int
    target: int


class JumpIfFalse(NamedTuple):
    condition: int
    destination: int


Instruction = KernelCall | DelegateCall | Move | JumpIfFalse | None  # None only frees memory.


class Delegate(NamedTuple):
    backend: str
    job: RawJob | None  # None for a back end other than Ethos-U's.


class Method(NamedTuple):
    name: str
    values: tuple[Value, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    instructions: tuple[Instruction, ...]
    delegates: tuple[Delegate, ...]
    memory_bytes: tuple[int, ...]  # Of each planned memory. The first is not used.


class Program(NamedTuple):
    methods: tuple[Method, ...]

    @property
    def jobs(self) -> list[RawJob]:
        """The Ethos-U delegates of all methods, in the order in which `--delegate` numbers them."""
        return [each.job for method in self.methods for each in method.delegates if each.job]

    @property
    def planned_bytes(self) -> int:
        """The memory that ExecuTorch's runtime needs for the tensors of its largest method."""
        return max(sum(method.memory_bytes) for method in self.methods)

    def constant(self, name: str) -> Value:
        """Return what a method gives that has no instructions, or None if there is no such one."""
        for method in self.methods:
            if method.name == name and len(method.outputs) == 1 and not method.instructions:
                return method.values[method.outputs[0]]
        return None

    def method(self, name: str | None) -> Method:
        """Return the method of a name. The default is `forward`, or else the first."""
        by_name = {method.name: method for method in self.methods}
        if name is None:
            return by_name.get("forward", self.methods[0])
        if name not in by_name:
            known = ", ".join(repr(method.name) for method in self.methods)
            raise EthosucError(f"the program has no method {name!r}. Choose one of: {known}.")
        return by_name[name]
