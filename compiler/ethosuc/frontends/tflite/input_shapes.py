"""`--input-shape`: finds the input that each shape is for, and refuses sizes that stay open."""

from collections.abc import Mapping
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.frontends.tflite.operands import Shape
from ethosuc.frontends.tflite.ranks import UNKNOWN_RANK
from ethosuc.graph.model import Model, Tensor

_EXAMPLE_SIZE = 96
_EXAMPLE_SHAPE = (1, _EXAMPLE_SIZE, _EXAMPLE_SIZE, 3)


class Input(NamedTuple):
    """An input of a graph that the caller runs."""

    graph: int
    number: int  # Of its tensor.
    tensor: Tensor
    names: tuple[str, ...]  # The tensor's own, then what each signature calls it.

    @property
    def declared(self) -> Shape:
        """Its shape, with -1 for each size that the model leaves open."""
        signature = self.tensor.shape_signature or ()
        return signature if len(signature) == len(self.tensor.shape) else self.tensor.shape

    @property
    def unsized_axes(self) -> list[int]:
        """The open axes beyond the batch. Converters store a 1 for each; other sizes are meant."""
        axes = [axis for axis, size in enumerate(self.declared) if axis and size == -1]
        return axes if all(self.tensor.shape[axis] == 1 for axis in axes) else []

    @property
    def has_rank(self) -> bool:
        return bool(self.tensor.shape) or self.tensor.shape_signature != UNKNOWN_RANK

    @property
    def is_unsized(self) -> bool:
        return bool(self.unsized_axes) or not self.has_rank


def inputs_of(model: Model) -> list[Input]:
    inputs = []
    for graph in dict.fromkeys([0, *(signature.graph for signature in model.signatures)]):
        signatures = [each for each in model.signatures if each.graph == graph]
        for number in model.graphs[graph].inputs:
            tensor = model.graphs[graph].tensors[number]
            aliases = [
                alias
                for each in signatures
                for name, index in each.inputs
                if index == number
                for alias in (name, f"{each.key}.{name}")
            ]
            inputs.append(Input(graph, number, tensor, (tensor.name, *aliases)))
    return inputs


def shapes_by_input(model: Model, given: Mapping[str, Shape]) -> dict[tuple[int, int], Shape]:
    """Return shapes by graph and tensor. `given` has them by name, and under "" the unnamed one."""
    inputs = inputs_of(model)
    shapes: dict[tuple[int, int], Shape] = {}
    # The unnamed shape is for what the named ones leave.
    for name in sorted(given, key=lambda name: not name):
        rest = [each for each in inputs if (each.graph, each.number) not in shapes]
        for each in _named(inputs, name) if name else _meant(rest, inputs):
            _check_fit(each, given[name])
            if shapes.setdefault((each.graph, each.number), given[name]) != given[name]:
                raise EthosucError(f"--input-shape gives {each.names[0]!r} two shapes. Drop one.")
    return shapes


def check_sized(model: Model, shapes: Mapping[tuple[int, int], Shape]) -> None:
    """Refuse a model with an input whose size neither it nor `shapes` gives."""
    inputs = inputs_of(model)
    unsized = [i for i in inputs if i.is_unsized and (i.graph, i.number) not in shapes]
    if not unsized:
        return
    causes = "; ".join(
        f"input {each.tensor.name!r}, {list(each.declared)}, has no size for {_axes(each)}"
        if each.has_rank
        else f"input {each.tensor.name!r} has an unknown number of axes"
        for each in unsized
    )
    examples = " ".join(_example(each, is_named=len(inputs) > 1) for each in unsized)
    raise EthosucError(
        f"the model leaves its size open: {causes}\n"
        f"Memory is planned in advance, so give the sizes that you will use, as in {examples}."
    )


def fits(target: Input, shape: Shape) -> bool:
    """Tell whether a shape differs from an input's only where that is open."""
    pairs = zip(target.declared, shape, strict=False)
    is_alike = len(shape) == len(target.declared) and all(own in (-1, size) for own, size in pairs)
    return is_alike or not target.has_rank


def _named(inputs: list[Input], name: str) -> list[Input]:
    named = [each for each in inputs if name in each.names]
    if not named:
        known = ", ".join(dict.fromkeys(repr(each.tensor.name) for each in inputs)) or "none"
        raise EthosucError(
            f"--input-shape names {name!r}, which is not an input. The model's inputs are: {known}."
        )
    return named


def _meant(rest: list[Input], inputs: list[Input]) -> list[Input]:
    """An unnamed shape is for each signature's one open input, or else for its only input."""
    meant = [each for each in rest if each.is_unsized] or rest
    if not meant or len({each.graph for each in meant}) < len(meant):
        examples = " ".join(_example(each, is_named=True) for each in meant or inputs)
        raise EthosucError(
            "--input-shape does not say which input it is for. "
            + (f"Name each, as in {examples}." if inputs else "The model has none.")
        )
    return meant


def _check_fit(target: Input, shape: Shape) -> None:
    declared = target.declared
    if not fits(target, shape):
        fix = (
            f"Only each -1 may change, as in {_example(target, is_named=True)}."
            if -1 in declared
            else "For another size, export the model again."
        )
        raise EthosucError(
            f"--input-shape gives {list(shape)}, but the model has {list(declared)} for "
            f"{target.tensor.name!r}. {fix}"
        )


def _axes(target: Input) -> str:
    is_image = len(target.declared) == 4 and target.declared[3] != -1
    meanings = {1: " (height)", 2: " (width)"} if is_image else {}
    return " or ".join(f"axis {axis}{meanings.get(axis, '')}" for axis in target.unsized_axes)


def _example(target: Input, is_named: bool) -> str:
    sizes = (
        _EXAMPLE_SIZE if axis in target.unsized_axes else size
        for axis, size in enumerate(target.tensor.shape)
    )
    name = f"{repr(target.tensor.name)[1:-1]}=" if is_named else ""
    return f"--input-shape {name}{'x'.join(map(str, sizes if target.has_rank else _EXAMPLE_SHAPE))}"
