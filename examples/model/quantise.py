"""Turns a trained network into an int8 graph, as TFLite's converter would."""

import numpy as np
from network import KERNEL, forward

from ethosuc.graph.attributes import Factor, Fused, Window
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator, Quantization, Tensor

PIXELS = Quantization((float(np.float32(1 / 255)),), (-128,))
PROBABILITIES = Quantization((1 / 256,), (-128,))


def quantise_pixels(pictures):
    return (np.rint(pictures * 255) - 128).astype(np.int8)


def quantise(layers, pictures):
    """Return the model, with ranges that cover what the layers make of `pictures`."""
    _, *maps, average, logits = forward(layers, pictures)
    tensors, operators = [Tensor("picture", DType.INT8, (1, *pictures.shape[1:]), PIXELS)], []

    def append(kind, constants, result, attributes=None):
        first = len(tensors) - 1
        tensors.extend([*constants, result])
        inputs = tuple(range(first, len(tensors) - 1))
        operators.append(Operator(kind, inputs, (len(tensors) - 1,), attributes))

    for number, (layer, values) in enumerate(zip(layers, maps, strict=False)):
        name, shape = f"conv{number}", (len(layer.bias), KERNEL, KERNEL, -1)
        window = Window("VALID", (layer.stride, layer.stride), activation="RELU")
        constants = _parameters(name, layer, shape, tensors[-1].scale)
        append("CONV_2D", constants, _activation(name, values), window)
    axes = Tensor("axes", DType.INT32, (2,), data=np.array([1, 2], np.int32))
    append("MEAN", [axes], _activation("average", average))
    constants = _parameters("dense", layers[-1], layers[-1].weights.shape, tensors[-1].scale)
    append("FULLY_CONNECTED", constants, _activation("logits", logits), Fused())
    scores = Tensor("scores", DType.INT8, tensors[-1].shape, PROBABILITIES)
    append("SOFTMAX", [], scores, Factor(1.0))
    return Model((Graph("main", tuple(tensors), tuple(operators), (0,), (len(tensors) - 1,)),))


def _activation(name, values):
    low, high = min(values.min(), 0), values.max()
    scale = float(np.float32((high - low) / 255))
    quantization = Quantization((scale,), (round(float(-low) / scale) - 128,))
    return Tensor(name, DType.INT8, (1, *values.shape[1:]), quantization)


def _parameters(name, layer, shape, input_scale):
    """Return the weights and the bias. A convolution has a scale for each channel."""
    peaks = abs(layer.weights).max(1) if layer.stride else abs(layer.weights).max().reshape(1)
    scales = np.float32(peaks / 127)
    weights = np.rint(layer.weights / scales[:, None]).astype(np.int8).reshape(shape)
    bias_scales = scales * np.float32(input_scale)
    bias = np.rint(layer.bias / bias_scales).astype(np.int32)
    return _constant(f"{name}/weights", weights, scales), _constant(
        f"{name}/bias", bias, bias_scales
    )


def _constant(name, data, scales):
    quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales))
    return Tensor(name, DType(data.dtype.name), data.shape, quantization, data)
