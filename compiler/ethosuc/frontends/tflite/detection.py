"""TFLite_Detection_PostProcess: the one custom operator whose settings we must understand.

Converters leave its outputs without shapes, since the kernel derives them from its options.
"""

import struct

from ethosuc.frontends.tflite.operands import MisfitError, Operands, Shape, require

DETECTION_CODE = "TFLite_Detection_PostProcess"

_MAP = 9
_MOST_ENTRIES = 64
# FlexBuffers' numbers for int, uint, float and bool, each with its `struct` codes by width.
_NUMBER_CODES = {1: "bhiq", 2: "BHIQ", 3: "-efd", 26: "BHIQ"}


def detection_shapes(operands: Operands) -> list[Shape]:
    require(len(operands.inputs) == 3 and len(operands.outputs) == 4, "it takes 3 and gives 4")
    boxes, scores, anchors = operands.shape(0, 3), operands.shape(1, 3), operands.shape(2, 2)
    fits = boxes[:2] == scores[:2] == (1, anchors[0]) and boxes[2] >= anchors[1] == 4
    require(fits, "its boxes, scores and anchors do not fit one another")
    settings = detection_settings(operands.attributes.options)
    count = settings.get("max_detections", 0) * settings.get("max_classes_per_detection", 0)
    require(0 < count < 2**31, "its options give no number of detections")
    return [(1, int(count), 4), (1, int(count)), (1, int(count)), (1,)]


def detection_settings(options: bytes) -> dict[str, float]:
    """Return the numbers in a FlexBuffer map, by key."""

    def number(position: int, width: int, kind: int = 2) -> float:
        if position < 0:
            raise IndexError(position)
        code = _NUMBER_CODES[kind][(1, 2, 4, 8).index(width)]
        value: float = struct.unpack_from("<" + code, options, position)[0]
        return value

    def follow(position: int, width: int) -> int:
        return position - int(number(position, width))

    try:
        packed, root_width = options[-2:]
        values, width = follow(len(options) - 2 - root_width, root_width), 1 << (packed & 3)
        keys, key_width = follow(values - 3 * width, width), int(number(values - 2 * width, width))
        count = int(number(values - width, width))
        require(packed >> 2 == _MAP and count <= _MOST_ENTRIES, "its options are not a small map")
        settings = {}
        for i in range(count):
            key, kind = follow(keys + i * key_width, key_width), options[values + count * width + i]
            if kind >> 2 in _NUMBER_CODES:
                name = options[key : options.index(0, key)].decode()
                settings[name] = number(values + i * width, width, kind >> 2)
    except (IndexError, OverflowError, ValueError, struct.error):
        raise MisfitError("its options are damaged") from None
    return settings
