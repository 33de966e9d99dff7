"""A model's steps as C functions that return wherever they need the NPU, and resume there.

Each is one `switch` on the step to resume at, so blocking and polling share the same code. The
graphs that WHILE and IF call are written in place, and their `case` labels lie inside the loops.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.errors import EthosucError
from ethosuc.graph.attributes import Rows
from ethosuc.graph.model import Graph, Operator, Tensor
from ethosuc.outputs.c.copies import Copy, copies_out, in_safe_order
from ethosuc.outputs.c.text import ByteArray, indented, quoted
from ethosuc.outputs.c.user_functions import UserFunctions
from ethosuc.outputs.timed_steps import timed_steps

MAX_NESTING = 32
MAX_STEPS = 200_000


class Program:
    """Writes the functions' bodies, and collects what they refer to."""

    def __init__(self, compiled: CompiledModel, name: str, graphs: Iterable[int]) -> None:
        """`graphs` are those that the firmware runs."""
        self.constants: list[ByteArray] = []
        self.kernels: list[str] = []
        self.user_functions = UserFunctions(name)
        self.includes: dict[str, None] = {}
        self.argument_counts: list[int] = []  # Of each kernel.
        self.fallible_calls = 0
        self._compiled = compiled
        self._job_numbers = {id(job): number for number, job in enumerate(compiled.jobs)}
        self._constant_names: dict[bytes, str] = {}
        self._kernel_names: dict[object, str] = {}
        self._setup_graphs: list[int] = []
        self._steps = self._resume_points = 0
        self._step_numbers = {id(each.step): n for n, each in enumerate(timed_steps(compiled))}
        self.inferences = {graph: self._inference(graph) for graph in graphs}
        # Writing one of these graphs may add another to the list.
        setup = [line for graph in self._setup_graphs for line in self._graph(graph, 1)]
        self.setup = _timed(setup) if setup else []

    def address(self, graph: int, index: int) -> str:
        """Return an expression for a tensor's first byte."""
        tensor = self._tensor(graph, index)
        if tensor.data is not None:
            return self._constant(tensor.name, tensor.data.tobytes())
        if region := self._compiled.graphs[graph].regions.get(index):
            return f"ethosuc_buffer(run, {region})"
        return f"(arena + {self._extent(graph, index).start})"

    def _extent(self, graph: int, index: int) -> range:
        """Return a tensor's bytes in the arena. A constant has none."""
        tensor = self._tensor(graph, index)
        if tensor.data is not None:
            return range(0)
        offset = self._compiled.graphs[graph].offsets[index]
        return range(offset, offset + tensor.size_bytes)

    def _tensor(self, graph: int, index: int) -> Tensor:
        return self._compiled.model.graphs[graph].tensors[index]

    def _constant(self, label: str, data: bytes) -> str:
        if data not in self._constant_names:
            name = self._constant_names[data] = f"constant{len(self._constant_names)}"
            declaration = f"static const uint8_t {name}[] __attribute__((aligned(8)))"
            self.constants.append(ByteArray(f"/* {quoted(label)} */\n{declaration}", data))
        return self._constant_names[data]

    def _inference(self, graph: int) -> list[str]:
        steps = self._graph(graph, 0)
        if self._compiled.separates_io:
            steps += copies_out(self._compiled, graph, partial(self.address, graph))
        return _timed(steps)

    def _graph(self, graph: int, depth: int) -> list[str]:
        steps = self._compiled.graphs[graph].steps
        self._steps += len(steps)
        if depth > MAX_NESTING or self._steps > MAX_STEPS:
            raise EthosucError(
                f"the model's WHILE and IF operators nest over {MAX_NESTING} deep, or expand to "
                f"over {MAX_STEPS:,} steps of C. Use --runtime tflm."
            )
        return [line for step in steps for line in self._step(graph, step, depth)]

    def _step(self, graph: int, step: NpuJob | Operator, depth: int) -> list[str]:
        if isinstance(step, NpuJob):
            self._resume_points += 1
            return [*yield_to(self._job_numbers[id(step)], self._resume_points), self._time(step)]
        match step.kind:
            case "CALL_ONCE":
                self._setup_graphs += [g for g in step.calls if g not in self._setup_graphs]
                return []
            case "VAR_HANDLE":  # Each access names its variable's bytes itself.
                return []
            case "WHILE":
                return self._while(graph, step, step.calls, depth + 1)
            case "IF":
                return self._if(graph, step, step.calls, depth + 1)
            case "READ_ROWS":
                return [self._read_rows(step), self._time(step)]
        return [*self._operator(graph, step), self._time(step)]

    def _time(self, step: NpuJob | Operator) -> str:
        return f"ETHOSUC_TIME_STEP({self._step_numbers[id(step)]});"

    def _read_rows(self, step: Operator) -> str:
        assert isinstance(step.attributes, Rows)
        (band, *staging), (axis, rows) = step.outputs, step.attributes
        source, stored = self._tensor(0, step.inputs[0]), self._tensor(0, band)
        arguments = f"run, {self.address(0, band)}, {rows.start}, {len(rows)}"
        self.fallible_calls += 1
        if not staging and math.prod(source.shape[:axis]) == 1:
            return f"ETHOSUC_TRY(ethosuc_ask_for_rows({arguments}));"
        if rows.start == 0:
            self._define_row_reader(stored._replace(shape=(stored.elements // len(rows),)), staging)
        return f"ETHOSUC_TRY(read_rows({arguments}));"

    def _define_row_reader(self, row: Tensor, staging: Sequence[int]) -> None:
        """Rows come one at a time if they are floats, or if a band would not keep each together."""
        to = place = f"band + row * {row.size_bytes}"
        converting = []
        if staging:
            to = f"run->arena + {self._extent(0, staging[0]).start}"
            graph = Graph("", (self._tensor(0, staging[0]), row), (), (), ())
            places = f"({to})", f"({place})"
            converting = [
                self._kernel_call(Operator("QUANTIZE", (0,), (1,)), graph, places.__getitem__)
            ]
        loop = [f"ETHOSUC_TRY(ethosuc_ask_for_rows(run, {to}, first_row + row, 1));", *converting]
        self.kernels += [
            "static ethosuc_status read_rows(ethosuc_run *run, uint8_t *band, size_t first_row,",
            "                                size_t rows) {",
            *indented(["for (size_t row = 0; row < rows; row++) {", *indented(loop), "}"]),
            "  return ETHOSUC_OK;",
            "}",
            "",
        ]

    def _while(self, graph: int, step: Operator, callees: Sequence[int], depth: int) -> list[str]:
        condition, body = callees
        holds = self.address(condition, self._compiled.model.graphs[condition].outputs[0])
        loop = [
            *self._call(graph, step.outputs, condition, (), depth),
            f"if (!*{holds}) break;",
            *self._call(graph, step.outputs, body, step.outputs, depth),
        ]
        start = self._copies(graph, step.inputs, graph, step.outputs)
        return [*start, "for (;;) {", *indented(loop), "}"]

    def _if(self, graph: int, step: Operator, callees: Sequence[int], depth: int) -> list[str]:
        condition, *arguments = step.inputs
        then, otherwise = (
            indented(self._call(graph, arguments, callee, step.outputs, depth))
            for callee in callees
        )
        return [f"if (*{self.address(graph, condition)}) {{", *then, "} else {", *otherwise, "}"]

    def _call(
        self, caller: int, arguments: Sequence[int], callee: int, results: Sequence[int], depth: int
    ) -> list[str]:
        inner = self._compiled.model.graphs[callee]
        return [
            *self._copies(caller, arguments, callee, inner.inputs),
            *self._graph(callee, depth),
            *self._copies(callee, inner.outputs[: len(results)], caller, results),
        ]

    def _copies(
        self, source_graph: int, sources: Sequence[int], graph: int, targets: Sequence[int]
    ) -> list[str]:
        copies = []
        for source, target in zip(sources, targets, strict=True):
            size_bytes = self._tensor(graph, target).size_bytes
            if size_bytes != self._tensor(source_graph, source).size_bytes:
                raise EthosucError(
                    f"tensor {self._tensor(graph, target).name!r} changes size in a WHILE or IF, "
                    "but memory is planned in advance. Give the model static shapes."
                )
            to, origin = self.address(graph, target), self.address(source_graph, source)
            if to != origin:
                reads, writes = self._extent(source_graph, source), self._extent(graph, target)
                copies.append(Copy(f"memmove({to}, {origin}, {size_bytes});", reads, writes))
        return in_safe_order(copies)

    def _operator(self, graph: int, operator: Operator) -> list[str]:
        outputs = [self._tensor(graph, index) for index in operator.outputs]
        is_empty = outputs and not any(each.elements or each.is_dynamic for each in outputs)
        if is_empty and operator.kind != "CUSTOM":  # A user's kernel may have other effects.
            return []
        source = self._compiled.model.graphs[graph]
        call = self._kernel_call(operator, source, partial(self.address, graph))
        return [*(f"/* {quoted(each.name)} */" for each in outputs[:1]), call]

    def _kernel_call(self, operator: Operator, graph: Graph, address: Callable[[int], str]) -> str:
        """Return a statement that runs an operator, and define its kernel if that is new."""
        # Imported here because most models run wholly on the NPU.
        from ethosuc.outputs.c.kernels.catalogue import call_for

        function, operands, header = call_for(operator, graph, self.user_functions)
        if function not in self._kernel_names:
            name = self._kernel_names[function] = f"{function.stem}_{len(self._kernel_names)}"
            self.kernels += [*function.definition(name), ""]
            self.includes[header] = None
            self.argument_counts.append(len(operands))
            if function.computes_floats:
                self.includes["strict_floats"] = None
        self.fallible_calls += function.fails
        arguments = (f"({pointer}){address(index)}" for pointer, index in operands)
        call = f"{self._kernel_names[function]}({', '.join(arguments)})"
        return f"ETHOSUC_TRY({call});" if function.fails else f"{call};"


def yield_to(job: int, resume_point: int) -> list[str]:
    return [f"return ethosuc_yield(run, &jobs[{job}], {resume_point});", f"case {resume_point}:;"]


def _timed(steps: Sequence[str]) -> list[str]:
    return resumable(["ETHOSUC_START_CLOCK();", *steps])


def resumable(steps: Sequence[str]) -> list[str]:
    """Return the body of an `ethosuc_program`."""
    uses_arena = any("(arena + " in line and not line.lstrip().startswith("/*") for line in steps)
    return [
        *["uint8_t *const arena = run->arena;"] * uses_arena,
        "switch (run->step) {",
        "case 0:",
        *(
            line if line.lstrip().startswith("case ") else f"  {line}"
            for line in (steps or ["break;"])
        ),
        "}",
        "return ETHOSUC_OK;",
    ]
