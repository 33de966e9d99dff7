"""Recognises the 8-bit softmax that TFLite's converter spells out in some forty operators."""

import functools

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator
from ethosuc.graph.tosa import Operand, Result, Tosa
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import RECIPROCAL_INTERCEPT, RECIPROCAL_SLOPE
from ethosuc.passes.tosa.draft import Draft, settings_of
from ethosuc.passes.tosa.tables import chains_of

# A step is its result's name, its kind, its inputs (names, or uniform constants) and its settings.
_Pattern = tuple[str, str, tuple[str | int, ...], Tosa]
_ONE, _TWO = Tosa((Operand(),)), Tosa((Operand(), Operand()))
_LEAST_PEAK = 2**30  # Of the exponentials; exp(0) is all but 2**31.


def replace_softmaxes(draft: Draft) -> None:
    operators = draft.live()
    if not any(operator.kind == "tosa.CLZ" for operator in operators):
        return
    differences = {
        operator.outputs[0]: x
        for operator in operators
        if (x := _below_maximum(draft, operator)) is not None
    }
    chains = chains_of(draft, operators, differences, differences, (-255, 0))
    for operator in operators:
        out = operator.outputs[0]
        if operator.kind != "tosa.RESCALE" or draft.tensors[out].dtype is not DType.INT8:
            continue
        shape = draft.tensors[out].shape
        found = _match(draft, out, _normalisation(len(shape) - 1)).get("exponentials")
        if found is None or found not in chains:
            continue
        root, entries = chains[found].root, chains[found].values
        alike = draft.tensors[root].shape == draft.tensors[found].shape == shape
        if alike and entries.min() >= 0 and entries[-1] >= _LEAST_PEAK:
            table = draft.constant(out, entries, DType.INT32)
            draft.write(out, "tosa.SOFTMAX", differences[root], table, settings=_TWO)


def _below_maximum(draft: Draft, operator: Operator) -> int | None:
    """Return the int8 tensor x, if `operator` gives x less its maximum along the last axis."""
    if operator.kind != "tosa.SUB":
        return None
    out = operator.outputs[0]
    steps: list[_Pattern] = [
        ("largest", "REDUCE_MAX", ("wide",), _ONE._replace(axis=len(draft.tensors[out].shape) - 1)),
        ("out", "SUB", ("wide", "largest"), _TWO),
    ]
    widening = draft.writers.get(_match(draft, out, steps).get("wide", -1))
    if widening is None or widening.kind not in ("tosa.RESCALE", "tosa.CAST"):
        return None
    settings, x = settings_of(widening), widening.inputs[0]
    is_plain = settings.result == Result() and not settings.operands[0].unsigned
    return x if is_plain and draft.tensors[x].dtype is DType.INT8 else None


@functools.cache
def _normalisation(axis: int) -> list[_Pattern]:
    """Return the steps that divide the exponentials by their sum, with Newton's method."""

    def product(name: str, a: str, b: str | int, shift: int) -> _Pattern:
        settings = _TWO._replace(result=Result((Scale(1, shift),)), may_overflow=not shift)
        return name, "MUL", (a, b), settings

    rounding = _TWO._replace(rounds=True)
    steps: list[_Pattern] = [
        ("terms", "ARITHMETIC_RIGHT_SHIFT", ("exponentials", 12), rounding),
        ("sum", "REDUCE_SUM", ("terms",), _ONE._replace(axis=axis)),
        ("zeros", "CLZ", ("sum",), _ONE),
        ("headroom", "SUB", ("zeros", 1), _TWO),
        ("d", "LOGICAL_LEFT_SHIFT", ("sum", "headroom"), _TWO._replace(may_overflow=True)),
        product("slope", "d", RECIPROCAL_SLOPE, 31),
        ("x0", "ADD", ("slope", RECIPROCAL_INTERCEPT), _TWO),
    ]
    for n in range(3):
        steps += [
            product(f"dx{n}", f"x{n}", "d", 31),
            (f"error{n}", "SUB", (2**29, f"dx{n}"), _TWO),
            product(f"quarter{n}", f"x{n}", f"error{n}", 31),
            product(f"step{n}", f"quarter{n}", 4, 0),
            (f"x{n + 1}", "ADD", (f"x{n}", f"step{n}"), _TWO),
        ]
    return [
        *steps,
        product("scaled", "exponentials", "x3", 30),
        ("shift", "SUB", (35, "zeros"), _TWO),
        ("shares", "ARITHMETIC_RIGHT_SHIFT", ("scaled", "shift"), rounding),
        ("out", "RESCALE", ("shares",), _ONE._replace(result=Result(zero_point=-128))),
    ]


def _match(draft: Draft, out: int, steps: list[_Pattern]) -> dict[str, int]:
    """Return the tensor for each name if the steps lead to `out`, and otherwise nothing."""
    named = {"out": out}
    for name, kind, inputs, settings in reversed(steps):
        operator = draft.writers.get(named[name])
        if operator is None or (operator.kind, operator.attributes) != (f"tosa.{kind}", settings):
            return {}
        for wanted, tensor in zip(inputs, operator.inputs, strict=True):
            if isinstance(wanted, str):
                agrees = named.setdefault(wanted, tensor) == tensor
            else:
                agrees = draft.tensors[tensor].elements == 1 and draft.uniform(tensor) == wanted
            if not agrees:
                return {}
    return named
