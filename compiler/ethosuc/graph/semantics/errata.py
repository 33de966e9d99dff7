"""The cases in which a reference kernel strays from what its operator means.

An operator means its definition on real numbers. Wherever TFLite Micro's kernel, or else LiteRT's,
only rounds that, we match it bit for bit. `ERRATA` lists the exceptions. The compiler, `verify` and
the manual all read it.
"""

import enum
import math
from collections.abc import Callable, Collection, Iterable
from typing import Literal, NamedTuple

from ethosuc.graph.attributes import Factor
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.kinds import Trait, data_positions, kinds_with
from ethosuc.graph.model import Quantization, Tensor
from ethosuc.graph.semantics.scales import REAL_RANGES, activation_range
from ethosuc.graph.semantics.sums import SOFTMAX_SUM_BITS, ignores_weight_offsets, may_wrap

Reference = Literal["tflm", "litert"]
_ORDERINGS = ("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
_LSTM, _LSTM_HIDDEN, _SVDF_STATE = "UNIDIRECTIONAL_SEQUENCE_LSTM", 18, 4


class Remedy(enum.Enum):
    """A remedy is how we reach the right result. Its value is the manual's sentence."""

    # `passes/restate.py` replaces the operator by others, which every runtime gets right.
    RESCALE = "A QUANTIZE goes before or after it"
    OWN_SCALE = "It writes the expected scale, and a QUANTIZE follows"
    FLOATS = "It computes in floats, or by a TABLE"
    RELU_FIRST = "A RELU rescales first, which gives LiteRT's result"
    PRODUCT = "It becomes a MUL by -1"
    FILLER = "It becomes a PADV2 that fills with the zero point"
    MAGNIFY = "Both scales are multiplied by one power of two"
    SHARPEN = "Beta is raised to the least that they take, which moves no result"
    CLAMP_AFTER = "The activation follows as an operator"
    # The operator stays, and its lowering and its C kernel are right.
    OTHER_REFERENCE = "We follow the other reference"
    REPAIRED = "We use their arithmetic without the fault"
    REFUSED = "The model is refused"

    @property
    def restates(self) -> bool:
        return self not in (Remedy.OTHER_REFERENCE, Remedy.REPAIRED, Remedy.REFUSED)


class Erratum(NamedTuple):
    """An erratum is one case in which a reference strays, with our remedy."""

    kinds: Collection[str]
    case: str  # Which operators of those kinds it concerns, for the manual.
    applies: Callable[[BoundOperator], bool]  # Whether an operator is such a case.
    fault: str  # Continues "the reference ...".
    remedy: Remedy
    faulty: tuple[Reference, ...] = ("tflm", "litert")  # Those that stray, or refuse the case.
    is_likely: bool = True  # Otherwise only extreme values show it, and it deserves no warning.


def drifts(source: Tensor, target: Tensor) -> bool:
    """Tell whether some stored value of `source`, taken for one of `target`, is a step wrong."""
    if source.quantization == target.quantization or source.dtype is not target.dtype:
        return False
    if not (source.has_one_scale and target.has_one_scale and source.elements):
        return False
    ratio, ends = source.scale / target.scale, (source.dtype.minimum, source.dtype.maximum)
    return any(abs((e - source.zero_point) * ratio + target.zero_point - e) >= 1 for e in ends)


def assumed_result(node: BoundOperator) -> Tensor:
    """Return an operator's result with the quantisation that the references take it to have."""
    y = node.output()
    if node.kind == _LSTM:
        return y._replace(quantization=node.input(_LSTM_HIDDEN).quantization)
    span = 256**y.dtype.size_bytes
    if node.kind == "LOG_SOFTMAX":
        steps, zero_point = 16, y.dtype.maximum
    elif node.kind in ("SOFTMAX", "LOGISTIC") and node.input().dtype is not DType.INT16:
        steps, zero_point = span, y.dtype.minimum
    else:
        steps, zero_point = span // 2, y.dtype.minimum + span // 2
    return y._replace(quantization=Quantization((1 / steps,), (zero_point,)))


def _is_quantised(node: BoundOperator, *types: DType) -> bool:
    x = node.input()
    return x.has_one_scale and node.output().has_one_scale and (not types or x.dtype in types)


def _changes_scale(node: BoundOperator) -> bool:
    if node.kind == "CONCATENATION" and node.output().dtype is DType.UINT8:
        return False  # LiteRT's kernel rescales these.
    results = [node.graph.tensors[index] for index in node.operator.outputs]
    return any(drifts(node.input(at), y) for at in data_positions(node.operator) for y in results)


def _has_other_result(node: BoundOperator, *types: DType) -> bool:
    return _is_quantised(node, *types) and drifts(assumed_result(node), node.output())


def _relu6_rescales(node: BoundOperator) -> bool:
    is_signed = _is_quantised(node, DType.INT8, DType.INT16)
    return is_signed and node.input().quantization != node.output().quantization


def _orders_words(node: BoundOperator) -> bool:
    return node.kind in _ORDERINGS and node.input().dtype is DType.INT16


def _orders_unlike_words(node: BoundOperator) -> bool:
    a, b = node.input(0), node.input(1)
    is_quantised = a.has_one_scale and b.has_one_scale
    return _orders_words(node) and is_quantised and a.quantization != b.quantization


def _compares_coarsely(node: BoundOperator) -> bool:
    a, b = node.input(0), node.input(1)
    is_scaled = a.has_one_scale and b.has_one_scale and not _orders_words(node)
    return is_scaled and not 2**-8 <= max(a.scale, b.scale) < 1


def _is_offset_words(node: BoundOperator) -> bool:
    has_offset = node.input().zero_point != 0 or node.output().zero_point != 0
    return has_offset and _is_quantised(node, DType.INT16)


def _is_steep(node: BoundOperator) -> bool:
    if not _is_quantised(node, DType.INT16):
        return False
    from ethosuc.graph.semantics.functions import has_steep_knots

    return has_steep_knots(node)


def _depends_on_host(node: BoundOperator) -> bool:
    if not _is_quantised(node):
        return False
    from ethosuc.graph.semantics.functions import depends_on_host

    return depends_on_host(node)


def _overflows_floats(node: BoundOperator) -> bool:
    if not _is_quantised(node, DType.INT16):
        return False
    # log2(e) is below 1.45, and float32 ends at 2^128.
    return 1.45 * 2**15 * node.input().scale - min(math.frexp(node.output().scale)[1], 0) > 125


def _has_classes(node: BoundOperator, count: int, element_bytes: int = 1) -> bool:
    x = node.input()
    is_long = math.prod(x.shape[-1:]) >= count
    return is_long and _is_quantised(node) and x.dtype.size_bytes == element_bytes


def _normalises_long_rows(node: BoundOperator) -> bool:
    if node.kind == "SOFTMAX":
        return _has_classes(node, 2**16 + 1, element_bytes=2)
    return _has_classes(node, 2**SOFTMAX_SUM_BITS if node.kind == "LOG_SOFTMAX" else 2**15)


def _is_blunt(node: BoundOperator) -> bool:
    return (
        _has_classes(node, 1) and 0 <= node.attributes(Factor).value * node.input().scale <= 2**-26
    )


def _svdf_must_clamp(node: BoundOperator) -> bool:
    activation, y = getattr(node.operator.attributes, "activation", "NONE"), node.output()
    if activation not in REAL_RANGES or not _is_quantised(node):
        return False
    return activation_range(activation, y) != (y.dtype.minimum, y.dtype.maximum)


def _has_paddings(node: BoundOperator) -> bool:
    paddings = node.input(2).data
    return paddings is None or bool(paddings.any())


def _magnifies(node: BoundOperator, factor: float) -> bool:
    return _is_quantised(node) and node.input().scale >= factor * node.output().scale


def _quantises_a_result(node: BoundOperator) -> bool:
    is_real = node.input().dtype is DType.FLOAT32 and node.output().has_one_scale
    return is_real and node.operator.inputs[0] not in node.graph.inputs


def _divides_coarsely(node: BoundOperator) -> bool:
    return _is_quantised(node) and not _magnifies(node, 64 * node.input(1).scale)


_IGNORES_RESULT, _WRAPS = "ignores the result's scale", "wraps at 32 bits"
_READS_UNSET = "reads parameters that it never sets"
_WEIGHTED = kinds_with(Trait.WEIGHTED)
_SUMMING = ("AVERAGE_POOL_2D", "BATCH_MATMUL", "MEAN", "MUL", "PRELU", "SUM", "SVDF")

CROSSINGS = Erratum(
    ("ASSIGN_VARIABLE", "IF", "READ_VARIABLE", "WHILE"),
    "a value that is sent in one scale and received in another",
    lambda node: False,  # No one operator shows it, so `passes/crossings.py` looks.
    "ignores the scales",
    Remedy.REFUSED,
)

# The first row that applies to an operator counts. The operators of a restatement have their own.
ERRATA = (
    Erratum(
        kinds_with(Trait.KEEPS_SCALE), "data and result differ in scale or zero point",
        _changes_scale, "ignores the scales", Remedy.RESCALE,
    ),
    Erratum(
        ["RELU6"], "int8 or int16, between two scales or zero points",
        _relu6_rescales, _IGNORES_RESULT, Remedy.RELU_FIRST, ("tflm",),
    ),
    Erratum(
        ["NEG"], "quantised",
        _is_quantised, "negates the stored values", Remedy.PRODUCT,
    ),
    Erratum(
        ["FLOOR_DIV", "FLOOR_MOD"], "quantised",
        _is_quantised, "divides the stored values", Remedy.FLOATS,
    ),
    Erratum(
        ["ELU", "EXP", "GELU", "LOG", "LOGISTIC", "TANH"], "int16 with a zero point",
        _is_offset_words, "ignores zero points", Remedy.FLOATS,
    ),
    Erratum(
        ["LOGISTIC", "TANH"], "int8, with a result not in TFLite's fixed scale",
        lambda node: _has_other_result(node, DType.INT8), _IGNORES_RESULT, Remedy.FLOATS,
    ),
    Erratum(
        ["LOGISTIC", "TANH"], "int16, with a result not in TFLite's fixed scale",
        lambda node: _has_other_result(node, DType.INT16), _IGNORES_RESULT, Remedy.OWN_SCALE,
    ),
    Erratum(
        ["L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX"],
        "rows of at least 32,768, 4,096 and (for int16) 65,537 elements",
        _normalises_long_rows, _WRAPS, Remedy.FLOATS,
    ),
    Erratum(
        ["LOG_SOFTMAX"], "a result not in TFLite's fixed scale",
        _has_other_result, _IGNORES_RESULT, Remedy.FLOATS,
    ),
    Erratum(
        ["L2_NORMALIZATION", "SOFTMAX", _LSTM],
        "a result not in TFLite's fixed scale, or the hidden state's",
        _has_other_result, _IGNORES_RESULT, Remedy.OWN_SCALE,
    ),
    Erratum(
        ["SOFTMAX"], "8-bit, where beta times the input's scale is 2^-26 or less",
        _is_blunt, "aborts", Remedy.SHARPEN,
    ),
    Erratum(
        ["EXP", "GELU", "LOG"], "int16, where the curve is too steep for a table of 513 values",
        _is_steep, "wraps at 16 bits, or is an eighth of the range off", Remedy.FLOATS,
    ),
    Erratum(
        ["HARD_SWISH"], "a result 128 times as fine as the input, or more",
        lambda node: _magnifies(node, 127.99), "has no multiplier that large", Remedy.FLOATS,
    ),
    Erratum(
        ["PAD"], "int16 with a zero point",
        lambda node: _is_offset_words(node) and not node.has_input(2), "fills with 0",
        Remedy.FILLER, ("tflm",),
    ),
    Erratum(
        _ORDERINGS, "int16 operands of different scales",
        _orders_unlike_words, "ignores the scales", Remedy.FLOATS,
    ),
    Erratum(
        ["EQUAL", "NOT_EQUAL", *_ORDERINGS], "the larger scale is below 1/256, or 1 or more",
        _compares_coarsely, "compares in steps of 1/256", Remedy.MAGNIFY,
    ),
    Erratum(
        ["SVDF"], "an activation that the result's range does not imply",
        _svdf_must_clamp, "ignores the activation", Remedy.CLAMP_AFTER,
    ),
    Erratum(
        ["GREATER"], "int16",
        _orders_words, _READS_UNSET, Remedy.OTHER_REFERENCE, ("tflm",),
    ),
    Erratum(
        ["SPACE_TO_BATCH_ND"], "with padding",
        _has_paddings, _READS_UNSET, Remedy.OTHER_REFERENCE, ("tflm",),
    ),
    Erratum(
        ["RSQRT"], "int16",
        lambda node: _is_quantised(node, DType.INT16), "interpolates coarsely",
        Remedy.OTHER_REFERENCE, ("litert",),
    ),
    Erratum(
        _WEIGHTED, "int8 weights with a zero point (for FULLY_CONNECTED, one for each channel)",
        ignores_weight_offsets, "ignores the weights' zero point", Remedy.REPAIRED,
    ),
    Erratum(
        ["EXP"], "int16, where the largest input overflows float32",
        _overflows_floats, "gives 0 for infinity", Remedy.REPAIRED,
    ),
    Erratum(
        ["EXP", "GELU", "LOG", "TANH"], "a table's entry is at almost a half (for TANH, in uint8)",
        _depends_on_host, "rounds as its host's C library does", Remedy.REPAIRED, is_likely=False,
    ),
    Erratum(
        ["PRELU"], "int16 slopes",
        lambda node: _is_quantised(node) and node.input(1).dtype is DType.INT16,
        "reads the slopes as int8", Remedy.REPAIRED,
    ),
    Erratum(
        ["SVDF"], "an int8 state with a zero point",
        lambda node: node.input(_SVDF_STATE).zero_point != 0, "wraps at 8 bits", Remedy.REPAIRED,
    ),
    Erratum(
        [*_WEIGHTED, *_SUMMING, "QUANTIZE", "SQUARED_DIFFERENCE"],
        "a sum or product can pass 32 bits, before or as it is rescaled",
        may_wrap, _WRAPS, Remedy.REPAIRED,
    ),
    Erratum(
        ["SOFTMAX"], "8-bit, over 512 classes or more",
        lambda node: _has_classes(node, 512), "aborts or wraps at 32 bits on a flat row",
        Remedy.REPAIRED,
    ),
    Erratum(
        ["QUANTIZE"], "from a float that is 2^31 steps or more from zero",
        _quantises_a_result, _WRAPS, Remedy.REPAIRED, is_likely=False,
    ),
    Erratum(
        ["DIV"], "8-bit, where the dividend's scale is under 64 times the product of the others",
        _divides_coarsely, "shifts by over 31 bits for a quotient near zero", Remedy.REPAIRED,
    ),
    Erratum(
        ["SVDF"], "an int8 state",
        lambda node: node.input(_SVDF_STATE).dtype is DType.INT8, "reads the state as int16",
        Remedy.OTHER_REFERENCE, ("litert",),
    ),
    Erratum(
        ["ZEROS_LIKE"], "with a zero point",
        lambda node: node.output().has_one_scale and node.output().zero_point != 0, "fills with 0",
        Remedy.REPAIRED,
    ),
    CROSSINGS,
)  # fmt: skip


def _by_kind(errata: Iterable[Erratum]) -> dict[str, list[Erratum]]:
    rows: dict[str, list[Erratum]] = {}
    for erratum in errata:
        for kind in erratum.kinds:
            rows.setdefault(kind, []).append(erratum)
    return rows


_ALL = _by_kind(ERRATA)
_RESTATING = _by_kind(erratum for erratum in ERRATA if erratum.remedy.restates)


def erratum_for(node: BoundOperator, only_restating: bool = False) -> Erratum | None:
    """Return the row of `ERRATA` that concerns an operator, if any does."""
    for erratum in (_RESTATING if only_restating else _ALL).get(node.kind, ()):
        if erratum.applies(node):
            return erratum
    return None
