"""The generated models of `sweep.py`: single layers of many shapes, and random networks."""

import itertools
import random

from tests.support.builder import ModelBuilder


def _one_layer(method, shape, *arguments, dtype="int8", **keywords):
    settings = [*map(str, arguments), *(f"{key}={value}" for key, value in keywords.items())]
    name = " ".join([method, dtype, "x".join(map(str, shape)), *settings]).replace(", ", ",")

    def build():
        builder = ModelBuilder()
        layer = getattr(builder, method)
        return builder.build(layer(builder.input(shape, dtype), *arguments, **keywords))

    return name, build


def _image_layers():
    for size, depth in (96, 3), (32, 16), (14, 96):
        shape = 1, size, size, depth
        for kernel, stride in (1, 2), (3, 1), (3, 2), (5, 3), (4, 4), (7, 4), (8, 8), ((1, 7), 1):
            yield _one_layer("conv2d", shape, 32, kernel, stride)
            yield _one_layer("depthwise_conv2d", shape, kernel, stride)
        for dilation in 2, 3, 4, 6, 12:
            yield _one_layer("conv2d", shape, 32, 3, dilation=dilation)
            yield _one_layer("depthwise_conv2d", shape, 3, dilation=dilation)
        for pool, (kernel, stride) in itertools.product(
            ("max_pool", "average_pool"), ((2, 2), (3, 1), (4, 4), (5, 4), (8, 8), (13, 1))
        ):
            yield _one_layer(pool, shape, kernel, stride, "VALID" if kernel == stride else "SAME")
        for kernel, stride in (2, 2), (3, 2), (4, 2), (3, 1):
            yield _one_layer("transpose_conv", shape, 16, kernel, stride)
        yield _one_layer("depthwise_conv2d", shape, 3, multiplier=2)
        yield _one_layer("conv2d", shape, 32, 3, dtype="int16")
        for method in "prelu", "mean", "arg_max", "softmax":
            yield _one_layer(method, shape)
    for shape, factor in itertools.product(((1, 16, 16, 2), (1, 12, 12, 40)), (2, 4, 8)):
        for method in "resize_bilinear", "resize_nearest":
            size = shape[1] * factor
            yield _one_layer(method, shape, (size, size))
            yield _one_layer(method, shape, (size, size), half_pixel_centers=True)
            yield _one_layer(method, shape, (size - factor + 1,) * 2, align_corners=True)


def _sequence_layers():
    for (length, depth), along in itertools.product(((49, 40), (256, 64), (1000, 16)), (1, -1)):
        shape = 1, *(1, length)[::along], depth
        for taps, dilation in (3, 1), (3, 2), (3, 4), (3, 5), (2, 16), (3, 32), (9, 8):
            kernel, spacing = (1, taps)[::along], (1, dilation)[::along]
            yield _one_layer("conv2d", shape, depth, kernel, dilation=spacing)
            yield _one_layer("depthwise_conv2d", shape, kernel, dilation=spacing)
        for taps, step in (4, 4), (16, 8):
            kernel, stride = (1, taps)[::along], (1, step)[::along]
            yield _one_layer("conv2d", shape, depth, kernel, stride)
            yield _one_layer("depthwise_conv2d", shape, kernel, stride)
            yield _one_layer("max_pool", shape, kernel, stride)
            yield _one_layer("average_pool", shape, kernel, stride)
    for steps, depth, units in (1, 16, 16), (4, 24, 32), (25, 40, 64), (49, 10, 128):
        yield _one_layer("lstm", (1, steps, depth), units)
    for rows, depth in itertools.product((1, 7, 64, 197), (10, 197, 1000)):
        yield _one_layer("softmax", (rows, depth))
        yield _one_layer("softmax", (rows, depth), dtype="int16")
        yield _one_layer("arg_max", (rows, depth))
        yield _one_layer("fully_connected", (rows, depth), 64)


def layers():
    """Return the name of each one-layer model, and a function that builds it."""
    return [*_image_layers(), *_sequence_layers()]


class _Network(ModelBuilder):
    """Builds a random network out of the blocks that published ones are made of."""

    def __init__(self, seed):
        super().__init__(seed)
        self.dice = random.Random(seed)
        self.dtype = self.pick(*["int8"] * 7, "int16")
        self.nonlinearity = self.pick("RELU", "RELU", "RELU6", "HARD_SWISH", "LEAKY_RELU", "PRELU")

    def pick(self, *choices):
        return self.dice.choice(choices)

    def activated(self, layer, x, *arguments, **keywords):
        if self.nonlinearity in ("RELU", "RELU6"):
            return layer(x, *arguments, activation=self.nonlinearity, **keywords)
        y = layer(x, *arguments, **keywords)
        if self.nonlinearity == "PRELU" and self.dtype == "int8":
            return self.prelu(y)
        if self.nonlinearity == "HARD_SWISH" and self.dtype == "int8":
            return self.unary("HARD_SWISH", y)
        return self.leaky_relu(y)

    def classes(self, x):
        y = self.fully_connected(x, self.pick(2, 3, 10, 12, 35, 100))
        return self.softmax(y) if self.pick(True, True, False) else y

    def image_block(self, x):
        depth, size = x.shape[3], min(x.shape[1:3])
        wider = min(self.pick(depth, depth, depth + 8, 2 * depth), 160)
        stride, kernel = self.pick(1, 1, 2) if size > 4 else 1, self.pick(3, 3, 3, 5)
        match self.dice.randrange(8):
            case 0:
                y = self.activated(self.depthwise_conv2d, x, kernel, stride)
                return self.activated(self.conv2d, y, wider, 1)
            case 1:
                y = self.activated(self.conv2d, x, depth * self.pick(2, 4, 6), 1)
                y = self.conv2d(self.activated(self.depthwise_conv2d, y, kernel, stride), depth, 1)
                return self.add(x, y) if stride == 1 else y
            case 2:
                return self.add(x, self.conv2d(self.activated(self.conv2d, x, depth), depth))
            case 3:
                gate = self.conv2d(self.mean(x, keep_dims=True), max(depth // 4, 4), 1)
                return self.mul(x, self.unary("LOGISTIC", self.conv2d(gate, depth, 1)))
            case 4:
                return self.activated(self.conv2d, x, wider, dilation=self.pick(2, 3, 4, 6))
            case 5 if size >= 4:
                return self.pick(self.max_pool, self.average_pool)(x, self.pick(2, 2, 3, 4))
            case 6:
                y = self.conv2d(x, wider // 2, 1)
                return self.concatenation([y, self.match(self.conv2d(x, wider // 2, kernel), y)])
        return self.activated(self.conv2d, x, wider, self.pick(1, 3, 3, (1, 5), (7, 1)), stride)

    def image_model(self):
        size = self.pick(24, 28, 32, 48, 64, 96)
        x = self.input((1, size, self.pick(size, size, 40), self.pick(1, 3, 3)), self.dtype)
        stem = self.pick((3, 1), (3, 2), (3, 2), (5, 2), (7, 2), (4, 4))
        x = self.activated(self.conv2d, x, self.pick(8, 12, 16, 24, 32), *stem)
        for _ in range(self.dice.randint(2, 7)):
            x = self.image_block(x)
        if self.pick(True, True, False):
            return self.classes(self.mean(x))
        factor, x = self.pick(2, 2, 4), self.conv2d(x, self.pick(2, 8, 21), 1)
        larger = [factor * side for side in x.shape[1:3]]
        match self.dice.randrange(4):
            case 0:
                return self.conv2d(self.resize_nearest(x, larger), 4)
            case 1:
                return self.transpose_conv(x, 4, self.pick(2, 3, 4))
            case 2:
                return self.arg_max(self.resize_bilinear(x, larger))
        return self.resize_bilinear(x, larger, half_pixel_centers=True)

    def sequence_model(self):
        along = self.pick(1, 1, -1)
        shape = 1, *(1, self.pick(32, 49, 100, 128, 250, 512))[::along], self.pick(1, 3, 13, 40)
        depth, taps = self.pick(16, 24, 32, 64, 96), (1, self.pick(2, 3, 3, 5, 9))[::along]
        stride = (1, self.pick(1, 1, 2, 4))[::along]
        x = self.activated(self.conv2d, self.input(shape, self.dtype), depth, taps, stride)
        growth, separable = self.pick(1, 2, 2, 3), self.pick(True, False)
        for level in range(self.dice.randint(2, 5)):
            dilation = (1, growth**level)[::along]
            if separable:
                y = self.depthwise_conv2d(x, taps, dilation=dilation)
                y = self.activated(self.conv2d, y, depth, 1)
            else:
                y = self.activated(self.conv2d, x, depth, taps, dilation=dilation)
            x = self.pick(lambda x, y: y, self.add)(x, y)
            if max(x.shape[1:3]) >= 32 and self.dice.random() < 0.2:
                x = self.max_pool(x, (1, self.pick(2, 4))[::along])
        return self.classes(self.mean(x))

    def dense_model(self):
        x = self.input((self.pick(1, 1, 1, 4), self.pick(6, 33, 128, 490, 640)), self.dtype)
        for _ in range(self.dice.randint(1, 5)):
            x = self.activated(self.fully_connected, x, self.pick(8, 20, 64, 128, 256))
        return self.classes(x)

    def recurrent_model(self):
        x = self.input((1, self.pick(1, 3, 8, 16, 30), self.pick(3, 10, 28, 40)))
        for _ in range(self.pick(1, 1, 2)):
            x = self.lstm(x, self.pick(8, 20, 32, 64, 96))
        return self.classes(self.reshape(x, (1, x.tensor.elements)))

    def attention_model(self):
        tokens, heads, depth = self.pick(8, 17, 49, 64, 98), self.pick(1, 2, 4), self.pick(16, 32)
        x = self.input((1, tokens, heads * depth))
        for _ in range(self.pick(1, 2)):
            parts = [self.fully_connected(x, heads * depth, keep_dims=True) for _ in range(3)]
            query, key, value = (
                self.transpose(self.reshape(part, (1, tokens, heads, depth)), (0, 2, 1, 3))
                for part in parts
            )
            shares = self.softmax(self.batch_matmul(query, key, adjoint_y=True))
            mixed = self.transpose(self.batch_matmul(shares, value), (0, 2, 1, 3))
            x = self.add(x, self.reshape(mixed, x.shape))
            y = self.fully_connected(x, 2 * x.shape[2], "RELU", keep_dims=True)
            x = self.add(x, self.fully_connected(y, x.shape[2], keep_dims=True))
        return self.classes(self.mean(x, (1,)))


def random_network(seed):
    """Return a network for images, sequences, vectors or tokens."""
    network = _Network(seed)
    kinds = [network.image_model] * 5 + [network.sequence_model] * 2
    kinds += [network.dense_model, network.recurrent_model, network.attention_model]
    return network.build(network.pick(*kinds)())
