"""A `Model` as a TFLite file. Each table lists its values in the slot order of TFLite's schema."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np

from ethosuc.frontends.tflite import schema
from ethosuc.graph.attributes import Custom
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator, Quantization, Signature, Tensor
from ethosuc.outputs.tflite.encodings import encoding_of, file_kind

_BUFFER_ALIGNMENT = 16  # The NPU reads streams and weights where they lie in the file.
_LAST_BYTE_CODE = 127  # What the one-byte field holds for every later operator.

# The builder's method for a field of each `struct` code. "r" refers to something already added.
_SLOT_TYPES = {
    "?": "Bool",
    "b": "Int8",
    "B": "Uint8",
    "i": "Int32",
    "I": "Uint32",
    "q": "Int64",
    "f": "Float32",
    "r": "UOffsetTRelative",
}
Reference = int


def write_model(model: Model) -> bytes:
    """Return the file. Tensors keep their indices, and equal constants share a buffer."""
    constants = (t.data for graph in model.graphs for t in graph.tensors if t.data is not None)
    return _Writer(sum(data.nbytes for data in constants) + 2**16).model(model)


class _Builder(flatbuffers.Builder):  # type: ignore[misc]
    """Adds each vector or table in one call."""

    def __init__(self, size_bytes: int) -> None:
        super().__init__(size_bytes)
        self._vtables_by_size: dict[int, dict[object, int]] = {}

    def numbers(self, code: str, values: Sequence[float]) -> Reference:
        return Reference(self.CreateNumpyVector(np.array(values, f"<{code}")))

    def references(self, targets: Sequence[Reference]) -> Reference:
        self.StartVector(4, len(targets), 4)
        for target in reversed(targets):
            self.PrependUOffsetTRelative(target)
        return Reference(self.EndVector())

    def table(self, codes: Sequence[str], values: Sequence[Any]) -> Reference:
        """Add a table, given each slot's code and value. None leaves a slot out."""
        self.StartObject(len(values))
        for slot, (code, value) in enumerate(zip(codes, values, strict=True)):
            if value is not None:
                getattr(self, f"Prepend{_SLOT_TYPES[code]}Slot")(slot, value, None)
        # Older versions of the library let tables of different sizes share a vtable, and newer ones
        # do not. The file must be the same with all.
        self.Prep(4, 0)
        self.vtables = self._vtables_by_size.setdefault(self.Offset() - self.objectEnd, {})
        return Reference(self.EndObject())


class _Writer:
    def __init__(self, size_bytes: int) -> None:
        self._out = _Builder(size_bytes)
        self._buffer_numbers = {b"": 0}
        self._buffers = [self._out.table("", ())]
        self._codes: dict[tuple[str, str, int], int] = {}

    def model(self, model: Model) -> bytes:
        out = self._out
        graphs = [self._graph(graph) for graph in model.graphs]
        metadata = [
            out.table("rI", (out.CreateString(name), self._buffer(data)))
            for name, data in model.metadata
        ]
        signatures = [self._signature(signature) for signature in model.signatures]
        fields = (
            3,
            out.references([self._code(*code) for code in self._codes]),
            out.references(graphs),
            out.CreateString(model.description),
            out.references(self._buffers),
            None,
            out.references(metadata) if metadata else None,
            out.references(signatures) if signatures else None,
        )
        out.Finish(out.table("Irrrrrrr", fields), b"TFL3")
        return bytes(out.Output())

    def _buffer(self, data: bytes) -> int:
        if data not in self._buffer_numbers:
            self._buffer_numbers[data] = len(self._buffers)
            self._out.Prep(_BUFFER_ALIGNMENT, len(data))
            self._buffers.append(self._out.table("r", [self._out.CreateByteVector(data)]))
        return self._buffer_numbers[data]

    def _code(self, kind: str, custom_code: str, version: int) -> Reference:
        number = schema.OPERATORS.index(kind)
        name = self._out.CreateString(custom_code) if kind == "CUSTOM" else None
        return self._out.table("brii", (min(number, _LAST_BYTE_CODE), name, version, number))

    def _graph(self, graph: Graph) -> Reference:
        out = self._out
        fields = (
            out.references([self._tensor(tensor) for tensor in graph.tensors]),
            out.numbers("i", graph.inputs),
            out.numbers("i", graph.outputs),
            out.references([self._operator(each, graph.tensors) for each in graph.operators]),
            out.CreateString(graph.name),
        )
        return out.table("rrrrr", fields)

    def _tensor(self, tensor: Tensor) -> Reference:
        out = self._out
        fields = (
            out.numbers("i", tensor.shape),
            schema.TYPES.index(tensor.dtype),
            self._buffer(_contents(tensor)) or None,
            out.CreateString(tensor.name),
            self._quantization(tensor.quantization) if tensor.quantization else None,
            tensor.state is not None or None,
            None,
            out.numbers("i", tensor.shape_signature) if tensor.shape_signature else None,
            not tensor.shape or None,  # `has_rank`, which tells a scalar from an unknown rank.
        )
        return out.table("rbIrr?rr?", fields)

    def _quantization(self, quantization: Quantization) -> Reference:
        scales = self._out.numbers("f", quantization.scales)
        zero_points = self._out.numbers("q", quantization.zero_points)
        fields = None, None, scales, zero_points, None, None, quantization.axis or None
        return self._out.table("rrrrBri", fields)

    def _operator(self, operator: Operator, tensors: Sequence[Tensor]) -> Reference:
        out, encoding = self._out, encoding_of(operator, tensors)
        custom = operator.attributes if isinstance(operator.attributes, Custom) else Custom("", b"")
        code = file_kind(operator), custom.code, encoding.version
        union, number = divmod(encoding.options_table, schema.SECOND_UNION)
        unions: list[tuple[int | None, Reference | None]] = [(None, None), (None, None)]
        if number:
            unions[union] = number, self._options(encoding)
        fields = (
            self._codes.setdefault(code, len(self._codes)),
            out.numbers("i", operator.inputs),
            out.numbers("i", operator.outputs),
            *unions[0],
            out.CreateByteVector(custom.options) if custom.options else None,
            encoding.custom_format or None,
            out.numbers("?", encoding.mutated_inputs) if encoding.mutated_inputs else None,
            out.numbers("i", operator.intermediates) if operator.intermediates else None,
            None,
            None,
            *unions[1],
        )
        return out.table("IrrBrrbrr--Br", fields)

    def _options(self, encoding: schema.Encoding) -> Reference:
        codes, values = [], []
        for name, code, default in schema.option_fields(encoding.options_table):
            value = encoding.options.get(name, default)
            if value == default:
                value = None
            elif code == "s":
                code, value = "r", self._out.CreateString(value)
            elif code[0] == "[":
                code, value = "r", self._out.numbers(code[1], value)
            codes.append(code)
            values.append(value)
        return self._out.table(codes, values)

    def _signature(self, signature: Signature) -> Reference:
        out = self._out
        inputs, outputs = (
            out.references(
                [out.table("rI", (out.CreateString(name), index)) for name, index in entries]
            )
            for entries in (signature.inputs, signature.outputs)
        )
        return out.table(
            "rrr-I", (inputs, outputs, out.CreateString(signature.key), None, signature.graph)
        )


def _contents(tensor: Tensor) -> bytes:
    if tensor.data is None:
        return b""
    if tensor.dtype is DType.INT4:
        nibbles = np.pad(tensor.data.ravel(), (0, tensor.data.size % 2)).view(np.uint8) & 15
        return (nibbles[::2] | nibbles[1::2] << 4).tobytes()
    return tensor.data.tobytes()
