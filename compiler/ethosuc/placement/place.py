"""Puts each operator on the NPU or, with a reason, on the CPU, if the user allows that."""

from collections.abc import Sequence

from ethosuc.errors import EthosucError
from ethosuc.graph.attributes import Custom
from ethosuc.graph.model import ABSENT, Model
from ethosuc.npu.generation import Features, features_for
from ethosuc.options import Options
from ethosuc.placement.general import FLOATS, HOW_TO_QUANTISE, TENSOR_CONSTRAINTS
from ethosuc.placement.node import Node
from ethosuc.placement.order import segments_for
from ethosuc.placement.registry import rule_for
from ethosuc.placement.rule import Constraint, Rule
from ethosuc.placement.types import PlacedModel, Verdict
from ethosuc.target.types import Target

_LAYERS = (
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "TRANSPOSE_CONV",
    "SVDF",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
)
_MAX_LISTED = 10


def place(model: Model, target: Target, options: Options) -> PlacedModel:
    features = features_for(target.accelerator)
    _check_address_range(model, target, features)
    on_cpu: list[tuple[Node, Verdict]] = []
    on_npu: list[Node] = []
    inexact = []
    segments = []
    for graph in model.graphs:
        sides = []
        for operator in graph.operators:
            node = Node(graph, operator)
            rule = rule_for(operator.kind, features)
            verdict = _unsupported(node, target) if rule is None else _judge(node, rule)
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
        segments.append(segments_for(graph, sides))
    if getattr(model, "is_tosa", False) and on_cpu:
        raise EthosucError(
            "a TOSA model must run wholly on the NPU, but these operators cannot:\n"
            f"{_listing([verdict for _, verdict in on_cpu])}\nChange the model to do without them."
        )
    if options.cpu_ops is None:
        _check_worthwhile(on_npu, on_cpu)
    elif options.cpu_ops != "all":
        _check_allowed(on_cpu, options.cpu_ops)
    return PlacedModel(model, tuple(segments), tuple(v for _, v in on_cpu), tuple(inexact))


def _verdict(node: Node, constraint: str, offences: Sequence[str], remedy: str) -> Verdict:
    operator = node.operator
    kind = operator.attributes.code if isinstance(operator.attributes, Custom) else operator.kind
    named = [tensor for tensor in operator.outputs + operator.inputs if tensor != ABSENT]
    name = node.graph.tensors[named[0]].name if named else ""
    return Verdict(kind, name, constraint, "; ".join(dict.fromkeys(offences)), remedy)


def _unsupported(node: Node, target: Target) -> Verdict:
    tensors = [
        node.graph.tensors[t] for t in node.operator.inputs + node.operator.outputs if t != ABSENT
    ]
    operands = [
        f"'{tensor.name}' is {tensor.dtype.value} {list(tensor.shape)}" for tensor in tensors
    ]
    if node.operator.kind == "CUSTOM":
        text, remedy = "A custom operator runs on the CPU.", "The firmware must supply its kernel."
    elif node.operator.kind in ("QUANTIZE", "DEQUANTIZE"):
        text, remedy = "The NPU has no floating point.", _float_remedy(node)
    else:
        text = "The operator must be one that the NPU can run."
        remedy = f"`ethosuc operators --accelerator-config {target.accelerator.name}` lists those."
    return _verdict(node, text, operands or [f"it is {node.operator.kind}"], remedy)


def _float_remedy(node: Node) -> str:
    graph, operator = node
    if operator.kind == "QUANTIZE" and operator.inputs[0] in graph.inputs:
        return "--integer-io takes the input already quantised."
    if operator.kind == "DEQUANTIZE" and operator.outputs[0] in graph.outputs:
        return "--integer-io gives the output still quantised."
    return HOW_TO_QUANTISE


def _judge(node: Node, rule: Rule) -> Verdict | None:
    """Return the first constraint that an operator breaks."""
    graph, operator = node
    inputs = operator.inputs
    if rule.data_inputs is not None:
        inputs = tuple([inputs[at] for at in rule.data_inputs if at < len(inputs)])
    tensors = [graph.tensors[index] for index in inputs + operator.outputs if index != ABSENT]
    for text, check, remedy in TENSOR_CONSTRAINTS:
        for tensor in tensors:
            if check(tensor, rule):
                offences = [f"'{t.name}' {fault}" for t in tensors if (fault := check(t, rule))]
                if tensor.dtype in FLOATS and remedy is HOW_TO_QUANTISE:
                    return _verdict(node, text, offences, _float_remedy(node))
                return _verdict(node, text, offences, remedy)
    return _first_broken(node, rule.constraints)


def _first_broken(node: Node, constraints: Sequence[Constraint]) -> Verdict | None:
    for text, check, remedy in constraints:
        if offences := list(check(node)):
            return _verdict(node, text, offences, remedy)
    return None


def _check_address_range(model: Model, target: Target, features: Features) -> None:
    # Offsets in a memory plan are signed 32-bit numbers, whatever the NPU could reach.
    limit_bytes = min(2**features.address_bits, 2**31)
    for graph in model.graphs:
        for tensor in graph.tensors:
            if tensor.size_bytes >= limit_bytes:
                raise EthosucError(
                    f"tensor '{tensor.name}' of shape {list(tensor.shape)} takes "
                    f"{tensor.size_bytes} bytes, past the {limit_bytes} that can be addressed for "
                    f"{target.accelerator.name}. Convert the model with a smaller input or batch."
                )


def _check_worthwhile(on_npu: Sequence[Node], on_cpu: Sequence[tuple[Node, Verdict]]) -> None:
    """Refuse a model that would leave the NPU idle, since that is rarely what was meant."""
    anyway = "To compile it for the CPU as it is, pass --cpu-ops all."
    if any(node.operator.kind in _LAYERS for node in on_npu):
        return
    for node, verdict in on_cpu:
        if node.operator.kind in _LAYERS and node.output().dtype in FLOATS:
            weights = node.input(2 if node.operator.kind == "UNIDIRECTIONAL_SEQUENCE_LSTM" else 1)
            what = (
                "a float"
                if weights.dtype in FLOATS
                else "a dynamic-range (only its weights are quantised)"
            )
            raise EthosucError(
                f"this is {what} model, and the NPU has no floating point: {verdict.operator} "
                f"'{verdict.name}' computes {node.output().dtype.value}. {HOW_TO_QUANTISE} {anyway}"
            )
    if on_cpu and not on_npu:
        listing = _listing([verdict for _, verdict in on_cpu])
        raise EthosucError(f"no operator of this model can run on the NPU:\n{listing}\n{anyway}")


def _check_allowed(on_cpu: Sequence[tuple[Node, Verdict]], allowed: Sequence[str]) -> None:
    names = {name.upper() for name in allowed}
    barred = [v for node, v in on_cpu if not names & {node.operator.kind, v.operator.upper()}]
    if barred:
        needed = ",".join(dict.fromkeys([*allowed, *(verdict.operator for verdict in barred)]))
        raise EthosucError(
            f"these operators cannot run on the NPU, and --cpu-ops keeps them off the CPU:\n"
            f"{_listing(barred)}\nChange the model, or pass --cpu-ops {needed}."
        )


def _listing(verdicts: Sequence[Verdict]) -> str:
    lines = [
        f"  {v.operator} '{v.name}': {v.constraint} Here {v.detail}. {v.remedy}".rstrip()
        for v in verdicts[:_MAX_LISTED]
    ]
    if len(verdicts) > _MAX_LISTED:
        lines.append(f"  and {len(verdicts) - _MAX_LISTED} more.")
    return "\n".join(lines)
