"""The part of the model builder that knows tensors and graphs, but no arithmetic."""

from typing import NamedTuple

import numpy as np

from ethosuc.graph.attributes import Calls, Custom, VariableName
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Quantization, Tensor

QUANTISED = (DType.INT8, DType.UINT8, DType.INT16)
SAMPLES = 64


class Value(NamedTuple):
    """A tensor, with a sample of the real values that random inputs are likely to give it."""

    index: int
    tensor: Tensor
    typical: np.ndarray

    shape = property(lambda self: self.tensor.shape)
    dtype = property(lambda self: self.tensor.dtype)
    scale = property(lambda self: self.tensor.scale)
    zero_point = property(lambda self: self.tensor.zero_point)
    rank = property(lambda self: len(self.tensor.shape))


def calibrate(dtype, typical):
    """Return the scale and zero point with which `dtype` just covers the values, and zero."""
    low, high = min(float(typical.min()), 0.0), max(float(typical.max()), 0.0)
    high = high if high - low > 1e-4 else 1.0
    if dtype == DType.INT16:
        return max(-low, high) / 32767, 0
    scale = (high - low) / 255
    return scale, dtype.minimum + round(-low / scale)


class GraphBuilder:
    """Collects one graph. A `**result` takes any of `dtype`, `scale`, `zero_point` and `name`."""

    def __init__(self, seed=0, parent=None):
        self.random = parent.random if parent else np.random.default_rng(seed)
        self.subgraphs = parent.subgraphs if parent else []
        self.tensors, self.operators, self.inputs = [], [], []
        self.initial_values = []

    def tensor(
        self, shape, dtype, typical=None, *, scale=None, zero_point=None, name=None, **fields
    ):
        """Add a tensor. 8- and 16-bit ones are quantised to fit `typical`, unless `scale` is 0."""
        dtype = DType(dtype)
        typical = self.random.uniform(-2, 2, SAMPLES) if typical is None else np.ravel(typical)
        if len(typical) != SAMPLES:
            extremes = typical.min(initial=0), typical.max(initial=0)
            typical = np.append(np.resize(typical, SAMPLES - 2), extremes)
        typical = np.nan_to_num(typical.astype(float)).clip(-1e6, 1e6)
        if "quantization" not in fields and (scale or (scale is None and dtype in QUANTISED)):
            fitted = calibrate(dtype, typical) if dtype in QUANTISED else (1.0, 0)
            scale = float(np.float32(scale or fitted[0]))
            zero_point = fitted[1] if zero_point is None else int(zero_point)
            fields["quantization"] = Quantization((scale,), (zero_point,))
            low, high = dtype.minimum - zero_point, dtype.maximum - zero_point
            typical = typical.clip(scale * low, scale * high)
        index = len(self.tensors)
        shape = tuple(int(size) for size in shape)
        self.tensors.append(Tensor(name or f"t{index}", dtype, shape, **fields))
        return Value(index, self.tensors[-1], typical)

    def input(self, shape, dtype="int8", **result):
        """Add a graph input. With neither scale nor zero point it spans about -2 to 2."""
        value = self.tensor(shape, dtype, **result)
        if value.tensor.quantization and value.dtype in QUANTISED:
            stored = self.random.uniform(value.dtype.minimum, value.dtype.maximum, SAMPLES)
            value = value._replace(typical=value.scale * (stored - value.zero_point))
        self.inputs.append(value.index)
        return value

    def constant(self, data, dtype="int32", *, scale=0, zero_point=0, **fields):
        """Add a constant with exactly these stored values; plain numbers unless given a scale."""
        data = np.array(data, DType(dtype).value)
        real = (data.astype(float) - zero_point) * (scale or 1)
        return self.tensor(
            data.shape, dtype, real, scale=scale, zero_point=zero_point, data=data, **fields
        )

    def random_constant(self, shape, dtype="int8", *, low=-2.0, high=2.0, **result):
        """Add a quantised constant whose real values are uniform between `low` and `high`."""
        dtype = DType(dtype)
        scale, zero_point = calibrate(dtype, np.array([low, high]))
        result = {"scale": scale, "zero_point": zero_point, **result}
        stored = np.rint(self.random.uniform(low, high, shape) / result["scale"])
        stored = np.clip(stored + result["zero_point"], dtype.minimum, dtype.maximum)
        return self.constant(stored, dtype, **result)

    def state(self, shape, dtype="int8", typical=None, **result):
        """Add an `is_variable` tensor, as LSTM and SVDF keep."""
        return self.tensor(shape, dtype, typical, state=len(self.tensors), **result)

    def like(self, value, shape=None, **result):
        """Add a tensor with the type and quantisation of `value`."""
        same = {"scale": value.scale if value.tensor.quantization else 0}
        same |= {"dtype": value.dtype, "zero_point": value.zero_point}
        shape = value.shape if shape is None else shape
        return self.tensor(shape, typical=value.typical, **(same | result))

    def operator(self, kind, inputs, outputs, attributes=None, intermediates=()):
        """Add any operator, and return `outputs`: a value or a list. None leaves out an input."""
        results = [outputs] if isinstance(outputs, Value) else outputs
        self.operators.append(
            Operator(
                kind,
                tuple(ABSENT if value is None else value.index for value in inputs),
                tuple(value.index for value in results),
                attributes,
                tuple(value.index for value in intermediates),
            )
        )
        return outputs

    def custom(self, code, *inputs, options=b"", **result):
        """Add a third-party operator whose result is like its first input."""
        return self.operator(
            "CUSTOM", inputs, self.like(inputs[0], **result), Custom(code, options)
        )

    def variable(self, name, like=None, initial=None):
        """Return a resource variable's handle. CALL_ONCE stores `initial`, quantised as `like`."""
        if initial is not None:
            self.initial_values.append((name, like, initial))
        handle = self.tensor((), "resource")
        return self.operator("VAR_HANDLE", [], handle, VariableName("", name))

    def read_variable(self, handle, like, shape=None):
        return self.operator("READ_VARIABLE", [handle], self.like(like, shape))

    def assign_variable(self, handle, value):
        self.operator("ASSIGN_VARIABLE", [handle, value], [])

    def subgraph(self, function, arguments):
        """Build `function(builder, *values)` as a graph; return its number and its outputs."""
        inner = type(self)(parent=self)
        values = [inner.like(argument) for argument in arguments]
        inner.inputs = [value.index for value in values]
        outputs = function(inner, *values)
        outputs = [outputs] if isinstance(outputs, Value) else list(outputs or ())
        self.subgraphs.append(inner.graph(f"graph{len(self.subgraphs) + 1}", outputs))
        return len(self.subgraphs), outputs

    def while_loop(self, condition, body, values):
        """Add WHILE. The body must return values quantised as its arguments are."""
        graphs = self.subgraph(condition, values)[0], self.subgraph(body, values)[0]
        return self.operator("WHILE", values, [self.like(v) for v in values], Calls(graphs))

    def if_else(self, condition, then_branch, else_branch, values):
        """Add IF. Both branches must return values of the same shapes and quantisation."""
        then_graph, results = self.subgraph(then_branch, values)
        graphs = then_graph, self.subgraph(else_branch, values)[0]
        outputs = [self.like(result) for result in results]
        return self.operator("IF", [condition, *values], outputs, Calls(graphs))

    def graph(self, name, outputs):
        indices = tuple(value.index for value in outputs)
        return Graph(name, tuple(self.tensors), tuple(self.operators), tuple(self.inputs), indices)

    def model(self, *outputs):
        """Return the `Model` with these outputs."""
        main, others = self.graph("main", outputs), tuple(self.subgraphs)
        if self.initial_values:
            others += (self._initialiser(),)
            call = Operator("CALL_ONCE", (), (), Calls((len(others),)))
            main = main._replace(operators=(call, *main.operators))
        return Model((main, *others))

    def build(self, *outputs):
        """Return the bytes of the .tflite file with these outputs."""
        from ethosuc.outputs.tflite import write_model

        return write_model(self.model(*outputs))

    def _initialiser(self):
        inner = GraphBuilder(parent=self)
        for name, like, initial in self.initial_values:
            scale = like.scale if like.tensor.quantization else 0
            data = inner.constant(initial, like.dtype, scale=scale, zero_point=like.zero_point)
            inner.assign_variable(inner.variable(name), data)
        return inner.graph("initialise", [])
