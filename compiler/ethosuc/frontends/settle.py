"""Settles what a model leaves to its user: the signatures to keep, and the sizes of its inputs."""

from collections.abc import Collection, Mapping

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import is_compiled
from ethosuc.frontends.tflite.input_shapes import check_sized, shapes_by_input
from ethosuc.frontends.tflite.operands import Shape
from ethosuc.frontends.tflite.signatures import chosen_signatures, with_signatures
from ethosuc.frontends.tflite.validate import is_open, with_checked_shapes
from ethosuc.graph.model import Model


def settled(model: Model, keys: Collection[str], given_shapes: Mapping[str, Shape]) -> Model:
    """Return a model from `open_model`, validated, with those signatures and input shapes."""
    model = with_signatures(model, chosen_signatures(model, keys))
    shapes = shapes_by_input(model, given_shapes)
    if not is_compiled(model):
        check_sized(model, shapes)
    elif any(shape != model.graphs[g].tensors[t].shape for (g, t), shape in shapes.items()):
        raise EthosucError(
            "--input-shape cannot change a model that is compiled. Compile its source instead."
        )
    else:
        shapes = {}
    return with_input_shapes(model, shapes)


def with_input_shapes(model: Model, shapes: Mapping[tuple[int, int], Shape]) -> Model:
    """Return a model from `open_model`, validated. `shapes` are by graph and tensor."""
    if model.is_tosa:  # Its shapes are all fixed, and its reader has checked them.
        return model
    if opened := {(g, t): s for (g, t), s in shapes.items() if is_open(model.graphs[g].tensors[t])}:
        from ethosuc.frontends.tflite.resize import resized

        model = resized(model, opened)
    return with_checked_shapes(model)
