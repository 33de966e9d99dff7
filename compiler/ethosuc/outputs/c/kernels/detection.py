"""TFLite_Detection_PostProcess, the one custom operator that has a kernel: ethosuc/detection.h."""

from ethosuc.graph.attributes import Custom
from ethosuc.graph.dtype import DType
from ethosuc.outputs.c.kernels.loops import Lines, need, need_types
from ethosuc.outputs.c.text import braces, single
from ethosuc.placement.node import Node

_ELEMENT_TYPES = {
    DType.FLOAT32: "ETHOSUC_FLOAT32",
    DType.UINT8: "ETHOSUC_UINT8",
    DType.INT8: "ETHOSUC_INT8",
}
_COORDINATES = 4
_DEFAULT_PER_CLASS = 100


def is_detection(node: Node) -> bool:
    return node.attributes(Custom).code == "TFLite_Detection_PostProcess"


def detection(node: Node) -> Lines:
    from flatbuffers import flexbuffers

    settings = flexbuffers.Loads(node.attributes(Custom).options)
    need((len(node.operator.inputs), len(node.operator.outputs)) == (3, 4), "with these operands")
    inputs, outputs = [node.input(n) for n in range(3)], [node.output(n) for n in range(4)]
    need_types(*inputs, among=_ELEMENT_TYPES, alike=False)
    need_types(*outputs, among=[DType.FLOAT32])
    classes, most = int(settings["num_classes"]), int(settings["max_detections"])
    by_class = bool(settings.get("use_regular_nms"))
    rows_each = 1 if by_class else int(settings["max_classes_per_detection"])
    per_class = int(settings.get("detections_per_class", _DEFAULT_PER_CLASS)) if by_class else 0
    anchors, rows = inputs[2].elements // _COORDINATES, most * rows_each
    columns = [tensor.elements // max(anchors, 1) for tensor in inputs]
    need(
        columns[0] >= _COORDINATES
        and 0 < classes <= columns[1] <= classes + 1
        and min(most, rows_each) > 0
        and (per_class > 0 or not by_class)
        and all(t.elements >= n for t, n in zip(outputs, (4 * rows, rows, rows, 1), strict=True)),
        "whose options do not fit its tensors",
    )
    matrices = [
        braces((f"in{n}", _ELEMENT_TYPES[t.dtype], columns[n], single(t.scale), t.zero_point))
        for n, t in enumerate(inputs)
    ]
    thresholds = (single(settings[f"nms_{kind}_threshold"]) for kind in ("score", "iou"))
    fields = [
        *matrices,
        f"{anchors}, {classes}, {most}, {rows_each}, {per_class}, {', '.join(thresholds)}",
        braces(single(settings[f"{axis}_scale"]) for axis in "yxhw"),
    ]
    return [
        "const ethosuc_detector detector = {",
        *(f"    {field}," for field in fields),
        "};",
        "const ethosuc_detections detections = {out0, out1, out2, out3};",
        *(f"memset(out{n}, 0, {tensor.size_bytes});" for n, tensor in enumerate(outputs)),
        "ethosuc_detect(&detector, &detections);",
    ]
