"""The report's sections."""

from collections.abc import Iterator, Sequence

from ethosuc import __version__
from ethosuc.compiled.advice import savings
from ethosuc.compiled.model import CompiledModel
from ethosuc.graph.text import format_type
from ethosuc.npu.commands import ARENA_REGION, FAST_REGION
from ethosuc.options import Options
from ethosuc.outputs.html.charts import address_chart, occupancy_chart, tradeoff_chart
from ethosuc.outputs.html.markup import Markup, lines, name_of, table, tag
from ethosuc.outputs.html.style import STYLE
from ethosuc.outputs.html.timings import steps_table
from ethosuc.outputs.layers import LayerOrigin, origin_of
from ethosuc.placement.types import Verdict

_HEAD = Markup("""
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
""")
_STEPS_SUMMARY = "`ethosuc profile` fills in the times that firmware measures on a board."


def render_html(compiled: CompiledModel, options: Options, source_sha256: str) -> bytes:
    target = compiled.target
    settings = [target.accelerator.name, target.system_config, target.memory_mode]
    settings.append("came compiled" if compiled.adopted else f"optimised for {options.optimise}")
    origin = f"Made by ethosuc {__version__} from the model with SHA-256 {source_sha256}."
    sections = [
        *_memory(compiled),
        *_on_cpu(compiled),
        *_inexact(compiled.inexact_operators),
        *_layers(compiled),
        _section("Steps", _STEPS_SUMMARY, steps_table(compiled, options.name), "wide"),
        _interface(compiled),
    ]
    body = [
        tag("header", tag("h1", options.name), tag("p", " · ".join(settings))),
        _figures(compiled),
        tag("main", lines(sections)),
        tag("footer", tag("p", origin, " Cycles and instructions are estimates.")),
    ]
    title = tag("title", f"{options.name} on {target.accelerator.name}")
    head = tag("head", _HEAD, title, tag("style", Markup(STYLE)))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', lines(body)), lang='en')}\n".encode()


def _section(title: str, summary: str, content: Markup, width: str = "half") -> Markup:
    return tag("section", tag("h2", title), tag("p", summary), content, class_=width)


def _figures(compiled: CompiledModel) -> Markup:
    target, jobs = compiled.target, len(compiled.jobs)
    memory = f"arena {compiled.arena_bytes:,} in {target.arena.kind}"
    memory += f", with state {len(compiled.state):,}" * bool(compiled.state)
    memory += f"; fast {compiled.fast_bytes:,}" * bool(compiled.fast_bytes)
    flash = f"of which commands {compiled.command_stream_bytes:,}"
    figures = [
        ("SRAM bytes", compiled.sram_bytes, memory),
        ("Flash bytes", compiled.flash_bytes, flash),
        ("Estimated NPU cycles", compiled.cycles, _duration(compiled.cycles, target.clock_hz)),
        ("CPU operators", len(compiled.cpu_operators), f"{jobs} NPU job{'s' * (jobs != 1)}"),
    ]
    if work := compiled.workload.inferences[0]:
        shares = f"with {work.cpu_instructions:,} CPU instructions"
        detail = f"{_duration(work.cycles, target.clock_hz)}, {shares}"
        figures.append(("Cycles for an inference", work.cycles, detail))
    tiles = (
        tag("div", tag("dt", label), tag("dd", figure, class_="figure"), tag("dd", detail))
        for label, figure, detail in figures
    )
    return tag("dl", lines(tiles))


def _duration(cycles: int, clock_hz: float) -> str:
    return f"{1000 * cycles / clock_hz:.3f} ms at {clock_hz / 1e6:g} MHz"


def _memory(compiled: CompiledModel) -> Iterator[Markup]:
    steps = compiled.occupancy
    if not steps:
        return
    peak = compiled.peak_step
    region, pool = (FAST_REGION, "fast memory") if compiled.fast_bytes else (ARENA_REGION, "arena")
    buffers = [each for each in compiled.allocations if each.region == region]
    alive = sorted((each for each in buffers if peak in each.steps), key=lambda b: -b.size_bytes)
    rows = [(name_of(each.name), each.size_bytes, each.address) for each in alive]
    if compiled.state and region == ARENA_REGION:
        rows.append((Markup("state"), len(compiled.state), compiled.state.start))
    summary = f"Each step is a layer, or layers that run in stripes. Step {peak} is the peak."
    yield _section(f"Use of the {pool} over time", summary, occupancy_chart(steps, peak))
    yield _section(
        f"At the peak: {steps[peak].live_bytes:,} bytes",
        "Within a step, a buffer can take over rows that another has finished with."
        + "".join(
            f" {option} would save up to {size:,} bytes." for option, size in savings(compiled)
        ),
        table(("Buffer", "#Bytes", "#Address"), rows),
    )
    if buffers:
        summary = "Each box is a buffer. Those alive at the peak stand out."
        yield _section(f"Map of the {pool}", summary, address_chart(buffers, len(steps), peak))
    if compiled.tradeoffs:
        summary = "Rough figures for each schedule found. --max-sram picks another."
        yield _section("SRAM against cycles", summary, tradeoff_chart(compiled.tradeoffs))


def _on_cpu(compiled: CompiledModel) -> Iterator[Markup]:
    rows = [
        (
            each.operator,
            name_of(each.name),
            "" if count is None else count,
            _reason(each),
            each.remedy,
        )
        for each, count in zip(compiled.cpu_operators, compiled.workload.operators, strict=True)
    ]
    if rows:
        summary = "Why each is not on the NPU. A chain's instructions are all at its last operator."
        headings = "Operator", "Name", "#Instructions", "Reason", "Remedy"
        yield _section("On the CPU", summary, table(headings, rows), "wide")


def _inexact(verdicts: Sequence[Verdict]) -> Iterator[Markup]:
    rows = [(each.operator, name_of(each.name), _reason(each), each.remedy) for each in verdicts]
    if rows:
        content = table(("Operator", "Name", "Reason", "Remedy"), rows)
        yield _section("Inexact", "These can differ from the reference kernels.", content, "wide")


def _reason(verdict: Verdict) -> Markup:
    return tag("div", verdict.constraint, tag("p", verdict.detail), class_="reason")


def _layers(compiled: CompiledModel) -> Iterator[Markup]:
    layers = compiled.layers
    if not layers:
        return
    most_cycles = max(layer.cycles for layer in layers)
    most_bytes = max(layer.weights_bytes for layer in layers)
    peak = set(compiled.occupancy[compiled.peak_step].layers if compiled.occupancy else ())
    rows = (
        (
            layer.operator,
            _identity(layer.name, origin_of(compiled, layer)),
            layer.cycles,
            _bar(layer.cycles, most_cycles),
            layer.bound,
            layer.weights_bytes,
            _bar(layer.weights_bytes, most_bytes),
            layer.operations,
            tag("strong" if layer.name in peak else "span", layer.live_bytes),
        )
        for layer in layers
    )
    costs = "#Cycles", "", "Bound by", "#Weight bytes", "", "#Pieces", "#Bytes alive"
    summary = "Those at the peak are bold. An operator that is fused or free has no row."
    yield _section("Layers", summary, table(("Operator", "Name and shapes", *costs), rows), "wide")


def _identity(name: str, origin: LayerOrigin) -> Markup:
    def text(shape: tuple[int, ...]) -> str:
        return "x".join(map(str, shape)) or "scalar"

    details = [origin.location] if origin.location else []
    if origin.output_shape is not None:
        weights = f", weights {text(origin.weights_shape)}" if origin.weights_shape else ""
        inputs = ", ".join(map(text, origin.input_shapes))
        details.append(f"{inputs} → {text(origin.output_shape)}{weights}")
    return tag("div", name_of(name), *(tag("p", each) for each in details))


def _bar(value: int, most: int) -> Markup:
    return tag("div", class_="bar", style=f"width:{100 * value / max(most, 1):.1f}px")


def _interface(compiled: CompiledModel) -> Markup:
    model, rows = compiled.model, []
    labels = {each.graph: f"{each.key}: " for each in model.signatures if model.signatures[1:]}
    sides = [
        (model.graphs[number], f"{label}{role}", getattr(model.graphs[number], f"{role}s"))
        for number, label in (labels or {0: ""}).items()
        for role in ("input", "output")
    ]
    for graph, role, indices in sides:
        for position, tensor in enumerate(graph.tensors[index] for index in indices):
            grid = (f"{tensor.scale:.7g}", tensor.zero_point) if tensor.quantization else ("", "")
            described = name_of(tensor.name), format_type(tensor), *grid, tensor.size_bytes
            rows.append((f"{role} {position}", *described))
    headings = "Tensor", "Name", "Type", "#Scale", "#Zero point", "#Bytes"
    summary = "Real value = scale * (stored value - zero point)."
    return _section("Inputs and outputs", summary, table(headings, rows), "wide")
