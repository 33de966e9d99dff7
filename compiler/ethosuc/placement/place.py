"""Puts each operator on the NPU or, with a reason, on the CPU, if the user allows that."""

from collections.abc import Sequence

from ethosuc.frontends.quantising import FLOATS, how_to_quantise
from ethosuc.frontends.tflite.detection import DETECTION_CODE
from ethosuc.frontends.tflite.micro import MICRO_CUSTOM_METHODS
from ethosuc.graph.attributes import Custom
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.kinds import data_positions
from ethosuc.graph.model import ABSENT, Model
from ethosuc.npu.generation import features_for
from ethosuc.options import Options, forced_kinds
from ethosuc.placement.general import (
    HOW_TO_QUANTISE,
    LISTED,
    NOT_CONTROL,
    NOT_CUSTOM,
    NOT_FLOAT,
    NOT_FORCED,
    TENSOR_CONSTRAINTS,
    TensorConstraint,
    first_fault,
)
from ethosuc.placement.order import segments_for
from ethosuc.placement.refusals import check_cpu_share, check_names
from ethosuc.placement.rule import Constraint, Rule, RuleLookup
from ethosuc.placement.types import PlacedModel, Verdict
from ethosuc.target.types import Target


def place(model: Model, target: Target, options: Options, rule_for: RuleLookup) -> PlacedModel:
    features = features_for(target.accelerator)
    check_names(model, options)
    forced = forced_kinds(options)
    kinds = dict.fromkeys([each.kind for graph in model.graphs for each in graph.operators])
    rules = {kind: rule_for(kind, features) for kind in kinds}
    # Only generated kernels can run a chain, and an image has none.
    fuses = options.runtime == "direct" and "image" not in options.emit
    on_cpu: list[tuple[BoundOperator, Verdict]] = []
    on_npu: list[BoundOperator] = []
    inexact = []
    segments = []
    for graph in model.graphs:
        sides = []
        fit: set[int] = set()
        for operator in graph.operators:
            node = BoundOperator(graph, operator)
            rule = rules[operator.kind]
            if operator.kind in forced and operator.kind != "CUSTOM":
                named = ",".join(options.force_cpu)
                verdict: Verdict | None = _verdict(
                    node, NOT_FORCED, [f"--force-cpu names {named}"], ""
                )
            elif rule is None:
                verdict = _unsupported(node, target)
            else:
                verdict = _unfit_tensors(node, rule, fit) or _first_broken(node, rule.constraints)
            if rule and not verdict and (error := _first_broken(node, rule.exactness)):
                if options.exact:
                    verdict = error._replace(remedy="Leave out --exact to accept that.")
                else:
                    inexact.append(error._replace(remedy="--exact leaves it on the CPU."))
            sides.append(verdict is None)
            if verdict is None:
                on_npu.append(node)
            else:
                on_cpu.append((node, verdict))
        segments.append(segments_for(graph, sides, fuses))
    if any(verdict.remedy == HOW_TO_QUANTISE for _, verdict in on_cpu):
        advice = {HOW_TO_QUANTISE: how_to_quantise(model)}
        on_cpu = [(n, v._replace(remedy=advice.get(v.remedy, v.remedy))) for n, v in on_cpu]
    check_cpu_share(model, on_npu, on_cpu, options)
    return PlacedModel(model, tuple(segments), tuple(v for _, v in on_cpu), tuple(inexact))


def _verdict(node: BoundOperator, constraint: str, offences: Sequence[str], remedy: str) -> Verdict:
    operator = node.operator
    kind = operator.attributes.code if isinstance(operator.attributes, Custom) else operator.kind
    named = [tensor for tensor in operator.outputs + operator.inputs if tensor != ABSENT]
    name = node.graph.tensors[named[0]].name if named else ""
    return Verdict(kind, name, constraint, "; ".join(dict.fromkeys(offences)), remedy)


def _unsupported(node: BoundOperator, target: Target) -> Verdict:
    graph, operator = node
    if operator.calls:
        remedy = "The operators in those graphs still run on the NPU where they can."
        return _verdict(node, NOT_CONTROL, [f"it calls graph {n}" for n in operator.calls], remedy)
    tensors = [graph.tensors[t] for t in operator.inputs + operator.outputs if t != ABSENT]
    floats = [tensor for tensor in tensors if tensor.dtype in FLOATS]
    if isinstance(operator.attributes, Custom):
        text, remedy = NOT_CUSTOM, _custom_remedy(operator.attributes.code)
    elif floats:
        text, remedy, tensors = NOT_FLOAT, _float_remedy(node), floats
    else:
        text = LISTED
        remedy = f"`ethosuc operators --accelerator-config {target.accelerator.name}` lists those."
    operands = [f"'{t.name}' is {t.dtype.value} {list(t.shape)}" for t in tensors]
    return _verdict(node, text, operands or [f"it is {operator.kind}"], remedy)


def _custom_remedy(code: str) -> str:
    if code == DETECTION_CODE:
        return "The generated C and TFLite Micro both have its kernel."
    if code in MICRO_CUSTOM_METHODS:
        return "TFLite Micro has its kernel. For --runtime direct, write one in the firmware."
    return "The firmware must supply its kernel."


def _float_remedy(node: BoundOperator) -> str:
    graph, operator = node
    if operator.kind == "QUANTIZE" and operator.inputs[0] in graph.inputs:
        return "--integer-io takes the input already quantised."
    if operator.kind == "DEQUANTIZE" and operator.outputs[0] in graph.outputs:
        return "--integer-io gives the output still quantised."
    return HOW_TO_QUANTISE


def _unfit_tensors(node: BoundOperator, rule: Rule, fit: set[int]) -> Verdict | None:
    """Return the first general constraint that the data inputs and the outputs break.

    `fit` remembers the tensors that meet those of the strictest rule, but for their type.
    """
    tensors, operator = node.graph.tensors, node.operator
    inputs = [operator.inputs[at] for at in data_positions(operator) if rule.checks_inputs]
    offences: dict[TensorConstraint, list[str]] = {}
    for index in (*inputs, *operator.outputs):
        if index in fit and tensors[index].dtype in rule.types:
            continue
        if fault := first_fault(tensors[index], rule):
            offences.setdefault(fault[0], []).append(f"'{tensors[index].name}' {fault[1]}")
        elif rule.quantised and not rule.int16_zero_points:
            fit.add(index)
    if not offences:
        return None
    broken = min(offences, key=TENSOR_CONSTRAINTS.index)
    remedy = _float_remedy(node) if broken.text is NOT_FLOAT else broken.remedy
    return _verdict(node, broken.text, offences[broken], remedy)


def _first_broken(node: BoundOperator, constraints: Sequence[Constraint]) -> Verdict | None:
    for text, check, remedy in constraints:
        if offences := [*check(node)]:
            return _verdict(node, text, offences, remedy)
    return None
