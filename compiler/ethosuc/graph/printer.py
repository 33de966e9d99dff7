"""A whole model as text, for `--dump graph` and for tests."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Tensor
from ethosuc.graph.text import format_type, operator_title

_MOST_SHOWN = 8  # Elements of a constant or of a setting.


def format_model(model: Model) -> str:
    """Return a line for each operator, graph by graph.

    `%3` is the graph's tensor 3, and `<0.5, -1>` after a type gives its scale and zero point.
    """
    lines = []
    for number, graph in enumerate(model.graphs):
        body = [f"  {format_operator(graph, operator)}" for operator in graph.operators]
        lines += enclosed(number, graph, body)
    return "\n".join(lines)


def enclosed(number: int, graph: Graph, body: Iterable[str]) -> list[str]:
    """Return some lines between a graph's heading, which lists its inputs, and its outputs."""
    results = ", ".join(_operand(graph, index) for index in graph.outputs)
    heading = f"graph {number} {graph.name!r}({_typed(graph, graph.inputs)})"
    return [heading, *body, f"  return {results}".rstrip()]


def format_operator(graph: Graph, operator: Operator) -> str:
    """Return an operator's results, kind and operands, and the settings that are not defaults."""
    results = f"{_typed(graph, operator.outputs)} = " if operator.outputs else ""
    operands = ", ".join(_operand(graph, index) for index in operator.inputs)
    call = f"{results}{repr(operator_title(operator))[1:-1]}({operands})"
    return " ".join([call, *settings_text(operator.attributes)])


def settings_text(record: Any, leave_out: Container[str] = ()) -> Iterator[str]:
    """Yield `name=value` for each field of a named tuple, if any, that is not at its default."""
    for name in getattr(record, "_fields", ()):
        if name not in leave_out and getattr(record, name) != record._field_defaults.get(name, ...):
            yield f"{name}={_value(getattr(record, name))}"


def _value(value: Any) -> str:
    if hasattr(value, "_fields"):
        return f"({' '.join(settings_text(value))})"
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    if isinstance(value, tuple):
        return (
            ",".join(map(_value, value)) if len(value) <= _MOST_SHOWN else f"<{len(value)} items>"
        )
    if isinstance(value, str):
        return value if value.isidentifier() else repr(value)
    return f"{value:g}" if isinstance(value, float) else str(getattr(value, "value", value))


def _typed(graph: Graph, indices: Iterable[int]) -> str:
    return ", ".join(f"{_operand(graph, i)}: {_type(graph.tensors[i])}" for i in indices)


def _type(tensor: Tensor) -> str:
    if tensor.quantization is None or len(tensor.quantization.scales) > 1:
        return format_type(tensor)
    return f"{format_type(tensor)}<{tensor.scale:.4g}, {tensor.zero_point}>"


def _operand(graph: Graph, index: int) -> str:
    if index == ABSENT:
        return "none"
    tensor = graph.tensors[index]
    if tensor.state is not None:
        return f"state{tensor.state}"
    if tensor.data is None:
        return f"%{index}"
    is_shown = tensor.quantization is None and tensor.elements <= _MOST_SHOWN
    return str(tensor.data.tolist()) if is_shown else format_type(tensor)
