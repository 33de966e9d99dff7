"""A small convolutional classifier in NumPy: 3x3 convolutions, an average, then a dense layer."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

KERNEL = 3
BATCH = 64


class Layer(NamedTuple):
    weights: np.ndarray  # A row for each output channel.
    bias: np.ndarray
    stride: int  # Of a convolution.


def create(random, convolutions, classes):
    """`convolutions` holds the channels and the stride of each."""
    layers, depth = [], 1
    for channels, stride in (*convolutions, (classes, 0)):
        fan_in = depth * KERNEL**2 if stride else depth
        weights = random.normal(0, np.sqrt(2 / fan_in), (channels, fan_in))
        layers.append(Layer(weights.astype(np.float32), np.zeros(channels, np.float32), stride))
        depth = channels
    return layers


def forward(layers, pictures):
    """Return the pictures, each convolution's result, their average and the logits."""
    results = [pictures]
    for weights, bias, stride in layers[:-1]:
        results.append(np.maximum(_patches(results[-1], stride) @ weights.T + bias, 0))
    average = results[-1].mean((1, 2))
    return [*results, average, average @ layers[-1].weights.T + layers[-1].bias]


def train(random, layers, draw, steps):
    """Minimise the cross-entropy by Adam, on fresh pictures at every step."""
    parameters = [array for layer in layers for array in layer[:2]]
    means, squares = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    for step in range(1, steps + 1):
        rate = 0.01 * min(1, 2 - 2 * step / steps) * np.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        gradients = _gradients(layers, *draw(random, BATCH))
        for array, gradient, mean, square in zip(
            parameters, gradients, means, squares, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            array -= rate * mean / (np.sqrt(square) + 1e-8)


def _patches(x, stride):
    windows = sliding_window_view(x, (KERNEL, KERNEL), (1, 2))[:, ::stride, ::stride]
    return windows.transpose(0, 1, 2, 4, 5, 3).reshape(*windows.shape[:3], -1)


def _gradients(layers, pictures, labels):
    *maps, average, logits = forward(layers, pictures)
    error = np.exp(logits - logits.max(1, keepdims=True))
    error /= error.sum(1, keepdims=True)
    error[np.arange(len(labels)), labels] -= 1
    gradients = [error.T @ average, error.sum(0)]
    error = (error @ layers[-1].weights)[:, None, None] / np.float32(maps[-1][0, :, :, 0].size)
    for number, (weights, _, stride) in reversed(list(enumerate(layers[:-1]))):
        error = error * (maps[number + 1] > 0)
        rows = error.reshape(-1, len(weights))
        patches = _patches(maps[number], stride).reshape(len(rows), -1)
        gradients[:0] = rows.T @ patches, rows.sum(0)
        spread = (rows @ weights).reshape(*error.shape[:3], KERNEL, KERNEL, -1)
        reach = error.shape[1] * stride
        error = np.zeros_like(maps[number])
        for y, x in np.ndindex(KERNEL, KERNEL):
            error[:, y : y + reach : stride, x : x + reach : stride] += spread[:, :, :, y, x]
    return gradients
