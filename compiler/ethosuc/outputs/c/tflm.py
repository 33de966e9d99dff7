"""`--runtime tflm`: the compiled .tflite as an array, and what TFLite Micro needs to run it."""

from ethosuc.compiled.model import CompiledModel
from ethosuc.frontends.precompiled import UNPLANNED, offline_plan
from ethosuc.frontends.read import read_model
from ethosuc.frontends.tflite.micro import MICRO_CUSTOM_METHODS
from ethosuc.graph.attributes import Custom
from ethosuc.graph.model import Model, Operator
from ethosuc.graph.state import reset_byte
from ethosuc.options import Options
from ethosuc.outputs.c import header, placement
from ethosuc.outputs.c.text import LONG_STRINGS, ByteArray, identifier, indented, string_literal
from ethosuc.outputs.c.tflm_arena import interpreter_arena_bytes

# The resolver's methods, where they are not just the operator's name in camel case.
_BUILTIN_METHODS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}


def tflm_library(
    compiled: CompiledModel, options: Options, tflite: bytes
) -> tuple[list[str], list[str | ByteArray]]:
    """Return the header and the source."""
    name, target = options.name, compiled.target
    model = read_model(tflite)  # The file, not the plan, is what the interpreter will see.
    operators = [operator for graph in model.graphs for operator in graph.operators]
    factories: dict[str, str] = {}
    additions = sorted({_addition(operator, name, factories) for operator in operators})
    arena_bytes = header.whole_lines(interpreter_arena_bytes(model))
    declarations = [
        *placement.target_facts(name, target),
        *placement.unsupplied_settings_error(name, target),
        "",
        "/* The arena holds the planned tensors, and the interpreter's own data. */",
        *header.defines(
            name,
            ARENA_BYTES=arena_bytes,
            FAST_BYTES=header.fast_bytes(compiled),
            MODEL_BYTES=len(tflite),
            OPERATOR_COUNT=len(additions),
            RESOURCE_VARIABLES=_variable_count(model),
        ),
        *header.edge_counts(name, compiled),
        "",
        f"extern const uint8_t {name}_model[];",
        "",
        *placement.define_memory(name, target, arena_bytes, header.fast_bytes(compiled)),
        "",
        "/* Call this after AllocateTensors(), with the arena that the interpreter was given.",
        " * TFLite Micro from before February 2023 leaves the NPU's state uninitialised. */",
        f"void {name}_reset_state(void *tensor_arena);",
    ]
    for label, _, tensor in header.edges(compiled):
        declarations += ["", *header.tensor_facts(f"{name}_{label}", tensor)]
    array = placement.npu_array(f"{name}_model", tflite, target)
    includes = [f'#include "{name}.h"', "", "#include <string.h>", ""]
    source: list[str | ByteArray] = [*includes, LONG_STRINGS, "", *_reset(name, model), "", array]
    resolver = _resolver(name, additions, list(factories.values()))
    return header.guarded(name, ["ethosuc"], declarations, resolver), source


def _reset(name: str, model: Model) -> list[str]:
    """Return a function that fills each variable tensor where the plan has it.

    Older releases put such a tensor elsewhere, and reset only that copy, which the NPU never sees.
    """
    fills = {
        offset: f"memset(arena + {offset}, {reset_byte(tensor)}, {tensor.size_bytes});"
        for graph, plan in zip(model.graphs, offline_plan(model), strict=True)
        for tensor, offset in zip(graph.tensors, plan, strict=True)
        if tensor.state is not None and offset != UNPLANNED
    }
    body = [
        "/* The interpreter starts its plan on 16 bytes. */",
        "uint8_t *const arena = (uint8_t *)tensor_arena + (-(uintptr_t)tensor_arena & 15);",
        *(fills[offset] for offset in sorted(fills)),
    ]
    head = f"void {name}_reset_state(void *tensor_arena) {{"
    return [head, *indented(body if fills else ["(void)tensor_arena;"]), "}"]


def _variable_count(model: Model) -> int:
    operators = (operator for graph in model.graphs for operator in graph.operators)
    return len({operator.attributes for operator in operators if operator.kind == "VAR_HANDLE"})


def _addition(operator: Operator, name: str, factories: dict[str, str]) -> str:
    """Return the resolver's call for an operator; a third party's adds to `factories`."""
    if not isinstance(operator.attributes, Custom):
        camel_case = operator.kind.title().replace("_", "")
        return f"Add{_BUILTIN_METHODS.get(operator.kind, camel_case)}()"
    code = operator.attributes.code
    if code in MICRO_CUSTOM_METHODS:
        return f"Add{MICRO_CUSTOM_METHODS[code]}()"
    if code not in factories:
        factories[code] = identifier(f"{name}_register", code, taken=factories.values())
    return f"AddCustom({string_literal(code)}, {factories[code]}())"


def _resolver(name: str, additions: list[str], factories: list[str]) -> list[str]:
    """A template, so that the header needs none of TFLite Micro's."""
    supplied = [
        "",
        "/* Custom operators, for the firmware to define. */",
        "struct TFLMRegistration;",
    ]
    supplied += [f"TFLMRegistration *{factory}();" for factory in factories]
    return [
        *(supplied if factories else []),
        "",
        f"/* Fills a tflite::MicroMutableOpResolver<{name.upper()}_OPERATOR_COUNT>. */",
        "template <typename Resolver>",
        f"bool {name}_add_operators(Resolver &{'resolver' * bool(additions)}) {{",
        *(f"  if (resolver.{addition} != 0) return false;" for addition in additions),
        "  return true;",
        "}",
    ]
