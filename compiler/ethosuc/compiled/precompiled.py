"""Takes over a model that is already compiled: its streams, scratch and plan stay as they are."""

from collections.abc import Sequence

import numpy as np

from ethosuc.compiled.limits import check_addressable, limits_for, meets, refusal
from ethosuc.compiled.model import (
    CACHE_LINE_BYTES,
    CompiledGraph,
    CompiledModel,
    Layer,
    NpuJob,
)
from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import (
    UNPLANNED,
    is_npu_operator,
    is_state_guard,
    offline_plan,
    unusable,
    without_state_copies,
)
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Tensor
from ethosuc.graph.text import format_tensor, operator_title
from ethosuc.graph.uses import unused_state_numbers
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, FAST_REGION, FREE_REGIONS
from ethosuc.npu.estimate import stream_cycles
from ethosuc.npu.generation import hardware_for
from ethosuc.npu.payload import is_cop2, parse_payload
from ethosuc.npu.registers import CommonRegister
from ethosuc.npu.stream import unpack
from ethosuc.options import Options
from ethosuc.passes.integer_io import float_edges
from ethosuc.passes.variables import variables_to_state
from ethosuc.placement.refusals import check_cpu_share, check_names
from ethosuc.placement.types import Verdict
from ethosuc.target.types import Target

_FROM_SOURCE = "Compile its source model instead."


def adopt(model: Model, target: Target, options: Options) -> CompiledModel:
    check_names(model, options)
    for option, changes_it in (
        ("--force-cpu", options.force_cpu),
        ("--integer-io", options.integer_io and any(float_edges(model.graphs[0]))),
        ("--stream-input", options.stream_input),
        ("--separate-io", options.separate_io),
    ):
        if changes_it:
            raise EthosucError(f"{option} cannot change a model that is compiled. {_FROM_SOURCE}")
    plans = offline_plan(model)
    # The generated C knows state but no resource variables. The .tflite keeps its own.
    runnable = variables_to_state(model)
    if len(runnable.graphs) < len(plans):
        del plans[next(op.calls[0] for op in model.graphs[0].operators if op.kind == "CALL_ONCE")]
    runnable, plans = without_state_copies(runnable, plans)
    runnable = _with_hidden_state(runnable)
    adopter = _Adopter(target)
    steps = [adopter.steps(graph, plan) for graph, plan in zip(runnable.graphs, plans, strict=True)]
    offsets, end, state = _complete(runnable.graphs, steps, plans, adopter.scratch_bytes)
    check_addressable(end, adopter.fast_bytes, _FROM_SOURCE)
    on_cpu = [
        (BoundOperator(graph, step), _verdict(graph, step))
        for graph, each in zip(runnable.graphs, steps, strict=True)
        for step in each
        if isinstance(step, Operator)
    ]
    if options.cpu_ops is not None:
        check_cpu_share(model, (), on_cpu, options)
    compiled = CompiledModel(
        runnable,
        target,
        tuple(map(CompiledGraph, steps, offsets)),
        bytes(adopter.constants),
        round_up(end, CACHE_LINE_BYTES),
        round_up(adopter.fast_bytes, CACHE_LINE_BYTES),
        state,
        tuple(verdict for _, verdict in on_cpu),
        layers=tuple(adopter.layers),
        adopted=model,
    )
    limits = limits_for(target, options)
    if not meets(compiled, limits):
        raise EthosucError(f"{refusal([compiled], limits)}\nIt came compiled. {_FROM_SOURCE}")
    return compiled


def _with_hidden_state(model: Model) -> Model:
    """Mark as state what a job reads although nothing wrote it during the inference."""
    numbers, graphs = unused_state_numbers(model), []
    for graph in model.graphs:
        tensors, written = list(graph.tensors), set(graph.inputs)
        for operator in graph.operators:
            for index in operator.inputs[4:] if is_npu_operator(operator) else ():
                tensor = tensors[index]
                if index not in written and tensor.data is None and tensor.state is None:
                    tensors[index] = tensor._replace(state=next(numbers))
            written.update(operator.outputs)
        graphs.append(graph._replace(tensors=tuple(tensors)))
    return model._replace(graphs=tuple(graphs))


class _Adopter:
    """Turns `ethos-u` operators into jobs, and gathers what those need."""

    def __init__(self, target: Target) -> None:
        self.constants = bytearray()
        self.scratch_bytes = self.fast_bytes = 0
        self.layers: list[Layer] = []
        self._target = target
        self._parts: dict[bytes, range] = {}

    def steps(self, graph: Graph, plan: Sequence[int]) -> tuple[NpuJob | Operator, ...]:
        return tuple(
            self._job(graph, index, plan) if is_npu_operator(operator) else operator
            for index, operator in enumerate(graph.operators)
            if not is_state_guard(graph, index)
        )

    def _job(self, graph: Graph, index: int, plan: Sequence[int]) -> NpuJob:
        operator, target = graph.operators[index], self._target
        stream, weights, scratch, fast = (graph.tensors[i] for i in operator.inputs[:4])
        payload = _contents(stream)
        if is_cop2(payload):
            cause = "the model was compiled with --cop-format COP2, and only COP1 can pass through"
            raise unusable(graph, index, cause)
        accelerator, commands, offset_bytes = parse_payload(payload)
        if accelerator != target.accelerator:
            raise EthosucError(
                f"the model is already compiled, for {accelerator.name}, so it cannot run on "
                f"{target.accelerator.name}. Compile its source model, or pass "
                f"--accelerator-config {accelerator.name}."
            )
        if offset_bytes % ALIGNMENT_BYTES or len(payload) % 4:
            raise unusable(graph, index, "the driver would refuse this misaligned command stream")
        if weights.data is None and weights.elements:
            raise unusable(graph, index, "constants not found: input 1 must be a constant")
        if plan[operator.inputs[2]] != 0:
            raise unusable(graph, index, "the plan does not put the scratch at the arena's start")
        read, written = _regions_used(commands, target)
        if (read | written).intersection(FREE_REGIONS):
            raise EthosucError(
                f"the model is already compiled, with separate inputs and outputs. {_FROM_SOURCE}"
            )
        self.scratch_bytes = max(self.scratch_bytes, scratch.size_bytes)
        # Older compilers name a fast scratch tensor even when the stream has no use for it.
        if operator.inputs[2] != operator.inputs[3] and FAST_REGION in written:
            if target.fast is None:
                raise EthosucError(
                    "the model is already compiled, for a memory mode with dedicated SRAM, which "
                    f"{target.memory_mode} lacks. Compile its source model, or pass "
                    "--memory-mode Dedicated_Sram."
                )
            self.fast_bytes = max(self.fast_bytes, fast.size_bytes)

        cycles, known_bytes = stream_cycles(payload, target), len(self.constants)
        constants = self._place(_contents(weights))
        name = graph.tensors[(*operator.outputs, operator.inputs[0])[0]].name
        new_bytes = len(self.constants) - known_bytes
        self.layers.append(Layer("ethos-u", name, cycles, "", new_bytes, 1, scratch.size_bytes))
        inputs = tuple(i for i in operator.inputs[4:] if graph.tensors[i].data is None)
        return NpuJob(payload, constants, inputs, operator.outputs, cycles)

    def _place(self, contents: bytes) -> range:
        if contents not in self._parts:
            self.constants += bytes(-len(self.constants) % ALIGNMENT_BYTES)
            self._parts[contents] = range(len(self.constants), len(self.constants) + len(contents))
            self.constants += contents
        return self._parts[contents]


def _contents(tensor: Tensor) -> bytes:
    return b"" if tensor.data is None else tensor.data.tobytes()


def _aligned(size_bytes: int) -> int:
    return round_up(size_bytes, ALIGNMENT_BYTES)


def _regions_used(commands: bytes, target: Target) -> tuple[set[int], set[int]]:
    """Return the regions of the feature maps and transfers that a stream reads, then writes."""
    hardware = hardware_for(target)
    listing, _ = unpack(commands, hardware.operation_rows, hardware.transfer_rows)
    operations, transfers = listing.operations, listing.transfers
    # Bit 8 of a transfer's region means the NPU's own RAM.
    sources = transfers[CommonRegister.DMA0_SRC_REGION] & 0x107
    targets = transfers[CommonRegister.DMA0_DST_REGION] & 0x107
    loads = (operations[each] for each in (CommonRegister.IFM_REGION, CommonRegister.IFM2_REGION))
    stores = operations[CommonRegister.OFM_REGION]
    return set(np.concatenate([*loads, sources]).tolist()), {*stores.tolist(), *targets.tolist()}


def _complete(
    graphs: Sequence[Graph],
    steps: Sequence[Sequence[NpuJob | Operator]],
    plans: Sequence[Sequence[int]],
    scratch_bytes: int,
) -> tuple[list[dict[int, int]], int, range]:
    """Return every tensor's offset, the arena's end and its state.

    What the plan leaves to the interpreter goes after all else, with the state first.
    """
    offsets: list[dict[int, int]] = [{} for _ in graphs]
    end, unplanned = scratch_bytes, []
    for graph, each, plan, placed in zip(graphs, steps, plans, offsets, strict=True):
        named = [index for step in each for index in step.inputs + step.outputs]
        for index in dict.fromkeys((*graph.inputs, *named, *graph.outputs)):
            if index == ABSENT or (tensor := graph.tensors[index]).data is not None:
                continue
            if index < len(plan) and plan[index] != UNPLANNED:
                placed[index] = plan[index]
                end = max(end, plan[index] + tensor.size_bytes)
            else:
                unplanned.append((tensor, index, placed))
    homes: dict[int | None, int] = {}
    for tensor, index, placed in sorted(unplanned, key=lambda entry: entry[0].state is None):
        if tensor.state is None or tensor.state not in homes:
            homes[tensor.state] = _aligned(end)
            end = _aligned(end) + tensor.size_bytes
        placed[index] = homes[tensor.state]
    bounds = [
        bound
        for graph, placed in zip(graphs, offsets, strict=True)
        for index, offset in placed.items()
        if graph.tensors[index].state is not None
        for bound in (offset, _aligned(offset + graph.tensors[index].size_bytes))
    ]
    return offsets, end, range(min(bounds, default=0), max(bounds, default=0))


def _verdict(graph: Graph, operator: Operator) -> Verdict:
    tensors = [graph.tensors[i] for i in operator.outputs + operator.inputs if i != ABSENT]
    return Verdict(
        operator_title(operator),
        tensors[0].name if tensors else "",
        "In a model that came compiled, the operator must be inside an ethos-u operator.",
        "; ".join(map(format_tensor, tensors[:1])),
        "" if operator.kind == "CUSTOM" else _FROM_SOURCE,
    )
