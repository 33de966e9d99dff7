"""`--runtime direct`: a library that runs the whole model, with no interpreter."""

from ethosuc.compiled.model import CompiledModel
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Model
from ethosuc.options import Options
from ethosuc.outputs.c import header, placement
from ethosuc.outputs.c.calls import MEMORY, Call, call_definitions, call_of
from ethosuc.outputs.c.program import Program
from ethosuc.outputs.c.stack import stack_bytes
from ethosuc.outputs.c.text import LONG_STRINGS, ByteArray, braces, indented, public_type, quoted
from ethosuc.outputs.entry_points import EntryPoint, entry_points
from ethosuc.outputs.timed_steps import build_id, timed_steps

_PAYLOAD_ALIGNMENT = 16


def direct_library(
    compiled: CompiledModel, options: Options
) -> tuple[list[str], list[str | ByteArray]]:
    """Return the header and the source."""
    name = options.name
    entries = entry_points(compiled.model, options)
    program = Program(compiled, name, dict.fromkeys(entry.graph for entry in entries))
    stream, jobs = _jobs(compiled, name)
    programs = {_role(graph): body for graph, body in program.inferences.items()}
    programs["setup"] = program.setup
    if options.self_test:
        from ethosuc.outputs.c.self_test import self_test_program

        programs["self_test"] = self_test_program(compiled)
    code = [
        *jobs,
        *_profile(compiled, name),
        *_programs(programs, compiled, name),
        *_interface(compiled, program, options),
    ]
    code += [line for entry in entries for line in _entry_definitions(compiled, program, entry)]
    runtime = [*program.includes, "profile", *["self_test"] * options.self_test]
    runtime += ["edges"] * (options.stream_input or options.separate_io)
    includes = [f'#include "{name}.h"', "", "#include <string.h>", ""]
    includes += [f'#include "ethosuc/{include}.h"' for include in runtime]
    source: list[str | ByteArray] = [
        *(*includes, "", LONG_STRINGS, ""),
        *program.constants,
        *(*program.kernels, *code, ""),
        placement.npu_array(f"{name}_command_stream", stream, compiled.target),
        placement.npu_array(f"{name}_weights", compiled.constants, compiled.target),
    ]
    return header.guarded(name, ["ethosuc"], _declarations(compiled, program, options)), source


def _declarations(compiled: CompiledModel, program: Program, options: Options) -> list[str]:
    name = options.name
    arena_bytes, fast_bytes = header.whole_lines(compiled.arena_bytes), header.fast_bytes(compiled)
    lines = [
        *placement.target_facts(name, compiled.target),
        "",
        *header.defines(
            name,
            ARENA_BYTES=arena_bytes,
            FAST_BYTES=fast_bytes,
            STATE_BYTES=len(compiled.state),
            COMMAND_STREAM_BYTES=compiled.command_stream_bytes,
            WEIGHTS_BYTES=len(compiled.constants),
            NPU_JOBS=len(compiled.jobs),
        ),
        "",
        "/* The most stack that a call takes on a Cortex-M, less the driver's and your own. */",
        *header.defines(
            name, STACK_BYTES=stack_bytes(program.argument_counts, program.fallible_calls)
        ),
        "",
        f"extern const uint8_t {name}_command_stream[];",
        f"extern const uint8_t {name}_weights[];",
        "",
        *placement.define_memory(name, compiled.target, arena_bytes, fast_bytes),
        "",
        "/* Checks the memory's sizes and alignment, and resets the model's state. */",
        f"ethosuc_status {name}_init({MEMORY});",
    ]
    if options.self_test:
        lines += [
            "",
            f"/* Runs each NPU job on a pattern and checks its answer; then calls {name}_init. */",
            f"ethosuc_status {name}_self_test({MEMORY});",
        ]
    lines += [
        "",
        "#ifdef ETHOSUC_PROFILE",
        "/* Prints each step's mean time since the last call, for `ethosuc profile`. */",
        f"{_print_profile(name)};",
        "#endif",
    ]
    for entry in entry_points(compiled.model, options):
        lines += _entry_declarations(compiled, entry)
    if program.user_functions.prototypes:
        lines += ["", "/* Custom operators, for the firmware to define. */"]
    return [*lines, *program.user_functions.prototypes]


def _entry_declarations(compiled: CompiledModel, entry: EntryPoint) -> list[str]:
    prefix, call = entry.prefix, call_of(compiled, entry.graph)
    lines = [
        "",
        *_invoke_comment(compiled.model, entry, call),
        f"{call.invoke(prefix)};",
        "",
        "/* The same without blocking: start, then poll while the result is ETHOSUC_RUNNING. */",
        f"{call.start(prefix)};",
        f"static inline ethosuc_status {prefix}_poll(ethosuc_run *run) {{",
        "  return ethosuc_poll(run);",
        "}",
        "",
        *header.edge_counts(prefix, compiled, entry.graph),
    ]
    for label, _, tensor in header.edges(compiled, entry.graph):
        lines += ["", *header.tensor_facts(f"{prefix}_{label}", tensor)]
        if label not in call.outside_arena:
            lines.append(f"{_edge_type(label, tensor.dtype)}{prefix}_{label}({MEMORY});")
    if (feed := compiled.model.row_feed) and entry.graph == 0:
        source = compiled.model.graphs[0].tensors[feed.source]
        rows = source.shape[feed.axis]
        facts = {"ROW_AXIS": feed.axis, "ROWS": rows, "ROW_BYTES": source.size_bytes // rows}
        lines += ["", *header.defines(f"{prefix}_input0", **facts)]
    return lines


def _invoke_comment(model: Model, entry: EntryPoint, call: Call) -> list[str]:
    subject = "Runs one inference."
    if len(model.signatures) > 1:
        key = (entry.signature or model.signatures[0]).key
        subject = (
            f"Runs the signature {quoted(key)}. All signatures share the arena and the state,\n"
            " * so each may overwrite the inputs and outputs that another has there."
        )
    return [f"/* {subject}", *(f" * {line}" for line in call.comment), " */"]


def _role(graph: int) -> str:
    """Return the name of the `ethosuc_model` that runs a graph."""
    return f"inference{graph or ''}"


def _edge_type(label: str, dtype: DType) -> str:
    return f"{'const ' * label.startswith('output')}{public_type(dtype)} *"


def _jobs(compiled: CompiledModel, name: str) -> tuple[bytes, list[str]]:
    """Return all payloads, and the table that finds each with its weights."""
    stream, rows = bytearray(), []
    parts: dict[range, int] = {}
    for number, job in enumerate(compiled.jobs):
        stream += bytes(-len(stream) % _PAYLOAD_ALIGNMENT)
        payload = f"{name}_command_stream + {len(stream)}", len(job.payload)
        weights = f"{name}_weights + {job.constants.start}", len(job.constants)
        is_clean = f"&weights_are_clean[{parts.setdefault(job.constants, len(parts))}]"
        rows.append(braces((*payload, *weights, is_clean, number)) + ",")
        stream += job.payload
    # The jobs of a graph that has no signature and no caller may be all that there are.
    table = [
        f"static bool weights_are_clean[{len(parts)}];",
        "",
        "static const ethosuc_job jobs[] __attribute__((unused)) = {",
        *indented(rows),
        "};",
        "",
    ]
    return bytes(stream), table if rows else []


def _print_profile(name: str) -> str:
    return f"void {name}_print_profile(uint32_t clock_hz, int (*print_line)(const char *))"


def _profile(compiled: CompiledModel, name: str) -> list[str]:
    count, build = max(len(timed_steps(compiled)), 1), build_id(compiled, name)
    return [
        "#ifdef ETHOSUC_PROFILE",
        f"static ethosuc_timing timings[{count}];",
        "",
        f"{_print_profile(name)} {{",
        f'  ethosuc_print_timings("{build}", timings, {count}, clock_hz, print_line);',
        "}",
        "#endif",
        "",
    ]


def _programs(programs: dict[str, list[str]], compiled: CompiledModel, name: str) -> list[str]:
    sizes = (f"ETHOSUC_PADDED({name.upper()}_{region}_BYTES)" for region in ("ARENA", "FAST"))
    needs = ", ".join(sizes)
    target = f"{name.upper()}_NPU, {name.upper()}_SETTINGS"
    supplier = (
        "ETHOSUC_SUPPLIER_WITH_BUFFERS" if compiled.separates_io else "ETHOSUC_SETTINGS_SUPPLIER"
    )
    npu = f"{target},\n    {supplier}({target})"
    return [
        line
        for role, body in programs.items()
        if body
        for line in (
            f"static ethosuc_status {role}_steps(ethosuc_run *run) {{",
            *indented(body),
            "}",
            "",
            f"static const ethosuc_model {role} = {{",
            f'    {role}_steps, "{name}", {needs},',
            f"    {npu if _has_jobs(body) else '0, 0, NULL'}}};",
            "",
        )
    ]


def _has_jobs(body: list[str]) -> bool:
    return any(line.lstrip().startswith("return ethosuc_yield(") for line in body)


def _interface(compiled: CompiledModel, program: Program, options: Options) -> list[str]:
    name = options.name
    lines = [
        f"ethosuc_status {name}_init({MEMORY}) {{",
        "  ETHOSUC_TRY(ethosuc_check_memory(&inference, memory));",
        *["  memset(weights_are_clean, 0, sizeof weights_are_clean);"] * bool(compiled.jobs),
        *(
            f"  memset((uint8_t *)memory->arena + {fill.offset}, {fill.value}, {fill.size_bytes});"
            for fill in header.state_fills(compiled)
        ),
        f"  return {'ethosuc_invoke(&setup, memory)' if program.setup else 'ETHOSUC_OK'};",
        "}",
    ]
    if options.self_test:
        lines += [
            "",
            f"ethosuc_status {name}_self_test({MEMORY}) {{",
            "  ETHOSUC_TRY(ethosuc_invoke(&self_test, memory));",
            f"  return {name}_init(memory);",
            "}",
        ]
    return lines


def _entry_definitions(compiled: CompiledModel, program: Program, entry: EntryPoint) -> list[str]:
    prefix, lines = entry.prefix, call_definitions(compiled, entry, _role(entry.graph))
    for label, index, tensor in header.edges(compiled, entry.graph):
        if label in call_of(compiled, entry.graph).outside_arena:
            continue
        kind = _edge_type(label, tensor.dtype)
        lines += [
            "",
            f"{kind}{prefix}_{label}({MEMORY}) {{",
            "  uint8_t *const arena = (uint8_t *)memory->arena;",
            *["  (void)arena;"] * (tensor.data is not None),
            f"  return ({kind}){program.address(entry.graph, index)};",
            "}",
        ]
    return lines
