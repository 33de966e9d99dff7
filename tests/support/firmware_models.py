"""Small whole models for the firmware tests, as .tflite bytes."""

import numpy as np
from flatbuffers import flexbuffers

from ethosuc.graph.attributes import Custom
from tests.support.builder import ModelBuilder

ANCHORS, CLASSES = 400, 21
_DETECTOR = {
    **{"max_detections": 12, "max_classes_per_detection": 1, "num_classes": CLASSES},
    **{"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4},
    **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
}


def plain():
    """Wholly on the NPU."""
    b = ModelBuilder(seed=1)
    x = b.conv2d(b.input((1, 12, 12, 3)), 16, activation="RELU")
    return b.build(b.fully_connected(b.mean(b.conv2d(x, 16, stride=2)), 5))


def float_edged():
    """Two NPU jobs, with float operators before, between and after them."""
    b = ModelBuilder(seed=2)
    x = b.dequantize(b.conv2d(b.quantize(b.input((1, 8, 8, 3), "float32")), 4))
    x = b.mul(x, b.input((4,), "float32"))
    return b.build(b.dequantize(b.conv2d(b.quantize(x), 6, stride=2)))


def streaming(seed=3):
    """A convolution over the last four inputs, which start as values of CALL_ONCE's choosing."""
    b = ModelBuilder(seed)
    x = b.input((1, 1, 1, 8), zero_point=5)
    handle = b.variable("past", x, np.arange(24).reshape(1, 3, 1, 8))
    window = b.concatenation([b.read_variable(handle, x, (1, 3, 1, 8)), x], 1)
    b.assign_variable(handle, b.slice(window, (0, 1, 0, 0), (1, 3, 1, 8)))
    return b.build(b.conv2d(window, 8, (4, 1), padding="VALID"))


def recurrent():
    """An LSTM, whose state starts at a zero point."""
    b = ModelBuilder(seed=4)
    return b.build(b.lstm(b.input((1, 2, 6)), 8))


def coarse_filter_bank():
    b = ModelBuilder()
    x = b.svdf(b.input((1, 12)), 7, state_dtype="int8", state_zero_point=90)
    return b.build(b.fully_connected(x, 3))


def filter_bank():
    """Two SVDFs, with each width of state."""
    b = ModelBuilder(seed=4)
    x = b.svdf(b.input((2, 9)), 6, memory=5, rank=2, bias=False)
    return b.build(b.svdf(x, 4, state_dtype="int8"))


def control_flow():
    """A WHILE whose body has an NPU job, and an IF with another in each branch."""

    def body(b, count, x, flag):
        branches = (
            lambda b, x, kernel=kernel: b.match(b.conv2d(x, 4, kernel), x) for kernel in (1, 3)
        )
        (y,) = b.if_else(flag, *branches, [b.match(b.unary("TANH", x), x)])
        return b.add(count, b.constant([1])), y, b.compare("LOGICAL_NOT", flag)

    b = ModelBuilder(seed=5)
    values = b.constant([0]), b.input((1, 4, 4, 4)), b.input((1,), "bool")
    results = b.while_loop(
        lambda b, count, *_: b.compare("LESS", count, b.constant([3])), body, values
    )
    return b.build(*results)


def detector(dtype, settings, dequantised=False):
    b = ModelBuilder(seed=1)
    unit = {"scale": 1 / 256, "zero_point": 0} if dtype != "float32" else {}
    places = np.hstack([b.random.uniform(*span, (ANCHORS, 2)) for span in ((0, 0.99), (0.2, 0.6))])
    is_real = dequantised or not unit
    anchors = b.constant(places, "float32") if is_real else b.constant(places * 256, dtype, **unit)
    inputs = [b.input((1, ANCHORS, 4), dtype), b.input((1, ANCHORS, CLASSES + 1), dtype, **unit)]
    inputs = [b.dequantize(x) if dequantised else x for x in inputs]
    outputs = [b.tensor((), "float32") for _ in range(4)]
    options = Custom("TFLite_Detection_PostProcess", bytes(flexbuffers.Dumps(_DETECTOR | settings)))
    return b.build(*b.operator("CUSTOM", [*inputs, anchors], outputs, options))
