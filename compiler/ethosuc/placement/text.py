"""A placed model as text, for `--dump placed` and for tests."""

from ethosuc.graph.printer import enclosed, format_operator
from ethosuc.placement.types import PlacedModel


def format_placed(placed: PlacedModel) -> str:
    """Return each graph's NPU jobs and CPU operators in the order that they run, with reasons."""
    lines, verdicts = [], iter(placed.cpu_operators)
    for number, (graph, segments) in enumerate(
        zip(placed.model.graphs, placed.segments, strict=True)
    ):
        # Verdicts are in the graph's own order of operators.
        on_cpu = sorted(index for each in segments if not each.on_npu for index in each.operators)
        reasons = dict(zip(on_cpu, verdicts, strict=False))
        body = []
        for segment in segments:
            verdict = reasons.get(segment.operators[0])
            body.append(f"  CPU: {verdict.constraint}" if verdict else "  NPU job")
            body += [f"    {format_operator(graph, graph.operators[i])}" for i in segment.operators]
        lines += enclosed(number, graph, body)
    return "\n".join(lines)
