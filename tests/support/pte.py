"""Builds ExecuTorch programs, from its schema and from what its Arm back end packs.

p = PteBuilder()
x, y = p.tensor((1, 8), "float32"), p.tensor((1, 8), "int8")
p.quantize(x, 0.1, 0, y)
p.delegate(npz_bytes, [y], [z])
p.build([x], [z])
"""

import io
import math
import struct

import flatbuffers
import numpy as np

TYPES = {"uint8": 0, "int8": 1, "int16": 2, "int32": 3, "int64": 4, "float32": 6, "bool": 11}
_PUT = {"b": "Int8", "B": "Uint8", "?": "Bool", "i": "Int32", "I": "Uint32"}
_PUT |= {"q": "Int64", "Q": "Uint64", "d": "Float64"}


def delegate_blob(npz, **more_blocks):
    """Return the blocks that ExecuTorch makes of a raw file."""
    with np.load(io.BytesIO(npz)) as raw:
        blocks = {
            "vela_bin_stream": b"",
            "cmd_data": raw["cmd_data"].tobytes(),
            "weight_data": raw["weight_data"].tobytes(),
            "scratch_size": struct.pack("<I", raw["scratch_shape"][0]),
            **more_blocks,
        }
        for side in "input", "output":
            rows = np.column_stack(
                [raw[f"{side}_{key}"] for key in ("shape", "elem_size", "offset", "region")]
            )
            blocks[f"{side}s"] = struct.pack("<i", len(rows)) + rows.astype("<i4").tobytes()
    return b"".join(
        struct.pack("<16sI12x", name.encode(), len(data)) + data + bytes(-len(data) % 16)
        for name, data in (blocks | {"vela_end_stream": b""}).items()
    )


def _write(out, value):
    """A table is a dictionary by slot, and a number or a vector of them comes with its type."""
    if isinstance(value, str):
        return out.CreateString(value)
    if isinstance(value, bytes):
        return out.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return out.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_write(out, each) for each in value]
        out.StartVector(4, len(items), 4)
        for item in reversed(items):
            out.PrependUOffsetTRelative(item)
        return out.EndVector()
    fields = {k: v if isinstance(v, tuple) else ("", _write(out, v)) for k, v in value.items()}
    out.StartObject(max(fields, default=0) + 1)
    for slot, (code, field) in fields.items():
        getattr(out, f"Prepend{_PUT.get(code, 'UOffsetTRelative')}Slot")(slot, field, None)
    return out.EndObject()


def _integers(values):
    return np.array(values, "<i4")


class PteBuilder:
    def __init__(self, in_segments=True):
        self.in_segments = in_segments
        self.constant_methods = {}
        self._values, self._kernels, self._delegates, self._instructions = [], [], [], []
        self._blobs, self._constants, self._offsets, self._memory_bytes = [], b"", [0], 0

    def value(self, value):
        if isinstance(value, list):
            kind, table = 7, {0: np.array([self.value(each) for each in value], "<i8")}
        else:
            kind, code = {type(None): (1, ""), int: (2, "q"), bool: (3, "?"), float: (4, "d")}[
                type(value)
            ]
            table = {0: (code, value)} if code else {}
        return self._add(kind, table)

    def tensors(self, indices):
        return self._add(10, {0: _integers(indices)})

    def tensor(self, shape, dtype, dim_order=None, data=None, view_of=None):
        order = bytes(dim_order or range(len(shape)))
        table = {0: ("b", TYPES[dtype]), 2: _integers(shape), 3: order}
        if data is not None:
            table[5] = "I", len(self._offsets)
            self._offsets.append(len(self._constants))
            self._constants += np.asarray(data, dtype).tobytes()
        elif view_of is not None:
            table[6] = self._values[view_of][1][6]
        else:
            table[6] = {0: ("I", 1), 1: ("I", self._memory_bytes)}
            self._memory_bytes += -(-math.prod(shape) * np.dtype(dtype).itemsize // 16) * 16
        return self._add(5, table)

    def _add(self, kind, table):
        self._values.append({0: ("B", kind), 1: table})
        return len(self._values) - 1

    def kernel(self, name, *arguments):
        """The last argument is the `out` tensor, which the call also returns."""
        self._kernels.append(dict(enumerate(name.partition(".")[::2])))
        call = {0: ("i", len(self._kernels) - 1), 1: _integers([*arguments, arguments[-1]])}
        self._instructions.append({0: ("B", 1), 1: call})
        return arguments[-1]

    def quantize(self, x, scale, zero_point, out):
        settings = map(self.value, (scale, zero_point, -128, 127, 1))
        return self.kernel("quantized_decomposed::quantize_per_tensor.out", x, *settings, out)

    def dequantize(self, x, scale, zero_point, out):
        settings = map(self.value, (scale, zero_point, -128, 127, 1, None))
        return self.kernel("quantized_decomposed::dequantize_per_tensor.out", x, *settings, out)

    def delegate(self, blob, inputs, outputs, flags="", backend="EthosUBackend"):
        self._blobs.append(blob)
        number = len(self._delegates)
        reference = {0: ("b", self.in_segments), 1: ("I", number + self.in_segments)}
        self._delegates.append({0: backend, 1: reference, 2: [{0: "compile_flags", 1: flags}]})
        call = {0: ("i", number), 1: _integers([*inputs, *outputs])}
        self._instructions.append({0: ("B", 2), 1: call})

    def build(self, inputs, outputs):
        method = {
            0: "forward",
            2: self._values,
            3: _integers(inputs),
            4: _integers(outputs),
            5: [{2: self._instructions}],
            6: self._kernels,
            7: self._delegates,
            8: np.array([0, self._memory_bytes], "<i8"),
        }
        methods = [self._constant_method(*each) for each in self.constant_methods.items()]
        segments, places = b"", []
        for data in self._constants, *(self._blobs if self.in_segments else ()):
            places.append({0: ("Q", len(segments)), 1: ("Q", len(data))})
            segments += data + bytes(-len(data) % 16)
        inline = [] if self.in_segments else [{0: blob} for blob in self._blobs]
        offsets = {0: ("I", 0), 1: np.array(self._offsets, "<u8")}
        out = flatbuffers.Builder()
        out.Finish(_write(out, {1: [*methods, method], 3: inline, 4: places, 5: offsets}), b"ET12")
        # The extended header goes in after the identifier, and moves all that follows.
        (root,), tables = struct.unpack_from("<I", out.Output()), bytes(out.Output()[8:])
        size_bytes = 40 + len(tables)
        start = size_bytes + -size_bytes % 128
        header = struct.pack("<I4s4sI3Q", root + 32, b"ET12", b"eh00", 32, size_bytes, start, 0)
        return (header + tables).ljust(start, b"\0") + segments

    @staticmethod
    def _constant_method(name, value):
        own = PteBuilder()
        own.value(value)
        return {0: name, 2: own._values, 4: _integers([0]), 5: [{}]}
