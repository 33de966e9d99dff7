"""Reports give each layer's shapes, and its place in the user's model."""

import json

import pytest

from ethosuc import Options, compile_model
from tests.support.builder import ModelBuilder

LIBRARY = "/venv/lib/python3.11/site-packages"


def reports(data):
    files = compile_model(data, "ethos-u55-128", Options(emit=("json", "html"))).files
    return json.loads(files["model.json"])["layers"], files["model.html"].decode()


def located(location):
    """Return a TOSA convolution whose operators all have this location."""
    from tests.support.tosa_builder import TosaBuilder, ts

    class Located(TosaBuilder):
        def emit(self, kind, inputs, out, *settings):
            op, attribute = getattr(ts.Op, kind), ts.TosaSerializerAttribute()
            attribute.setAttribute(op, *settings)
            names, place = [each.name for each in inputs], ts.TosaOpLocation()
            place.text = location
            self._file.addOperator(op, names, [out.name], attribute, place)
            return out

    b = Located(seed=1)
    return b.build(b.rescale(b.conv2d(b.input((1, 8, 8, 4)), 8), 2**-9, "int8"))


def from_executorch(modules, *frames):
    trace = [line for path in frames for line in (f'  File "{path}", line 12, in f', "    y = x")]
    return json.dumps({"torch_info": {"stack_trace": trace, "nn_module_stack": modules}})


def test_each_layer_has_its_own_shapes_even_without_a_name():
    b = ModelBuilder(seed=1)
    x = b.conv2d(b.input((1, 12, 10, 3)), 8, stride=2, name="same")
    layers, page = reports(b.build(b.mul(b.max_pool(x), b.input((8,)), name="same")))
    keys = "operator", "input_shapes", "weights_shape", "output_shape", "location"
    assert [[layer[key] for key in keys] for layer in layers] == [
        ["CONV_2D", [[1, 12, 10, 3]], [8, 3, 3, 3], [1, 6, 5, 8], None],
        ["MAX_POOL_2D", [[1, 6, 5, 8]], None, [1, 3, 2, 8], None],
        ["MUL", [[1, 3, 2, 8], [8]], None, [1, 3, 2, 8], None],
    ]
    assert "1x12x10x3 → 1x6x5x8" in page and "weights 8x3x3x3" in page


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (
            from_executorch(
                {"a": ["", "__main__.Net"], "b": ["body.3", "torch.nn.modules.conv.Conv2d"]},
                "/home/ada/net.py",
                f"{LIBRARY}/torch/nn/modules/conv.py",
                f"{LIBRARY}/executorch/backends/arm/_passes/insert_rescales_pass.py",
            ),
            "body.3 (Conv2d) at net.py:12",
        ),
        (from_executorch({"a": ["", "__main__.Net"]}, r"C:\work\net.py"), "Net at net.py:12"),
        (from_executorch("No module stack trace available"), None),
        (from_executorch({"a": 7}), None),
        ('{"torch_info": [', None),
        ('loc(fused["<b>dense/MatMul", "dense/BiasAdd"])', "<b>dense/MatMul"),
        ('loc("net.mlir":7:3)', "net.mlir:7"),
        ("loc(unknown)", None),
    ],
)
def test_a_layer_has_the_location_that_its_tosa_file_records(location, expected):
    (layer,), page = reports(located(location))
    assert (layer["location"], layer["weights_shape"]) == (expected, [8, 3, 3, 4])
    assert (expected or "").replace("<b>", "&lt;b&gt;") in page
