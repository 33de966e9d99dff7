"""The part of the model builder for operators that only move data."""

import numpy as np

from ethosuc.graph.attributes import Axis, BlockSize, Mirror, Resize, SliceMasks
from tests.support.graph_builder import GraphBuilder


def _stand_in(value):
    """Return an array of the value's shape that takes no memory, to let NumPy work out shapes."""
    return np.broadcast_to(np.int8(0), value.shape)


class MovementBuilder(GraphBuilder):
    def _move(self, kind, x, shape, *constants, attributes=None, **result):
        inputs = [x, *map(self.constant, constants)]
        return self.operator(kind, inputs, self.like(x, shape, **result), attributes)

    def reshape(self, x, shape, **result):
        shape = _stand_in(x).reshape(shape).shape
        return self._move("RESHAPE", x, shape, shape, **result)

    def squeeze(self, x):
        return self._move("SQUEEZE", x, _stand_in(x).squeeze().shape)

    def expand_dims(self, x, axis):
        return self._move("EXPAND_DIMS", x, np.expand_dims(_stand_in(x), axis).shape, axis)

    def transpose(self, x, permutation):
        return self._move("TRANSPOSE", x, [x.shape[axis] for axis in permutation], permutation)

    def reverse(self, x, axis):
        return self._move("REVERSE_V2", x, x.shape, np.atleast_1d(axis))

    def tile(self, x, multiples):
        return self._move("TILE", x, np.multiply(x.shape, multiples), multiples)

    def broadcast_to(self, x, shape):
        return self._move("BROADCAST_TO", x, shape, shape)

    def pad(self, x, paddings, value=None):
        """PAD by a (before, after) pair for each axis; PADV2 if given a stored `value`."""
        shape = np.add(x.shape, np.sum(paddings, axis=1))
        if value is None:
            return self._move("PAD", x, shape, paddings)
        fill = self.constant(value, x.dtype, scale=x.scale, zero_point=x.zero_point)
        return self.operator("PADV2", [x, self.constant(paddings), fill], self.like(x, shape))

    def mirror_pad(self, x, paddings, mode="REFLECT"):
        shape = np.add(x.shape, np.sum(paddings, axis=1))
        return self._move("MIRROR_PAD", x, shape, paddings, attributes=Mirror(mode))

    def slice(self, x, begin, size):
        return self._move("SLICE", x, size, begin, size)

    def strided_slice(self, x, *index):
        """`x[index]`, for a slice or an integer on each leading axis."""
        index += (slice(None),) * (x.rank - len(index))
        slices = [part if isinstance(part, slice) else slice(part, part + 1) for part in index]
        masks = SliceMasks(
            begin=sum(1 << axis for axis, part in enumerate(slices) if part.start is None),
            end=sum(1 << axis for axis, part in enumerate(slices) if part.stop is None),
            shrink_axis=sum(1 << axis for axis, part in enumerate(index) if part != slices[axis]),
        )
        bounds = zip(*((s.start or 0, s.stop or 0, s.step or 1) for s in slices), strict=True)
        return self._move("STRIDED_SLICE", x, _stand_in(x)[index].shape, *bounds, attributes=masks)

    def concatenation(self, values, axis=-1, **result):
        """The result is quantised as the first value; `match` makes the others agree with it."""
        shape = list(values[0].shape)
        shape[axis] = sum(value.shape[axis] for value in values)
        output = self.like(values[0], shape, **result)
        return self.operator("CONCATENATION", values, output, Axis(axis))

    def pack(self, values, axis=0):
        shape = list(values[0].shape)
        shape.insert(axis % (len(shape) + 1), len(values))
        return self.operator("PACK", values, self.like(values[0], shape), Axis(axis))

    def unpack(self, x, axis=0):
        shape = np.delete(x.shape, axis)
        outputs = [self.like(x, shape) for _ in range(x.shape[axis])]
        return self.operator("UNPACK", [x], outputs, Axis(axis))

    def split(self, x, parts, axis=-1):
        """SPLIT into a number of equal parts, or SPLIT_V into a list of sizes."""
        equal = isinstance(parts, int)
        before, after = x.shape[: axis % x.rank], x.shape[axis % x.rank + 1 :]
        sizes = [x.shape[axis] // parts] * parts if equal else parts
        outputs = [self.like(x, (*before, size, *after)) for size in sizes]
        if equal:
            return self.operator("SPLIT", [self.constant(axis), x], outputs)
        return self.operator("SPLIT_V", [x, self.constant(sizes), self.constant(axis)], outputs)

    def gather(self, x, indices, axis=0):
        """GATHER by a value or by constant indices."""
        indices = indices if hasattr(indices, "tensor") else self.constant(indices)
        shape = (*x.shape[: axis % x.rank], *indices.shape, *x.shape[axis % x.rank + 1 :])
        return self.operator("GATHER", [x, indices], self.like(x, shape), Axis(axis))

    def gather_nd(self, x, indices):
        shape = *indices.shape[:-1], *x.shape[indices.shape[-1] :]
        return self.operator("GATHER_ND", [x, indices], self.like(x, shape))

    def space_to_depth(self, x, size=2):
        batch, height, width, depth = x.shape
        shape = batch, height // size, width // size, depth * size**2
        return self._move("SPACE_TO_DEPTH", x, shape, attributes=BlockSize(size))

    def depth_to_space(self, x, size=2):
        batch, height, width, depth = x.shape
        shape = batch, height * size, width * size, depth // size**2
        return self._move("DEPTH_TO_SPACE", x, shape, attributes=BlockSize(size))

    def space_to_batch(self, x, block=(2, 2), paddings=((0, 0), (0, 0))):
        sizes = (np.array(x.shape[1:-1]) + np.sum(paddings, axis=1)) // block
        shape = x.shape[0] * np.prod(block), *sizes, x.shape[-1]
        return self._move("SPACE_TO_BATCH_ND", x, shape, block, paddings)

    def batch_to_space(self, x, block=(2, 2), crops=((0, 0), (0, 0))):
        sizes = np.array(x.shape[1:-1]) * block - np.sum(crops, axis=1)
        shape = x.shape[0] // np.prod(block), *sizes, x.shape[-1]
        return self._move("BATCH_TO_SPACE_ND", x, shape, block, crops)

    def resize_nearest(self, x, size, align_corners=False, half_pixel_centers=False):
        shape, flags = (x.shape[0], *size, x.shape[3]), Resize(align_corners, half_pixel_centers)
        return self._move("RESIZE_NEAREST_NEIGHBOR", x, shape, size, attributes=flags)

    def resize_bilinear(self, x, size, align_corners=False, half_pixel_centers=False):
        shape, flags = (x.shape[0], *size, x.shape[3]), Resize(align_corners, half_pixel_centers)
        return self._move("RESIZE_BILINEAR", x, shape, size, attributes=flags)
