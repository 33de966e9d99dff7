"""The three ways to call a model: with its edges in the arena, by rows, or in one's own buffers."""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.compiled.model import CompiledModel, NpuJob, copied_edges
from ethosuc.graph.model import RowFeed
from ethosuc.outputs.c import header
from ethosuc.outputs.c.copies import copies_in
from ethosuc.outputs.c.text import indented
from ethosuc.outputs.entry_points import EntryPoint

MEMORY = "const ethosuc_memory *memory"
_RUN = "ethosuc_run *run"


class Call(NamedTuple):
    """How firmware runs one of a model's graphs."""

    suffix: str  # Of the names `invoke` and `start`.
    parameters: Sequence[tuple[str, str]]  # After the memory: each one's declaration and name.
    comment: Sequence[str]  # What the header says of them.
    outside_arena: Sequence[str]  # The edges that have no accessor, by labels such as `input0`.

    def invoke(self, prefix: str) -> str:
        return self.heading(f"ethosuc_status {prefix}_invoke{self.suffix}")

    def start(self, prefix: str) -> str:
        return self.heading(f"ethosuc_status {prefix}_start{self.suffix}", _RUN)

    def heading(self, function: str, *last: str) -> str:
        others = [*(declaration for declaration, _ in self.parameters), *last]
        gap = ",\n    " if self.parameters else ", "
        return f"{function}({MEMORY}{gap * bool(others)}{', '.join(others)})"


def call_of(compiled: CompiledModel, graph: int) -> Call:
    if compiled.model.row_feed and graph == 0:
        return _by_rows(compiled, compiled.model.row_feed)
    if compiled.separates_io:
        parameters = ("const void *const inputs[]", "inputs"), ("void *const outputs[]", "outputs")
        comment = (
            "Each buffer must start on ETHOSUC_ALIGNMENT, have room for ETHOSUC_PADDED(its bytes)",
            "and lie behind the same port as the arena. Inputs are left as they were.",
        )
        return Call("_io", parameters, comment, [each[0] for each in header.edges(compiled, graph)])
    return Call("", (), ("It may overwrite the inputs, and inputs may overwrite outputs.",), ())


def _by_rows(compiled: CompiledModel, feed: RowFeed) -> Call:
    shape = compiled.model.graphs[0].tensors[feed.source].shape
    layout = "Channels come first, so a band holds each channel's rows in turn."
    comment = (
        f"It asks `fill` for each of input 0's {shape[feed.axis]} rows once, in order.",
        f"Rows are axis {feed.axis}. {layout * (feed.axis == 2)}".strip(),
        "It may overwrite the other inputs, and those may overwrite outputs.",
    )
    parameters = ("ethosuc_rows fill", "fill"), ("void *context", "context")
    return Call("_rows", parameters, comment, ["input0"])


def call_definitions(compiled: CompiledModel, entry: EntryPoint, model: str) -> list[str]:
    """Define the blocking call and its twin. `model` names the graph's `ethosuc_model`."""
    call, prefix = call_of(compiled, entry.graph), entry.prefix
    if not call.parameters:
        return [
            *_function(call.invoke(prefix), f"return ethosuc_invoke(&{model}, memory);"),
            *_function(call.start(prefix), f"return ethosuc_start(&{model}, memory, run);"),
        ]
    if call.suffix == "_rows":
        binding = ["ETHOSUC_TRY(ethosuc_take_rows(run, fill, context));"]
    else:
        binding = _binding(compiled, entry.graph)
    prepare, names = f"prepare_{prefix}", ", ".join(name for _, name in call.parameters)
    return [
        *_function(
            call.heading(f"static ethosuc_status {prepare}", _RUN),
            f"ETHOSUC_TRY(ethosuc_prepare(&{model}, memory, run));",
            *binding,
            "return ETHOSUC_OK;",
        ),
        *_function(
            call.invoke(prefix),
            "ethosuc_run run;",
            f"ETHOSUC_TRY({prepare}(memory, {names}, &run));",
            "return ethosuc_advance(&run, true);",
        ),
        *_function(
            call.start(prefix),
            f"ETHOSUC_TRY({prepare}(memory, {names}, run));",
            "return ethosuc_resume(run, false);",
        ),
    ]


def _function(heading: str, *body: str) -> list[str]:
    return ["", f"{heading} {{", *indented(body), "}"]


def _binding(compiled: CompiledModel, number: int) -> list[str]:
    """Return statements that give each of the caller's buffers its region, or else copy it."""
    graph, plan = compiled.model.graphs[number], compiled.graphs[number]
    copied = copied_edges(graph, plan.regions)
    sides = ("inputs", graph.inputs, copied.inputs), ("outputs", graph.outputs, copied.outputs)
    checks, regions = [], []
    for side, indices, positions in sides:
        checks.append(
            f"if (!{side}) return ETHOSUC_ERROR_NO_MEMORY;" if indices else f"(void){side};"
        )
        checks += [f"if (!{side}[{at}]) return ETHOSUC_ERROR_NO_MEMORY;" for at in positions]
        regions += [
            f"ETHOSUC_TRY(ethosuc_add_{side[:-1]}(run, {side}[{at}], {size_bytes}));"
            for at, index in enumerate(indices)
            if at not in positions and (size_bytes := graph.tensors[index].size_bytes)
        ]
    jobs = (step for step in plan.steps if isinstance(step, NpuJob))
    on_npu = {index for job in jobs for index in (*job.inputs, *job.outputs)}
    idle = [
        f"run->sizes_bytes[{region}] = 0; /* The NPU never sees it, so the cache hooks need not. */"
        for index, region in plan.regions.items()
        if index not in on_npu
    ]
    return [*checks, *regions, *idle, *copies_in(compiled, number)]
