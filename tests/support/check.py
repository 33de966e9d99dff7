"""Compile a model, run it in the simulator with every check on, and compare with the reference."""

from ethosuc.frontends.read import read_model
from ethosuc.options import Options
from ethosuc.outputs.tflite import write_model
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from ethosuc.verify.compare import verify
from ethosuc.verify.intents import meanings_of


def assert_exact(
    model_bytes,
    accelerator="ethos-u55-128",
    *,
    memory_mode=None,
    system_config=None,
    inferences=2,
    wholly_on_npu=True,
    inputs=None,
    tolerance=0,
    **options,
):
    """Return the Compilation. `options` are fields of `Options`.

    The made-up inputs are noise, waves, extremes and faint noise, in turn. `inputs` replaces them
    with a list of arrays for each inference. `tolerance` is for operators with a stated bound.
    """
    target = resolve_target(accelerator, system_config=system_config, memory_mode=memory_mode)
    defaults = {"emit": ("tflite",), "cpu_ops": "all"}
    compilation = compile_model(model_bytes, target, Options(**defaults | options))
    if wholly_on_npu:
        assert not compilation.compiled.cpu_operators, compilation.compiled.cpu_operators
    result = check(model_bytes, compilation, inferences=inferences, inputs=inputs)
    wrong = [output for output in result.outputs if output.largest_difference > tolerance]
    assert not wrong, f"{accelerator} differs from {result.reference}: {wrong}"
    assert tolerance or not result.wrong_layer, f"{accelerator} differs in {result.wrong_layer}"
    assert not result.copying_fault, f"state is lost: {result.copying_fault}"
    assert not result.assumptions, f"unconfirmed uses of {accelerator}: {result.assumptions}"
    return compilation


def check(model_bytes, compilation, **arguments):
    """Return the Verification of a Compilation. A hazard or a misdirected read raises."""
    (tflite,) = (data for name, data in compilation.files.items() if name.endswith(".tflite"))
    return verify(model_bytes, tflite, meanings=meanings_of(compilation.compiled), **arguments)


def without_softmax(model_bytes):
    """Return the model cut off before its last SOFTMAX, which can hide errors in the logits."""
    model = read_model(model_bytes)
    graph = model.graphs[0]
    softmax = [operator for operator in graph.operators if operator.kind == "SOFTMAX"][-1]
    dropped = set(softmax.outputs)
    operators = []
    for operator in graph.operators:
        if operator is softmax or dropped.intersection(operator.inputs):
            dropped.update(operator.outputs)
        else:
            operators.append(operator)
    outputs = (softmax.inputs[0], *(index for index in graph.outputs if index not in dropped))
    graph = graph._replace(operators=tuple(operators), outputs=outputs)
    return write_model(model._replace(graphs=(graph, *model.graphs[1:]), signatures=()))
