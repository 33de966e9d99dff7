"""What a source model should give: TFLite Micro's results, and LiteRT's for what that refuses."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ethosuc.frontends.precompiled import is_compiled
from ethosuc.frontends.tflite.micro import is_third_party
from ethosuc.graph.model import Model
from ethosuc.simulator.layout import Array
from ethosuc.verify.compiled_file import Key
from ethosuc.verify.interpreter import (
    ENGINE_NAMES,
    Engine,
    Inferences,
    InterpreterError,
    Session,
    installed_engines,
)
from ethosuc.verify.kernels import ample_arena_bytes, can_run_whole
from ethosuc.verify.layers import Layer, Tally, layers_of
from ethosuc.verify.run import Runner
from ethosuc.verify.source_file import widened, with_outputs


class Call(NamedTuple):
    graph: int
    inputs: Sequence[Array]


class Expected(NamedTuple):
    reference: str
    outputs: Inferences


def start_reference(
    source: bytes,
    model: Model,
    calls: Sequence[Call],
    wanted: Engine | None,
    tally: Tally | None = None,
) -> Callable[[], Expected]:
    """Set the reference to work, and return a function that waits for it.

    By then, `tally` has counted the results of the model's layers.
    """
    layers = layers_of(model) if tally else {}
    tensors = [*model.graphs[0].outputs, *(index for _, index in layers)]
    if model.is_tosa:
        from ethosuc.verify.tosa_reference import run_tosa_reference

        def run_tosa() -> Expected:
            results = run_tosa_reference(source, [call.inputs for call in calls], tensors)
            return Expected("the TOSA reference model", _outputs(results, layers, tally))

        return run_tosa
    if is_compiled(model):
        runner = Runner(model, engine=wanted, tally=tally, uses_stand_ins=True)
        outputs_of_source = [runner.invoke(inputs, graph) for graph, inputs in calls]
        return lambda: Expected("SOURCE in the simulator", outputs_of_source)
    engine = installed_engines(wanted)[0]
    # An interpreter runs only the first graph, and shows only that graph's tensors.
    if (
        any(call.graph for call in calls)
        or any(graph for graph, _ in layers)
        or any(is_third_party(each) for graph in model.graphs for each in graph.operators)
        or not can_run_whole(model, engine)
    ):
        return lambda: _operator_by_operator(model, calls, wanted, tally)
    file = with_outputs(source, model, tensors)
    session = Session(engine, file, len(tensors), ample_arena_bytes(model))
    results = session.start([call.inputs for call in calls])

    def wait(_: Session = session) -> Expected:
        try:
            return Expected(ENGINE_NAMES[engine], _outputs(results(), layers, tally))
        except InterpreterError:
            return _operator_by_operator(model, calls, wanted, tally)

    return wait


def _outputs(results: Inferences, layers: Mapping[Key, Layer], tally: Tally | None) -> Inferences:
    """Return the model's own outputs, and count the layers' results, which follow those."""
    outputs = []
    for arrays in results:
        first_layer = len(arrays) - len(layers)
        outputs.append(arrays[:first_layer])
        if tally:
            for layer, stored in zip(layers.values(), arrays[first_layer:], strict=True):
                tally.add(layer.factors, layer.centred(stored))
            tally.end_inference()
    return outputs


def _operator_by_operator(
    model: Model, calls: Sequence[Call], wanted: Engine | None, tally: Tally | None
) -> Expected:
    """The two interpreters round some operators differently. One operator that TFLite Micro
    lacks must not change what is right for all the others."""
    runner = Runner(widened(model), engine=wanted, tally=tally, uses_stand_ins=True)
    outputs = [runner.invoke(inputs, graph) for graph, inputs in calls]
    names = [name for engine, name in ENGINE_NAMES.items() if engine in runner.engines]
    reference = " and ".join(names) or ENGINE_NAMES[installed_engines(wanted)[0]]
    faults = dict.fromkeys(f"{each.kind} {each.fault}" for each in runner.corrections)
    if faults:
        reference += f" (corrected where its {', and its '.join(faults)})"
    return Expected(reference, outputs)
