"""The models and options that placement refuses outright."""

from collections.abc import Collection, Sequence

from ethosuc.errors import EthosucError
from ethosuc.frontends.quantising import how_to_quantise, not_quantised
from ethosuc.frontends.tflite.schema import OPERATORS
from ethosuc.graph.attributes import Custom
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.model import Model
from ethosuc.options import Options, forced_kinds
from ethosuc.placement.causes import by_cause, reasons, subject
from ethosuc.placement.types import Verdict

_MAX_LISTED = 10
_ANYWAY = "To compile it for the CPU as it is, pass --cpu-ops all."

OnCpu = Sequence[tuple[BoundOperator, Verdict]]


def check_names(model: Model, options: Options) -> None:
    if model.is_tosa and options.force_cpu:
        raise EthosucError("a TOSA model must run wholly on the NPU. Leave --force-cpu out.")
    allowed = options.cpu_ops if isinstance(options.cpu_ops, tuple) else ()
    if not allowed and not options.force_cpu:
        return
    known = OPERATORS + [
        operator.attributes.code
        for graph in model.graphs
        for operator in graph.operators
        if isinstance(operator.attributes, Custom)
    ]
    folded = {name.upper() for name in known}
    for option, names in (("--cpu-ops", allowed), ("--force-cpu", options.force_cpu)):
        for name in names:
            if name.upper() not in folded:
                from ethosuc.target.ini import nearest

                raise EthosucError(
                    f"{option} names {name!r}, which is neither a TFLite operator nor a custom one "
                    f"in this model. Did you mean {nearest(name, known)}?"
                )


def check_cpu_share(
    model: Model, on_npu: Sequence[BoundOperator], on_cpu: OnCpu, options: Options
) -> None:
    if model.is_tosa:  # Its control flow needs no kernel.
        on_cpu = [(node, verdict) for node, verdict in on_cpu if not node.operator.calls]
    if model.is_tosa and on_cpu:
        raise EthosucError(
            "a TOSA model must run wholly on the NPU, but these operators cannot:\n"
            f"{_listing(on_cpu)}\nChange the model to do without them."
        )
    if options.cpu_ops is None:
        _check_worthwhile(model, on_npu, on_cpu)
    elif options.cpu_ops != "all":
        _check_allowed(on_cpu, options.cpu_ops, forced_kinds(options))


def _check_worthwhile(model: Model, on_npu: Sequence[BoundOperator], on_cpu: OnCpu) -> None:
    """Refuse a model that would leave the NPU idle, since that is rarely what was meant."""
    if on_cpu and (cause := not_quantised(model)):
        raise EthosucError(f"{cause} {how_to_quantise(model)} {_ANYWAY}")
    if on_cpu and not on_npu:
        raise EthosucError(
            f"no operator of this model can run on the NPU:\n{_listing(on_cpu)}\n{_ANYWAY}"
        )


def _check_allowed(on_cpu: OnCpu, allowed: Sequence[str], forced: Collection[str]) -> None:
    names = {name.upper() for name in (*allowed, *forced)}
    barred = [(n, v) for n, v in on_cpu if not names & {n.operator.kind, v.operator.upper()}]
    if barred:
        needed = ",".join(dict.fromkeys([*allowed, *(verdict.operator for _, verdict in barred)]))
        raise EthosucError(
            "these operators cannot run on the NPU, and --cpu-ops keeps them off the CPU:\n"
            f"{_listing(barred)}\nChange the model, or pass --cpu-ops {needed}."
        )


def _listing(on_cpu: OnCpu) -> str:
    groups = by_cause(verdict for _, verdict in on_cpu)
    lines = [f"  {subject(each)}: " + "\n    ".join(reasons(each)) for each in groups[:_MAX_LISTED]]
    if others := sum(map(len, groups[_MAX_LISTED:])):
        lines.append(f"  and {others} more.")
    return "\n".join(lines)
