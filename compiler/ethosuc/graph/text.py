"""Operators and tensors as text, for error messages."""

from ethosuc.graph.attributes import Custom
from ethosuc.graph.chains import parts_of
from ethosuc.graph.model import ABSENT, Graph, Operator, Tensor
from ethosuc.graph.uses import consumers, producers

_MOST_LISTED = 24  # As many operands as an LSTM has.


def operator_title(operator: Operator) -> str:
    """Return an operator's kind, its code if it is a custom one, or a chain's parts."""
    if operator.kind == "CHAIN":
        return "+".join(map(operator_title, parts_of(operator)))
    return operator.attributes.code if isinstance(operator.attributes, Custom) else operator.kind


def format_type(tensor: Tensor) -> str:
    return f"{tensor.dtype.value}[{', '.join(map(str, tensor.shape))}]"


def format_tensor(tensor: Tensor) -> str:
    """Return one line. The name is quoted, so that no character of it can pass for ours."""
    words = [repr(tensor.name), format_type(tensor)]
    if tensor.quantization and len(tensor.quantization.scales) > 1:
        words.append(f"scales along axis {tensor.quantization.axis}")
    elif tensor.quantization:
        words.append(f"scale {tensor.scale:.7g} zero point {tensor.zero_point}")
    if tensor.data is not None:
        words.append("constant")
    if tensor.state is not None:
        words.append(f"state {tensor.state}")
    return " ".join(words)


def describe_operator(graph: Graph, index: int) -> str:
    """Return lines that show an operator with its inputs, outputs and neighbours."""
    operator = graph.operators[index]
    writers, readers = producers(graph), consumers(graph)
    lines = [f"  {_mention(graph, index)}"]
    for position, tensor in enumerate(operator.inputs[:_MOST_LISTED]):
        text = "none" if tensor == ABSENT else format_tensor(graph.tensors[tensor])
        source = f", from {_mention(graph, writers[tensor])}" if tensor in writers else ""
        lines.append(f"    input {position}: {text}{source}")
    for position, tensor in enumerate(operator.outputs[:_MOST_LISTED]):
        uses = "".join(f", to {_mention(graph, i)}" for i in readers[tensor][:_MOST_LISTED])
        lines.append(f"    output {position}: {format_tensor(graph.tensors[tensor])}{uses}")
    return "\n".join(lines)


def describe_tensor(graph: Graph, index: int) -> str:
    """Return lines that show a tensor with the operators that write and read it."""
    writer = producers(graph).get(index)
    lines = [f"  tensor {index}: {format_tensor(graph.tensors[index])}"]
    if writer is not None:
        lines.append(f"    from {_mention(graph, writer)}")
    lines += [f"    to {_mention(graph, i)}" for i in consumers(graph)[index][:_MOST_LISTED]]
    return "\n".join(lines)


def _mention(graph: Graph, index: int) -> str:
    return f"operator {index} ({repr(operator_title(graph.operators[index]))[1:-1]})"
