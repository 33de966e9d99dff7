"""A source model as a file that a reference reads rightly, with inner tensors as outputs.

The file's own bytes are used wherever they can be, so that the reference does not depend on our
reading of them.
"""

import struct
from collections.abc import Sequence

import flatbuffers

from ethosuc.frontends.flatbuffer import root_table
from ethosuc.frontends.precompiled import PLAN_METADATA
from ethosuc.frontends.tosa.schema import OPERATORS as TOSA_OPERATORS
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Model, Tensor
from ethosuc.outputs.tflite import write_model

# Slots of TFLite's schema.
_MODEL_GRAPHS, _MODEL_BUFFERS = 2, 4
_GRAPH_TENSORS, _GRAPH_OUTPUTS = 0, 2
_TENSOR_SHAPE = 0
_BUFFER_OFFSET = 1
# Slots of TOSA's.
_TOSA_REGIONS = _REGION_BLOCKS = 1
_BLOCK_NAME, _BLOCK_OPERATORS, _BLOCK_OUTPUTS = 0, 1, 4


def widened(model: Model) -> Model:
    """Return the model with int4 constants as int8, for which the kernels honour every scale."""

    def widen(tensor: Tensor) -> Tensor:
        is_narrow = tensor.dtype is DType.INT4 and tensor.data is not None
        return tensor._replace(dtype=DType.INT8) if is_narrow else tensor

    graphs = (graph._replace(tensors=tuple(map(widen, graph.tensors))) for graph in model.graphs)
    return model._replace(graphs=tuple(graphs))


def with_outputs(source: bytes, model: Model, outputs: Sequence[int]) -> bytes:
    """Return a file whose first graph has these tensors as its outputs."""
    if _needs_rewriting(source, model):
        main, *others = widened(model).graphs
        return write_model(Model((main._replace(outputs=tuple(outputs)), *others)))
    builder = flatbuffers.Builder()
    builder.StartVector(4, len(outputs), 4)
    for index in reversed(outputs):
        builder.PrependInt32(index)
    return _with_field(_tables(_root(source), _MODEL_GRAPHS)[0], _GRAPH_OUTPUTS, builder)


def tosa_with_outputs(source: bytes, names: Sequence[str]) -> bytes:
    """Return a TOSA file whose main block has these tensors as its outputs."""
    regions = _tables(_root(source), _TOSA_REGIONS)
    blocks = [block for region in regions for block in _tables(region, _REGION_BLOCKS)]
    main = next((block for block in blocks if _name(block) == b"main"), blocks[0])
    builder = flatbuffers.Builder()
    texts = [builder.CreateString(name) for name in names]
    builder.StartVector(4, len(texts), 4)
    for text in reversed(texts):
        builder.PrependUOffsetTRelative(text)
    return _with_field(main, _BLOCK_OUTPUTS, builder)


def tosa_with_plain_variables(source: bytes) -> bytes:
    """Return a TOSA file that reads and writes its variables by IDENTITY, as the reference must."""
    file = bytearray(source)
    accesses = [TOSA_OPERATORS.index(kind) for kind in ("VARIABLE_READ", "VARIABLE_WRITE")]
    for region in _tables(_root(source), _TOSA_REGIONS):
        for block in _tables(region, _REGION_BLOCKS):
            for operator in _tables(block, _BLOCK_OPERATORS):
                # The first byte of an operator's code, and the same number for its attributes.
                fields = [operator.Offset(4 + 2 * slot) for slot in (0, 1)]
                if source[operator.Pos + fields[0]] in accesses:
                    for field in filter(None, fields):
                        file[operator.Pos + field] = TOSA_OPERATORS.index("IDENTITY")
    return bytes(file)


def _needs_rewriting(source: bytes, model: Model) -> bool:
    """Tell whether TFLite Micro would misread the file.

    It finds no buffer that is stored after the FlatBuffer, and infers no shape that the converter
    left out. A memory plan would let other tensors overwrite the new outputs.
    """
    root = root_table(source)
    stored_shapes = [
        table.columns(_GRAPH_TENSORS).numbers(_TENSOR_SHAPE, "i")
        for table in root.tables(_MODEL_GRAPHS)
    ]
    return (
        any(offset > 1 for offset in root.columns(_MODEL_BUFFERS).scalars(_BUFFER_OFFSET, "Q"))
        or stored_shapes != [[tensor.shape for tensor in each.tensors] for each in model.graphs]
        or any(tensor.dtype is DType.INT4 for graph in model.graphs for tensor in graph.tensors)
        or PLAN_METADATA in dict(model.metadata)
        or not model.graphs[0].outputs
    )


def _tables(table: flatbuffers.Table, slot: int) -> list[flatbuffers.Table]:
    field = table.Offset(4 + 2 * slot)
    start, count = (table.Vector(field), table.VectorLen(field)) if field else (0, 0)
    return [flatbuffers.Table(table.Bytes, table.Indirect(start + 4 * n)) for n in range(count)]


def _name(block: flatbuffers.Table) -> bytes:
    field = block.Offset(4 + 2 * _BLOCK_NAME)
    return bytes(block.String(block.Pos + field)) if field else b""


def _with_field(table: flatbuffers.Table, slot: int, builder: flatbuffers.Builder) -> bytes:
    """Return a table's file with one field replaced by the vector that `builder` has begun.

    An offset points forwards, so the new vector can follow all else.
    """
    builder.Finish(builder.EndVector())
    addition = bytes(builder.Output())
    file = bytearray(table.Bytes + bytes(-len(table.Bytes) % 4))
    field = table.Pos + table.Offset(4 + 2 * slot)
    struct.pack_into("<I", file, field, len(file) + _root(addition).Pos - field)
    return bytes(file + addition)


def _root(file: bytes) -> flatbuffers.Table:
    return flatbuffers.Table(file, struct.unpack_from("<I", file)[0])
