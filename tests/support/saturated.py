"""A network whose output hides what happens inside it, and ways to damage it."""

import numpy as np

from ethosuc.frontends.read import read_model
from ethosuc.outputs.tflite import write_model
from tests.support.builder import ModelBuilder

WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
LAYERS = 4


def saturated_network(dtype="int8"):
    """The first logit has a bias that makes the softmax give the same for every input."""
    b = ModelBuilder()
    per_channel = dtype != "uint8"
    x = b.conv2d(b.input((1, 12, 12, 3), dtype), 16, activation="RELU", per_channel=per_channel)
    x = b.depthwise_conv2d(x, stride=2, per_channel=per_channel)
    x = b.conv2d(b.unary("LOGISTIC", x), 24, kernel=1, per_channel=per_channel)
    x = b.reshape(b.max_pool(x, 3), (1, 96))
    logits = b.fully_connected(x, 8, scale=0.05 if dtype != "int16" else 0.0004)
    model = b.model(b.softmax(logits, beta=8.0))
    (graph,) = model.graphs
    index = graph.operators[-2].inputs[2]
    bias = graph.tensors[index]
    return _with_data(model, index, (np.array([4, *[-3] * 7]) / bias.scale).astype(bias.data.dtype))


def damaged(source, layer, kind):
    """Return the model with one layer's weights `shuffled`, or its second filter `negated`."""
    model = read_model(source)
    graph = model.graphs[0]
    operator = [each for each in graph.operators if each.kind in WEIGHTED][layer]
    tensor = graph.tensors[operator.inputs[1]]
    weights = tensor.data.copy()
    if kind == "shuffled":
        np.random.default_rng(0).shuffle(weights.reshape(-1))
    else:
        place = np.s_[..., 1] if operator.kind == "DEPTHWISE_CONV_2D" else 1
        negated = 2 * tensor.zero_point - weights[place].astype(int)
        weights[place] = negated.clip(tensor.dtype.minimum, tensor.dtype.maximum)
    return _with_data(model, operator.inputs[1], weights)


def _with_data(model, index, data):
    (graph,) = model.graphs
    tensors = list(graph.tensors)
    tensors[index] = tensors[index]._replace(data=data)
    return write_model(model._replace(graphs=(graph._replace(tensors=tuple(tensors)),)))
