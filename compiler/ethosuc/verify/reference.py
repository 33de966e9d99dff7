"""What a source model should give: TFLite Micro's results, and LiteRT's for what that refuses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ethosuc.frontends.precompiled import is_compiled
from ethosuc.graph.model import Model
from ethosuc.simulator.layout import Array
from ethosuc.verify.interpreter import (
    ENGINE_NAMES,
    Engine,
    Inferences,
    InterpreterError,
    Session,
    installed_engines,
)
from ethosuc.verify.kernels import ample_arena_bytes, can_run_whole
from ethosuc.verify.run import Runner


class Call(NamedTuple):
    graph: int
    inputs: Sequence[Array]


class Expected(NamedTuple):
    reference: str
    outputs: Inferences


def start_reference(
    source: bytes, model: Model, calls: Sequence[Call], wanted: Engine | None
) -> Callable[[], Expected]:
    """Set the reference to work, and return a function that waits for it."""
    if source[4:8] == b"TOSA":
        from ethosuc.verify.tosa_reference import run_tosa_reference

        return lambda: Expected(
            "the TOSA reference model", [run_tosa_reference(source, call.inputs) for call in calls]
        )
    if is_compiled(model):
        runner = Runner(model, engine=wanted)
        outputs_of_source = [runner.invoke(inputs, graph) for graph, inputs in calls]
        return lambda: Expected("SOURCE in the simulator", outputs_of_source)
    engine = installed_engines(wanted)[0]
    # An interpreter is given only the first graph to run.
    if any(call.graph for call in calls) or not can_run_whole(model, engine):
        return lambda: _operator_by_operator(model, calls, wanted)
    session = Session(engine, source, len(model.graphs[0].outputs), ample_arena_bytes(model))
    outputs = session.start([call.inputs for call in calls])

    def wait(_: Session = session) -> Expected:
        try:
            return Expected(ENGINE_NAMES[engine], outputs())
        except InterpreterError:
            return _operator_by_operator(model, calls, wanted)

    return wait


def _operator_by_operator(model: Model, calls: Sequence[Call], wanted: Engine | None) -> Expected:
    """The two interpreters round some operators differently. One operator that TFLite Micro
    lacks must not change what is right for all the others."""
    runner = Runner(model, engine=wanted)
    outputs = [runner.invoke(inputs, graph) for graph, inputs in calls]
    names = [name for engine, name in ENGINE_NAMES.items() if engine in runner.engines]
    reference = " and ".join(names) or ENGINE_NAMES[installed_engines(wanted)[0]]
    faults = dict.fromkeys(f"{each.kind} {each.fault}" for each in runner.corrections)
    if faults:
        reference += f" (corrected where its {', and its '.join(faults)})"
    return Expected(reference, outputs)
