"""A model's steps as C functions that return wherever they need the NPU, and resume there.

Each is one `switch` on the step to resume at, so blocking and polling share the same code. The
graphs that WHILE and IF call are written in place, and their `case` labels lie inside the loops.
"""

from collections.abc import Sequence

from ethosuc.errors import EthosucError
from ethosuc.graph.attributes import Calls
from ethosuc.graph.model import ABSENT, Operator, Tensor
from ethosuc.outputs.c.text import byte_array, c_type, indented, quoted
from ethosuc.scheduling.compiled import CompiledModel, NpuJob

MAX_NESTING = 32
MAX_STEPS = 200_000


class Program:
    """Writes the functions' bodies, and collects what they refer to."""

    def __init__(self, compiled: CompiledModel, name: str) -> None:
        self.constants: list[bytes | memoryview] = []
        self.kernels: list[str] = []
        self.user_functions: list[str] = []
        self.includes: list[str] = []
        self._compiled, self._name = compiled, name
        self._job_numbers = {id(job): number for number, job in enumerate(compiled.jobs)}
        self._constant_names: dict[bytes, str] = {}
        self._kernel_names: dict[tuple[str, ...], str] = {}
        self._setup_graphs: dict[int, None] = {}
        self._steps = self._resume_points = 0
        self.inference = _resumable(self._graph(0, 0))
        setup = [line for graph in list(self._setup_graphs) for line in self._graph(graph, 1)]
        self.setup = _resumable(setup) if setup else []

    def address(self, graph: int, index: int) -> str:
        """Return an expression for a tensor's first byte."""
        offset = self._compiled.graphs[graph].offsets.get(index)
        if offset is not None and self._tensor(graph, index).data is None:
            return f"(arena + {offset})"
        return self._constant(self._tensor(graph, index))

    def _tensor(self, graph: int, index: int) -> Tensor:
        return self._compiled.model.graphs[graph].tensors[index]

    def _constant(self, tensor: Tensor) -> str:
        assert tensor.data is not None, f"{tensor.name} has no place in the arena"
        data = tensor.data.tobytes()
        if data not in self._constant_names:
            name = self._constant_names[data] = f"constant{len(self._constant_names)}"
            declaration = f"static const uint8_t {name}[] __attribute__((aligned(8)))"
            self.constants += byte_array(f"/* {quoted(tensor.name)} */\n{declaration}", data)
        return self._constant_names[data]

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
            job, point = self._job_numbers[id(step)], self._resume_points
            return [f"return ethosuc_yield(run, &jobs[{job}], {point});", f"case {point}:;"]
        if not isinstance(step.attributes, Calls):
            return self._operator(graph, step)
        if step.kind == "CALL_ONCE":
            self._setup_graphs[step.attributes.graphs[0]] = None
            return []
        write = self._while if step.kind == "WHILE" else self._if
        return write(graph, step, step.attributes.graphs, depth + 1)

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
        lines = []
        for source, target in zip(sources, targets, strict=True):
            size_bytes = self._tensor(graph, target).size_bytes
            if size_bytes != self._tensor(source_graph, source).size_bytes:
                raise EthosucError(
                    f"tensor {self._tensor(graph, target).name!r} changes size in a WHILE or IF, "
                    "but memory is planned in advance. Give the model static shapes."
                )
            addresses = self.address(graph, target), self.address(source_graph, source)
            if addresses[0] != addresses[1]:
                lines.append(f"memmove({addresses[0]}, {addresses[1]}, {size_bytes});")
        return lines

    def _operator(self, graph: int, operator: Operator) -> list[str]:
        # Imported here because most models run wholly on the NPU.
        from ethosuc.outputs.c.kernels.catalogue import function_for

        function = function_for(operator, self._compiled.model.graphs[graph], self._name)
        if function is None:
            return []
        key = (operator.kind, *function.text)
        if key not in self._kernel_names:
            name = self._kernel_names[key] = f"{function.stem}{len(self._kernel_names)}"
            self.kernels += [*function.definition(name), ""]
            self.includes += [name for name in function.includes if name not in self.includes]
            self.user_functions += [p for p in function.prototypes if p not in self.user_functions]
        arguments = ", ".join(
            self._argument(graph, index, writes) for index, writes in function.operands
        )
        call = f"{self._kernel_names[key]}({arguments})"
        result = self._tensor(graph, operator.outputs[0]).name if operator.outputs else ""
        return [
            f"/* {quoted(result)} */",
            f"ETHOSUC_TRY({call});" if function.fails else f"{call};",
        ]

    def _argument(self, graph: int, index: int, writes: bool) -> str:
        assert index != ABSENT
        qualifier = "" if writes else "const "
        return (
            f"({qualifier}{c_type(self._tensor(graph, index).dtype)} *){self.address(graph, index)}"
        )


def _resumable(steps: Sequence[str]) -> list[str]:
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
