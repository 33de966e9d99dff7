"""Small networks, each of which leans on another part of the scheduler."""

from tests.support.builder import ModelBuilder


def inverted_residuals(size=48):
    b = ModelBuilder(seed=1)
    x = b.conv2d(b.input((1, size, size, 3)), 16, kernel=3, stride=2, activation="RELU6")
    for channels, stride in (16, 1), (24, 2), (24, 1):
        y = b.conv2d(x, 96, kernel=1, activation="RELU6")
        y = b.depthwise_conv2d(y, kernel=3, stride=stride, activation="RELU6")
        y = b.conv2d(y, channels, kernel=1)
        x = b.add(x, y) if stride == 1 else y
    return b.build(b.fully_connected(b.mean(x), 10))


def separable_stack():
    b = ModelBuilder(seed=2)
    x = b.conv2d(b.input((1, 96, 96, 1)), 8, stride=2, activation="RELU")
    for channels, stride in (16, 1), (32, 2), (64, 2), (128, 2), (128, 1), (256, 2):
        x = b.conv2d(b.depthwise_conv2d(x, stride=stride), channels, kernel=1, activation="RELU")
    return b.build(b.softmax(b.fully_connected(b.mean(x), 2)))


def residuals():
    b = ModelBuilder(seed=3)
    x = b.conv2d(b.input((1, 32, 32, 3)), 16, activation="RELU")
    for channels in 32, 64:
        y = b.conv2d(b.conv2d(x, channels, stride=2, activation="RELU"), channels)
        x = b.add(b.conv2d(x, channels, kernel=1, stride=2), y, activation="RELU")
    return b.build(b.fully_connected(b.mean(x), 10))


def keyword_spotter():
    b = ModelBuilder(seed=4)
    x = b.conv2d(b.input((1, 49, 10, 1)), 64, kernel=(10, 4), stride=2, activation="RELU")
    for _ in range(3):
        x = b.conv2d(b.depthwise_conv2d(x, activation="RELU"), 64, kernel=1, activation="RELU")
    return b.build(b.softmax(b.fully_connected(b.mean(x), 12)))


def autoencoder():
    b = ModelBuilder(seed=5)
    x = b.input((1, 320))
    for units in 128, 8, 128, 320:
        x = b.fully_connected(x, units, activation="RELU")
    return b.build(x)


def u_net():
    b = ModelBuilder(seed=6)
    skip = b.conv2d(b.input((1, 48, 48, 3)), 16, activation="RELU")
    x = b.resize_nearest(b.conv2d(b.max_pool(skip), 32, activation="RELU"), (48, 48))
    return b.build(b.conv2d(b.concatenation([b.match(x, skip), skip]), 2))


def segmenter():
    b = ModelBuilder(seed=7)
    x = b.conv2d(b.conv2d(b.input((1, 64, 64, 3)), 16, stride=2), 12, stride=2)
    return b.build(b.arg_max(b.resize_bilinear(x, (64, 64), half_pixel_centers=True)))


def squeeze_and_excite():
    b = ModelBuilder(seed=8)
    x = b.unary("HARD_SWISH", b.conv2d(b.input((1, 40, 40, 8)), 48, kernel=1))
    x = b.depthwise_conv2d(x, kernel=5, stride=2)
    gate = b.conv2d(b.conv2d(b.mean(x, keep_dims=True), 12, kernel=1), 48, kernel=1)
    return b.build(b.conv2d(b.mul(x, b.unary("LOGISTIC", gate)), 16, kernel=1))


def dilated_sequence():
    b = ModelBuilder(seed=9)
    x = b.conv2d(b.input((1, 1, 400, 4)), 32, kernel=(1, 3))
    for dilation in 1, 2, 4, 8:
        x = b.add(x, b.conv2d(x, 32, kernel=(1, 3), dilation=(1, dilation), activation="RELU"))
    return b.build(b.mean(x))


def attention(tokens=48):
    b = ModelBuilder(seed=10)
    x = b.input((1, tokens, 32))
    query, key, value = (b.fully_connected(x, 32, keep_dims=True) for _ in range(3))
    mixed = b.batch_matmul(b.softmax(b.batch_matmul(query, key, adjoint_y=True)), value)
    return b.build(b.add(x, b.fully_connected(mixed, 32, keep_dims=True)))


def recurrent():
    b = ModelBuilder(seed=11)
    return b.build(b.lstm(b.input((1, 6, 24)), 32))


def float_edged():
    b = ModelBuilder(seed=12)
    x = b.conv2d(b.quantize(b.input((1, 32, 32, 3), "float32")), 16, stride=2)
    return b.build(b.dequantize(b.conv2d(b.depthwise_conv2d(x), 4, kernel=1)))


NETWORKS = (
    inverted_residuals,
    separable_stack,
    residuals,
    keyword_spotter,
    autoencoder,
    u_net,
    segmenter,
    squeeze_and_excite,
    dilated_sequence,
    attention,
    recurrent,
    float_edged,
)
