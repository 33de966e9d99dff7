"""What a user should know about a compilation that succeeded."""

from itertools import chain

from ethosuc.compiled.fit import default_fast_bytes, lacks_fast_size
from ethosuc.compiled.model import CompiledModel
from ethosuc.frontends.quantising import how_to_quantise, not_quantised
from ethosuc.frontends.tflite.micro import MICRO_BUILTINS
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.chains import parts_of
from ethosuc.graph.model import Operator
from ethosuc.graph.semantics.errata import erratum_for
from ethosuc.graph.uses import entry_graphs
from ethosuc.options import Options
from ethosuc.outputs.tflite.encodings import file_kind
from ethosuc.passes.integer_io import float_edges
from ethosuc.placement.causes import by_cause, reasons, subject
from ethosuc.placement.general import NOT_FLOAT


def warnings_for(compiled: CompiledModel, options: Options) -> tuple[str, ...]:
    interpreted = compiled.unchained()
    return (
        *_hazards(compiled),
        *_on_cpu(compiled),
        *_missing_in_tflite_micro(interpreted, options),
        *_wrong_in_tflite_micro(interpreted, options),
        *_chains_under_an_interpreter(compiled, options),
        *_idle_signatures(compiled, options),
        *_inexact(compiled),
        *_float_edges(compiled, options),
        *_assumed_fast_memory(compiled, options),
        *_rows(compiled),
    )


def _hazards(compiled: CompiledModel) -> list[str]:
    if not compiled.adopted:
        return []
    from ethosuc.outputs.hazards import hazard_warnings  # It loads the simulator.

    return hazard_warnings(compiled)


def _on_cpu(compiled: CompiledModel) -> list[str]:
    verdicts, first = compiled.cpu_operators, []
    if verdicts and (cause := not_quantised(compiled.model)):
        floats = [verdict for verdict in verdicts if verdict.constraint == NOT_FLOAT]
        verdicts = tuple(verdict for verdict in verdicts if verdict.constraint != NOT_FLOAT)
        counted = [f"The CPU runs {subject(floats)}."] if floats else []
        first.append("\n  ".join((cause, *counted, how_to_quantise(compiled.model))))
    return first + [
        "\n  ".join((f"{subject(group)} run{'s' * (len(group) == 1)} on the CPU", *reasons(group)))
        for group in by_cause(verdicts)
    ]


def _missing_in_tflite_micro(compiled: CompiledModel, options: Options) -> list[str]:
    steps = (step for graph in compiled.graphs for step in graph.steps)
    kinds = {file_kind(step) for step in steps if isinstance(step, Operator)}
    missing = sorted(kinds - MICRO_BUILTINS - {"CUSTOM"})
    is_direct = "c" in options.emit and options.runtime == "direct"
    is_written = "tflite" in options.emit or ("c" in options.emit and not is_direct)
    if not (missing and is_written):
        return []
    fix = (
        "The generated C has what it needs."
        if is_direct
        else "Change the model to do without, or try the C of `ethosuc compile --runtime direct`."
    )
    return [
        f"TFLite Micro has no kernel for {', '.join(missing)}, so it cannot run the compiled "
        f".tflite. {fix}"
    ]


def _wrong_in_tflite_micro(compiled: CompiledModel, options: Options) -> list[str]:
    """Name the CPU operators that TFLite Micro can get wrong, and that no pass could replace."""
    if "tflite" not in options.emit and not ("c" in options.emit and options.runtime == "tflm"):
        return []
    nodes = [
        BoundOperator(graph, step)
        for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True)
        for step in plan.steps
        if isinstance(step, Operator)
    ]
    faults = dict.fromkeys(
        f"TFLite Micro's {node.kind} {erratum.fault} ({erratum.case}), so its results for this"
        " model can be wrong. The C of --runtime direct does not have that fault."
        for node in nodes
        if (erratum := erratum_for(node)) and erratum.is_likely and "tflm" in erratum.faulty
    )
    return list(faults)


def _chains_under_an_interpreter(compiled: CompiledModel, options: Options) -> list[str]:
    """The figures are those of the C, which someone who asks for only a .tflite may not expect."""
    if "tflite" not in options.emit or "c" in options.emit:
        return []
    sizes_bytes = [
        sum(graph.tensors[part.outputs[0]].size_bytes for part in parts_of(step)[:-1])
        for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True)
        for step in plan.steps
        if isinstance(step, Operator)
    ]
    if not any(sizes_bytes):
        return []
    return [
        f"an interpreter needs up to {max(sizes_bytes):,} bytes more than the arena, for tensors "
        "between CPU operators that the generated C fuses. --runtime tflm plans them."
    ]


def _idle_signatures(compiled: CompiledModel, options: Options) -> list[str]:
    signatures = compiled.model.signatures
    idle = [repr(signature.key) for signature in signatures if signature.graph]
    if options.runtime != "tflm" or not idle:
        return []
    return [
        f"TFLite Micro runs only the signature {signatures[0].key!r}, though {', '.join(idle)} "
        f"take{'s' * (len(idle) == 1)} memory too. Keep the one that you need with --signature."
    ]


def _inexact(compiled: CompiledModel) -> list[str]:
    kinds = dict.fromkeys(verdict.operator for verdict in compiled.inexact_operators)
    if not kinds:
        return []
    return [
        f"{', '.join(kinds)} on the NPU can differ slightly from the reference kernels."
        " The report gives the bounds; --exact moves such operators to the CPU."
    ]


def _float_edges(compiled: CompiledModel, options: Options) -> list[str]:
    graphs = (compiled.model.graphs[number] for number in entry_graphs(compiled.model))
    edges = [
        graph.tensors[i] for graph in graphs for i in dict.fromkeys(chain(*float_edges(graph)))
    ]
    # The option cannot change the plan of a model that came compiled.
    if options.integer_io or not edges or compiled.adopted:
        return []
    names = ", ".join(repr(tensor.name) for tensor in edges)
    size_bytes = sum(tensor.size_bytes for tensor in edges)
    return [
        f"float inputs and outputs ({names}) take {size_bytes:,} bytes, and the CPU converts them."
        " --integer-io drops them and puts their scales in the header."
    ]


def _assumed_fast_memory(compiled: CompiledModel, options: Options) -> list[str]:
    target = compiled.target
    if compiled.adopted or not compiled.fast_bytes or not lacks_fast_size(target, options):
        return []
    return [
        f"memory mode {target.memory_mode} gives no size for the dedicated SRAM, so it is taken to "
        f"be {default_fast_bytes(target) // 1024} KiB, of which the model uses "
        f"{compiled.fast_bytes:,} bytes. Give the size with --arena-cache-size or --board.\n"
        "  Until then, TFLite Micro's arena needs that many bytes more, in case the driver has "
        "no fast memory."
    ]


def _rows(compiled: CompiledModel) -> list[str]:
    if not compiled.model.row_feed:
        return []
    from ethosuc.outputs.rows_advice import row_warnings

    return row_warnings(compiled, compiled.model.row_feed)
