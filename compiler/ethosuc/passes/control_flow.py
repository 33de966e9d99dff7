"""Keeps values quantised as they pass in and out of WHILE and IF.

Converters pass them as floats. Quantising one where it is produced, and dequantising it where it
arrives, changes nothing if it lay on that grid already, or if all its readers quantise it so. Each
new conversion then meets its opposite, and the pass that makes tables removes the pair.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator, Tensor
from ethosuc.graph.uses import consumers, producers
from ethosuc.numerics.floats import dequantize, quantize
from ethosuc.passes.editor import Editor


class _Port(NamedTuple):
    """A port is a place among the inputs or outputs of a call, or of a graph."""

    graph: int
    operator: int | None  # None for the graph's own.
    position: int


def narrow_boundaries(model: Model) -> Model:
    graphs = [_Boundaries(graph) for graph in model.graphs]
    runs = Counter(n for graph in model.graphs for each in graph.operators for n in each.calls)
    runs.update(signature.graph for signature in model.signatures)
    for number, graph in enumerate(model.graphs):
        for index, operator in enumerate(graph.operators):
            if all(runs[callee] == 1 for callee in operator.calls):
                for sources, sinks in _channels(number, index, operator):
                    if like := _grid(graphs, sources, sinks):
                        for port in sources:
                            graphs[port.graph].sent[port.operator, port.position] = like
                        for port in sinks:
                            graphs[port.graph].received[port.operator, port.position] = like
    return model._replace(graphs=tuple(graph.rewritten() for graph in graphs))


def _channels(graph: int, index: int, call: Operator) -> Iterator[tuple[list[_Port], list[_Port]]]:
    """Yield, for each value that a call passes, where it leaves from and where it arrives."""

    def ports(position: int) -> list[_Port]:
        return [_Port(graph, index, position), *(_Port(n, None, position) for n in call.calls)]

    if call.kind == "WHILE":
        for caller, condition, body in map(ports, range(len(call.inputs))):
            yield [caller, body], [caller, condition, body]
    elif call.kind == "IF":
        for caller, *branches in map(ports, range(len(call.inputs) - 1)):
            yield [caller._replace(position=caller.position + 1)], branches
        for caller, *branches in map(ports, range(len(call.outputs))):
            yield branches, [caller]


def _grid(
    graphs: "Sequence[_Boundaries]", sources: list[_Port], sinks: list[_Port]
) -> Tensor | None:
    """Return a tensor whose type and quantisation a float value can be passed in."""
    sent = [(graphs[port.graph], graphs[port.graph].sent_at(port)) for port in sources]
    if any(side.graph.tensors[index].dtype is not DType.FLOAT32 for side, index in sent):
        return None
    origins = [side.origin(index) for side, index in sent]
    for like in filter(lambda origin: origin.has_one_scale, origins):
        if all(_lies_on(origin, like) for origin in origins):
            return like
    uses = [use for port in sinks for use in graphs[port.graph].uses(port)]
    return uses[0] if uses and all(_are_alike(use, uses[0]) for use in uses) else None


def _are_alike(one: Tensor, other: Tensor) -> bool:
    return one.has_one_scale and (one.dtype, one.quantization) == (other.dtype, other.quantization)


def _lies_on(origin: Tensor, like: Tensor) -> bool:
    if origin.dtype is DType.FLOAT32 and origin.data is not None:
        values, grid = origin.data, (like.scale, like.zero_point)
    elif _are_alike(origin, like):
        # At extreme scales even a DEQUANTIZE's results do not survive the round trip.
        grid = like.scale, like.zero_point
        values = dequantize(np.arange(like.dtype.minimum, like.dtype.maximum + 1), *grid)
    else:
        return False
    return (
        dequantize(quantize(values, *grid, like.dtype.value), *grid).tobytes() == values.tobytes()
    )


class _Boundaries:
    """This tracks which of the values that one graph sends and receives are to be quantised."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.sent: dict[tuple[int | None, int], Tensor] = {}  # By operator and position.
        self.received: dict[tuple[int | None, int], Tensor] = {}
        self._writers, self._readers = producers(graph), consumers(graph)

    def sent_at(self, port: _Port) -> int:
        graph = self.graph
        sent = graph.outputs if port.operator is None else graph.operators[port.operator].inputs
        return sent[port.position]

    def origin(self, index: int) -> Tensor:
        """Return what a tensor was dequantised from, or else the tensor itself."""
        writer = self.graph.operators[self._writers[index]] if index in self._writers else None
        return self.graph.tensors[
            writer.inputs[0] if writer and writer.kind == "DEQUANTIZE" else index
        ]

    def uses(self, port: _Port) -> list[Tensor]:
        """Return, for each reader of an arriving value, what it quantises it to, or the value."""
        graph = self.graph
        received = graph.inputs if port.operator is None else graph.operators[port.operator].outputs
        index = received[port.position]
        readers = [graph.operators[reader] for reader in self._readers[index]]
        results = [each.outputs[0] if each.kind == "QUANTIZE" else index for each in readers]
        return [graph.tensors[i] for i in results + [index] * (index in graph.outputs)]

    def rewritten(self) -> Graph:
        editor = Editor(self.graph)

        def send(operator: int | None, indices: Sequence[int]) -> list[int]:
            return [
                editor.emit("QUANTIZE", (index,), editor.derive(index, like))
                if (like := self.sent.get((operator, position)))
                else index
                for position, index in enumerate(indices)
            ]

        def receive(operator: int | None, indices: Sequence[int]) -> list[int]:
            narrow = list(indices)
            for position, index in enumerate(indices):
                if like := self.received.get((operator, position)):
                    narrow[position] = editor.derive(index, like)
                    editor.emit("DEQUANTIZE", (narrow[position],), index)
            return narrow

        editor.inputs = receive(None, self.graph.inputs)
        for index, operator in enumerate(self.graph.operators):
            inputs, at = tuple(send(index, operator.inputs)), len(editor.operators)
            outputs = tuple(receive(index, operator.outputs))
            editor.operators.insert(at, operator._replace(inputs=inputs, outputs=outputs))
        editor.outputs = send(None, self.graph.outputs)
        return editor.finish()
