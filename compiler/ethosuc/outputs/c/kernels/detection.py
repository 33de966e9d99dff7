"""TFLite_Detection_PostProcess, the one custom operator that has a kernel: ethosuc/detection.h."""

import math

from ethosuc.frontends.tflite.detection import DETECTION_CODE, detection_settings
from ethosuc.graph.attributes import Custom
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.outputs.c.kernels.lanes import TYPE_NAMES
from ethosuc.outputs.c.kernels.loops import need, need_types
from ethosuc.outputs.c.kernels.rows import extreme_instructions, filled
from ethosuc.outputs.c.kernels.statements import Counted, Lines
from ethosuc.outputs.c.text import braces, single

_ELEMENT_TYPES = (DType.FLOAT32, DType.UINT8, DType.INT8)
_DEFAULTS: dict[str, float] = {"detections_per_class": 100, "use_regular_nms": 0}
_SCALES = ("y_scale", "x_scale", "h_scale", "w_scale")
_THRESHOLDS = ("nms_score_threshold", "nms_iou_threshold")
_REQUIRED = ("num_classes", *_SCALES, *_THRESHOLDS)

_BATCH = 48  # ETHOSUC_CANDIDATE_BATCH.
# Instructions: to put a candidate in its batch, make its box, compare two boxes and read a score.
_OFFER, _DECODING, _OVERLAP, _LABEL = 200, 500, 100, 20


def is_detection(node: BoundOperator) -> bool:
    return node.kind == "CUSTOM" and node.attributes(Custom).code == DETECTION_CODE


def detection(node: BoundOperator) -> Lines:
    settings = _DEFAULTS | detection_settings(node.attributes(Custom).options)
    need(set(_REQUIRED) <= set(settings), "whose options are incomplete")
    inputs, outputs = [node.input(n) for n in range(3)], [node.output(n) for n in range(4)]
    need_types(*inputs, among=_ELEMENT_TYPES, alike=False)
    need_types(*outputs, among=[DType.FLOAT32])
    scores = inputs[1]
    need(0 < scores.scale < math.inf, f"with a scale of {scores.scale} on {scores.name!r}")
    classes, most = int(settings["num_classes"]), int(settings["max_detections"])
    by_class = bool(settings["use_regular_nms"])
    rows_each = 1 if by_class else int(settings["max_classes_per_detection"])
    per_class = int(settings["detections_per_class"]) if by_class else 0
    anchors, columns = inputs[2].shape[0], [tensor.shape[-1] for tensor in inputs]
    fits = 0 < classes <= columns[1] <= classes + 1 and min(most, rows_each) > 0
    need(fits and (per_class > 0 or not by_class), "whose options do not fit its tensors")
    matrices = [
        braces((f"in{n}", TYPE_NAMES[t.dtype], columns[n], single(t.scale), t.zero_point))
        for n, t in enumerate(inputs)
    ]
    thresholds = (single(settings[key]) for key in _THRESHOLDS)
    fields = [
        *matrices,
        f"{anchors}, {classes}, {most}, {rows_each}, {per_class}, {', '.join(thresholds)}",
        braces(single(settings[key]) for key in _SCALES),
    ]
    description = [
        "const ethosuc_detector detector = {",
        *(f"    {field}," for field in fields),
        "};",
        "const ethosuc_detections detections = {out0, out1, out2, out3};",
    ]
    work = _instructions(scores, anchors, classes, most)
    return [
        Counted(description, 0),
        *(filled(f"out{n}", 0, tensor.size_bytes) for n, tensor in enumerate(outputs)),
        Counted(["ethosuc_detect(&detector, &detections);"], work),
    ]


def _instructions(scores: Tensor, anchors: int, classes: int, most: int) -> float:
    """Return the work if one batch of candidates is enough, and most of its first few are kept."""
    is_real = scores.dtype == DType.FLOAT32
    scan = anchors * (8 + (7 * classes if is_real else extreme_instructions(classes, scores.dtype)))
    offers = min(anchors, _BATCH * (1 + math.log(max(anchors / _BATCH, 1))))
    admitted = min(most, anchors)
    return (
        scan + _OFFER * offers + admitted * (_DECODING + _OVERLAP * admitted / 2 + _LABEL * classes)
    )
