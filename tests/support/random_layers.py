"""The layers of random graphs that take images.

Each takes the graph and a value, and returns a new value of the same type, or None if it does not
suit that value. They keep to what the reference kernels accept.
"""

import math

from ethosuc.graph.dtype import DType

INT8, UINT8, INT16 = DType.INT8, DType.UINT8, DType.INT16


def registrar(layers, usual_ranks):
    """Return a decorator that puts a layer into a list, as many times as its weight."""

    def layer(weight, *, types=(INT8, UINT8, INT16), ranks=usual_ranks):
        return lambda function: layers.extend([(function, types, ranks)] * weight) or function

    return layer


IMAGE_LAYERS = []
layer = registrar(IMAGE_LAYERS, (4,))


def _window(g, x, dilations=(1, 1, 1, 1, 1, 2, 2, 3)):
    kernel = g.pair(1, 1, 2, 3, 3, 3, 3, 4, 5, 7, 9)
    stride = g.pair(1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4)
    dilation = g.pair(*dilations)
    fits = all((k - 1) * d < n for k, d, n in zip(kernel, dilation, x.shape[1:3], strict=True))
    padding = g.pick("SAME", "SAME", "VALID") if fits else "SAME"
    return {"stride": stride, "padding": padding, "activation": g.activation()}, kernel, dilation


def bias_type(g, x):
    return "int32" if x.dtype is INT16 and g.chance(0.15) else True


@layer(6)
def convolution(g, x):
    window, kernel, dilation = _window(g, x)
    groups = g.pick(*g.divisors(x.shape[3])[:4]) if g.chance(0.1) else 1
    channels = groups * max(g.channels(x) // groups, 1)
    if math.prod(kernel) * x.shape[3] * channels > 30_000:
        return None
    settings = {"dilation": dilation, "groups": groups, "per_channel": g.chance(0.8)}
    return g.conv2d(x, channels, kernel, bias=bias_type(g, x), **window, **settings)


@layer(5)
def pointwise(g, x):
    return g.conv2d(x, g.channels(x), 1, activation=g.activation())


@layer(5)
def depthwise(g, x):
    window, kernel, dilation = _window(g, x)
    multiplier = g.pick(1, 1, 1, 1, 2, 3, 8) if g.has_room(x, 8) else 1
    return g.depthwise_conv2d(x, kernel, dilation=dilation, multiplier=multiplier, **window)


@layer(1)
def transposed(g, x):
    stride = g.pair(1, 2, 2, 2, 3)
    channels = g.between(1, 12)
    if not g.has_room(x, math.prod(stride) * channels / x.shape[3]):
        return None
    return g.transpose_conv(x, channels, g.pair(1, 2, 3, 3, 4, 5), stride, g.pick("SAME", "VALID"))


@layer(3)
def pool(g, x):
    window, kernel, _ = _window(g, x, dilations=(1,))
    return g.pick(g.max_pool, g.average_pool)(x, kernel, **window)


@layer(4)
def residual(g, x):
    y = g.conv2d(x, g.channels(x), g.pick(1, 1, 3), activation=g.activation())
    if g.chance(0.7):
        y = g.depthwise_conv2d(y, g.pick(3, 3, 5), activation=g.activation())
    return g.add(*g.shuffled([x, g.conv2d(y, x.shape[3], 1)]), g.activation())


@layer(2)
def branches(g, x):
    makers = [
        lambda: x,
        lambda: g.conv2d(x, g.between(1, 20), g.pick(1, 3), scale=x.scale, zero_point=x.zero_point),
        lambda: g.max_pool(x, 3, 1, "SAME"),
    ]
    parts = [g.pick(*makers)() for _ in range(g.between(2, 3))]
    return g.concatenation(parts, 3) if g.has_room(x, 3) else None


@layer(1)
def squeeze_and_excite(g, x):
    gate = g.conv2d(g.mean(x, keep_dims=True), x.shape[3], 1)
    return g.mul(x, g.unary("LOGISTIC", gate))


@layer(2)
def spatial_pad(g, x):
    return g.pad(x, [(0, 0), g.pair(0, 1, 1, 2), g.pair(0, 1, 1, 2), (0, g.pick(0, 0, 0, 5))])


@layer(2)
def resize(g, x):
    align_corners, half_pixel = g.pick((False, False), (True, False), (False, True))
    factor = g.pick(2, 2, 2, 4, 3, 8)
    size = [(side - align_corners) * factor + align_corners for side in x.shape[1:3]]
    if g.chance(0.25):
        size = [g.between(1, min(2 * side, 24)) for side in x.shape[1:3]]
    if not g.has_room(x, math.prod(size) / math.prod(x.shape[1:3])):
        return None
    return g.pick(g.resize_nearest, g.resize_bilinear)(x, size, align_corners, half_pixel)


@layer(1)
def blocks(g, x):
    batch, height, width, depth = x.shape
    choices = [lambda: g.space_to_batch(x, (2, 3), [(0, height % 2), (-width % 3, 0)])]
    if height % 2 == width % 2 == 0 and x.dtype is not INT16:
        choices.append(lambda: g.space_to_depth(x))
    if depth % 4 == 0 and x.dtype is not INT16:
        choices.append(lambda: g.depth_to_space(x))
    if batch % 2 == 0:
        choices.append(lambda: g.batch_to_space(x, (2, 1), [(g.pick(0, 1), 0), (0, 0)]))
    return g.pick(*choices)()


@layer(1)
def skip_connection(g, x):
    """Down and up again, as in a U-Net."""
    if x.shape[1] % 2 or x.shape[2] % 2 or not g.has_room(x, 2):
        return None
    small = g.conv2d(x, x.shape[3], g.pick(1, 3), 2) if g.chance(0.5) else g.max_pool(x)
    if g.chance(0.3):
        large = g.transpose_conv(small, x.shape[3], g.pick(2, 3, 4))
    else:
        enlarge = g.pick(g.resize_nearest, g.resize_bilinear)
        large = enlarge(small, x.shape[1:3], half_pixel_centers=g.chance(0.5))
    return g.add(x, large) if g.chance(0.5) else g.concatenation([x, g.match(large, x)], 3)


@layer(1)
def atrous(g, x):
    """A dilated convolution, as converters write it."""
    edges = [(0, side % 2) for side in x.shape[1:3]]
    return g.batch_to_space(g.depthwise_conv2d(g.space_to_batch(x, (2, 2), edges)), (2, 2), edges)
