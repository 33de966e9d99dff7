"""Estimates the CPU's instructions in the generated C, and adds up a whole inference."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.compiled.workload import Work, Workload
from ethosuc.graph.chains import parts_of
from ethosuc.graph.model import ABSENT, Graph, Operator
from ethosuc.graph.text import operator_title
from ethosuc.options import Options
from ethosuc.outputs.timed_steps import UNTIMED

# The runtime's own instructions, without the driver's.
_INFERENCE_INSTRUCTIONS = 75
_JOB_INSTRUCTIONS = 65
_INSTRUCTIONS_PER_COPIED_BYTE = 0.6  # Of the values that go to and from a WHILE or IF.
_MOST_NESTING = 32  # The generated C goes no deeper.


def estimate_workload(compiled: CompiledModel, options: Options) -> Workload:
    steps = tuple(
        tuple(_instructions(compiled, graph, step, options) for step in plan.steps)
        for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True)
    )
    totals = _Totals(compiled, steps)
    inferences = {
        graph: _sum([Work(0, _INFERENCE_INSTRUCTIONS), totals.of_graph(graph, 0)])
        for graph in (0, *(signature.graph for signature in compiled.model.signatures))
    }
    return Workload(steps, _by_operator(compiled, steps), inferences)


def _instructions(
    compiled: CompiledModel, graph: Graph, step: NpuJob | Operator, options: Options
) -> int | None:
    if isinstance(step, NpuJob):
        return _JOB_INSTRUCTIONS
    if options.runtime != "direct":
        return None
    if step.kind in UNTIMED:
        return 0
    # Imported here because most models run wholly on the NPU.
    from ethosuc.outputs.c.kernels.estimate import step_instructions

    return step_instructions(graph, step)


def _by_operator(
    compiled: CompiledModel, steps: Sequence[Sequence[int | None]]
) -> tuple[int | None, ...]:
    """Return a figure for each verdict, which names its operator by its kind and first tensor."""
    figures: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    for graph, plan, counts in zip(compiled.model.graphs, compiled.graphs, steps, strict=True):
        for step, count in zip(plan.steps, counts, strict=True):
            parts = () if isinstance(step, NpuJob) else parts_of(step)
            for part in parts:
                names = [graph.tensors[i].name for i in part.outputs + part.inputs if i != ABSENT]
                share = count if part is parts[-1] or count is None else 0
                figures[operator_title(part), names[0] if names else ""].append(share)
    queues = {key: iter(shares) for key, shares in figures.items()}
    keys = ((each.operator, each.name) for each in compiled.cpu_operators)
    return tuple(next(queues[key], 0) if key in queues else 0 for key in keys)


def _sum(terms: Iterable[Work | None]) -> Work | None:
    npu_cycles = cpu_instructions = 0
    for term in terms:
        if term is None:
            return None
        npu_cycles += term.npu_cycles
        cpu_instructions += term.cpu_instructions
    return Work(npu_cycles, cpu_instructions)


class _Totals:
    """An IF counts its longer branch, and a WHILE one trip unless constants decide how many."""

    def __init__(self, compiled: CompiledModel, steps: Sequence[Sequence[int | None]]) -> None:
        self._compiled, self._steps = compiled, steps
        self.of_graph = functools.cache(self._of_graph)

    def _of_graph(self, graph: int, depth: int) -> Work | None:
        steps = zip(self._compiled.graphs[graph].steps, self._steps[graph], strict=True)
        return _sum(self._of_step(graph, step, count, depth) for step, count in steps)

    def _of_step(
        self, graph: int, step: NpuJob | Operator, count: int | None, depth: int
    ) -> Work | None:
        if count is None or depth > _MOST_NESTING:
            return None
        if isinstance(step, NpuJob):
            return Work(step.cycles, count)
        if step.kind == "WHILE":
            return self._of_loop(graph, step, depth + 1)
        if step.kind == "IF":
            first, second = (
                self._of_call(graph, step.inputs[1:], callee, step.outputs, depth + 1)
                for callee in step.calls
            )
            return first and second and max(first, second, key=lambda work: work.cycles)
        return Work(0, count)

    def _of_loop(self, graph: int, loop: Operator, depth: int) -> Work | None:
        from ethosuc.graph.trip_counts import trip_count

        model, (condition, body) = self._compiled.model, loop.calls
        trips = trip_count(model, model.graphs[graph], loop)
        test = self._of_call(graph, loop.outputs, condition, (), depth)
        trip = _sum([self._of_call(graph, loop.outputs, body, loop.outputs, depth), test])
        start = self._of_copies(graph, loop.inputs, graph, loop.outputs)
        return _sum([start, test, *[trip] * (1 if trips is None else trips)])

    def _of_call(
        self, caller: int, arguments: Sequence[int], callee: int, results: Sequence[int], depth: int
    ) -> Work | None:
        inner = self._compiled.model.graphs[callee]
        before = self._of_copies(caller, arguments, callee, inner.inputs)
        after = self._of_copies(callee, inner.outputs, caller, results)
        return _sum([before, self.of_graph(callee, depth), after])

    def _of_copies(
        self, source_graph: int, sources: Sequence[int], graph: int, targets: Sequence[int]
    ) -> Work:
        origins, places = (self._compiled.graphs[each].offsets for each in (source_graph, graph))
        sizes_bytes = [
            self._compiled.model.graphs[graph].tensors[target].size_bytes
            for source, target in zip(sources, targets, strict=False)
            if origins.get(source) != places.get(target)
        ]
        return Work(0, round(_INSTRUCTIONS_PER_COPIED_BYTE * sum(sizes_bytes)))
