"""The memory that a job sees. Regions may alias, so each is a window on a store."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ethosuc.npu.registers import TABLE_MEMORY_BYTES
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.layout import TABLES_REGION, Array, FeatureMap, Span, region_name

RUBBISH = 0xA5

# A store holds three facts about each byte. Only the meaning check uses `tags`.
Plane = Literal["data", "written", "tags"]


class Store:
    """Adjacent bytes, and whether each holds a value that was put there on purpose."""

    tags: Array

    def __init__(self, data: Array, written: Array) -> None:
        self.data = data
        self.written = written

    @classmethod
    def holding(cls, data: Array) -> "Store":
        return cls(data, np.ones(data.size, np.bool_))

    @classmethod
    def poisoned(cls, size_bytes: int) -> "Store":
        return cls(np.full(size_bytes, RUBBISH, np.uint8), np.zeros(size_bytes, np.bool_))

    def poison(self, part: slice = slice(None)) -> None:
        self.data[part] = RUBBISH
        self.written[part] = False


class Region(NamedTuple):
    store: Store
    start: int
    size_bytes: int

    @classmethod
    def whole(cls, store: Store) -> "Region":
        return cls(store, 0, store.data.size)


class Memory:
    """The regions of one run of one job, and the NPU's table memory, which starts unknown."""

    def __init__(self, regions: Sequence[Region]) -> None:
        self.regions = dict(enumerate(regions[:TABLES_REGION]))
        self.regions[TABLES_REGION] = Region.whole(Store.poisoned(TABLE_MEMORY_BYTES))

    def check_access(self, what: str, span: Span, *, writes: bool = False) -> None:
        region = self.regions.get(span.region)
        if region is None:
            raise StreamError(f"{what} is in region {span.region}, which the job is not given")
        if span.low < 0 or span.high > region.size_bytes:
            raise StreamError(
                f"{what} lies outside {region_name(span.region)}: it covers bytes {span.low} to "
                f"{span.high - 1}, and there are {region.size_bytes}"
            )
        if writes and span.region == 0:
            raise StreamError(f"{what} writes to region 0, which holds the constants")

    def view(self, plane: Plane, span: Span) -> Array:
        store, start, _ = self.regions[span.region]
        return _view(getattr(store, plane), start, span)

    def gather(self, plane: Plane, feature_map: FeatureMap) -> Array:
        """Return a plane as (rows, columns, bytes of a pixel). It may be a view."""
        height, width, depth = feature_map.shape
        pixel_bytes = depth * feature_map.element_bytes
        parts = [
            self.view(plane, span).reshape(*span.shape[:2], -1)[:, :, :pixel_bytes]
            for _, _, span in feature_map.tiles
        ]
        if len(parts) == 1:
            return parts[0]
        whole = np.empty((height, width, pixel_bytes), parts[0].dtype)
        for (top, left, _), part in zip(feature_map.tiles, parts, strict=True):
            whole[top : top + part.shape[0], left : left + part.shape[1]] = part
        return whole

    def scatter(
        self, plane: Plane, feature_map: FeatureMap, pixels: Array | int, unused: int
    ) -> None:
        """Undo `gather`, or fill with one value. The unused lanes of bricks get `unused`."""
        pixel_bytes = feature_map.shape.depth * feature_map.element_bytes
        for top, left, span in feature_map.tiles:
            height, width, bricks, lane_bytes = span.shape
            target = self.view(plane, span)
            spare_bytes = bricks * lane_bytes - pixel_bytes
            if isinstance(pixels, int):
                target[...] = pixels
            else:
                part = pixels[top : top + height, left : left + width]
                if spare_bytes:
                    spare = np.empty((height, width, spare_bytes), part.dtype)
                    part = np.concatenate((part, spare), axis=2)
                target[...] = part.reshape(span.shape)
            if spare_bytes:
                target[:, :, -1, -spare_bytes:] = unused

    def read(self, feature_map: FeatureMap, dtype: str) -> Array:
        written = self.gather("written", feature_map)
        if not written.all():
            y, x, byte = np.argwhere(~written)[0]
            channel = byte // feature_map.element_bytes
            raise StreamError(
                f"{feature_map.name} reads bytes that were never written, first at row {y}, "
                f"column {x}, channel {channel}: byte {feature_map.addresses()[y, x, channel]} of "
                f"region {feature_map.tiles[0].span.region}"
            )
        return np.ascontiguousarray(self.gather("data", feature_map)).view(dtype)

    def write(self, feature_map: FeatureMap, values: Array) -> None:
        self.scatter("data", feature_map, np.ascontiguousarray(values).view(np.uint8), RUBBISH)
        self.scatter("written", feature_map, True, False)

    def read_bytes(self, what: str, span: Span) -> bytes:
        if not self.view("written", span).all():
            cause = "not loaded, or destroyed" if span.region == TABLES_REGION else "never written"
            raise StreamError(f"{what} reads bytes that were {cause}, among {span}")
        return self.view("data", span).tobytes()

    def overlap(self, firsts: Sequence[Span], seconds: Sequence[Span]) -> Span | None:
        """Return one of `seconds` that shares a byte with one of `firsts`, if there is one."""
        for first in firsts:
            store, start, _ = self.regions[first.region]
            for second in seconds:
                other_store, other_start, _ = self.regions[second.region]
                shift = other_start - start
                if (
                    store is other_store
                    and first.low < second.high + shift
                    and second.low + shift < first.high
                    and _share_a_byte(first, second, shift)
                ):
                    return second
        return None


def _view(plane: Array, start: int, span: Span) -> Array:
    size = plane.itemsize
    strides = span.strides if size == 1 else [stride * size for stride in span.strides]
    return np.ndarray(span.shape, plane.dtype, plane, (start + span.offset) * size, strides)


def _share_a_byte(first: Span, second: Span, shift: int) -> bool:
    low = min(first.low, second.low + shift)
    marks = np.zeros(max(first.high, second.high + shift) - low, np.bool_)
    _view(marks, -low, first)[...] = True
    return bool(_view(marks, shift - low, second).any())
