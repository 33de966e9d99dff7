"""Runs a raw job as ExecuTorch does: in memory of its own, with tensors copied in and out."""

from collections.abc import Sequence

import numpy as np

from ethosuc.frontends.shipped.job import (
    INPUTS_REGION,
    OUTPUTS_REGION,
    RawJob,
    RawTensor,
    checked,
    packed_offsets,
)
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator
from ethosuc.npu.payload import has_local_addresses
from ethosuc.simulator.job import Progress
from ethosuc.simulator.layout import Array
from ethosuc.simulator.memory import Region, Store
from ethosuc.verify.compiled_file import (
    CONSTANTS,
    FAST,
    FIRST_TENSOR,
    SCRATCH,
    Key,
    PlanError,
    npu_operators,
    payloads_of,
)
from ethosuc.verify.layers import Tally
from ethosuc.verify.run import Runner


def runner_for(model: Model) -> type[Runner]:
    """Return the kind of runner that a compiled model needs."""
    return DetachedRunner if raw_jobs(model) else Runner


def raw_jobs(model: Model) -> dict[Key, RawJob]:
    """Return the job of each `ethos-u` operator that does not work in the model's arena."""
    jobs = {}
    for (key, operator), payload in zip(
        npu_operators(model).items(), payloads_of(model), strict=True
    ):
        if isinstance(operator.encoding, RawJob):
            jobs[key] = operator.encoding
        elif has_local_addresses(payload):
            jobs[key] = _local_job(model.graphs[key[0]], operator, payload)
    return jobs


def _local_job(graph: Graph, operator: Operator, payload: bytes) -> RawJob:
    """Return the job of an operator that was compiled with `--separate-io-regions`."""

    def packed(indices: Sequence[int], region: int) -> tuple[RawTensor, ...]:
        tensors = [graph.tensors[index] for index in indices]
        places = zip(tensors, packed_offsets([each.size_bytes for each in tensors]), strict=True)
        return tuple(RawTensor(each.dtype, each.shape, region, offset) for each, offset in places)

    weights, scratch, fast = (graph.tensors[operator.inputs[n]] for n in (CONSTANTS, SCRATCH, FAST))
    job = RawJob(
        payload,
        b"" if weights.data is None else weights.data.tobytes(),
        scratch.size_bytes,
        0 if operator.inputs[FAST] == operator.inputs[SCRATCH] else fast.size_bytes,
        packed(operator.inputs[FIRST_TENSOR:], INPUTS_REGION),
        packed(operator.outputs, OUTPUTS_REGION),
    )
    return checked(job)


class DetachedRunner(Runner):
    """A runner whose jobs have memory of their own. Their runtimes follow no memory plan."""

    def restart(self, tally: Tally | None, *, copies_operands: bool) -> None:
        self._is_planned = False
        super().restart(tally, copies_operands=copies_operands)
        self._memories = {key: _Memory(job) for key, job in raw_jobs(self._model).items()}

    def _run_job(self, key: Key, operator: Operator, progress: Progress | None) -> None:
        if key not in self._memories:
            raise PlanError("only some of the model's ethos-u operators use separate regions")
        memory, name = self._memories[key], self._names[key]
        regions = memory.regions_with(self._read(key[0], operator.inputs[FIRST_TENSOR:], name))
        self._jobs[key].run(regions, progress, self._count_sums if self._tally else None)
        for index, value in zip(operator.outputs, memory.take_outputs(name), strict=True):
            self._arena.write((key[0], index), value)


class _Memory:
    """The regions of one raw job. Only its variables last from one run to the next."""

    def __init__(self, job: RawJob) -> None:
        self._job = job
        sizes = job.region_bytes
        weights = Store.holding(np.frombuffer(job.weights, np.uint8))
        self._stores = [
            weights,
            *(Store.poisoned(sizes.get(n, 0)) for n in range(1, max(sizes) + 1)),
        ]
        # A variable may be listed twice, and then only one entry has its first value.
        self._variables = sorted(job.variables, key=lambda each: bool(each.first_value))
        self._state = list(map(_first_value, self._variables))

    def regions_with(self, inputs: Sequence[Array]) -> list[Region]:
        """Return the regions for a run, which hold the inputs and the state and nothing else."""
        for store in self._stores[1:]:
            store.poison()
        tensors = (*self._variables, *self._job.inputs)
        for tensor, value in zip(tensors, (*self._state, *inputs), strict=True):
            store = self._stores[tensor.region]
            store.data[tensor.place] = np.frombuffer(value.tobytes(), np.uint8)
            store.written[tensor.place] = True
        return list(map(Region.whole, self._stores))

    def take_outputs(self, name: str) -> list[Array]:
        """Return the outputs after a run, and keep the state for the next."""
        self._state = [
            self._stores[each.region].data[each.place].copy() for each in self._variables
        ]
        outputs = []
        for number, tensor in enumerate(self._job.outputs):
            store = self._stores[tensor.region]
            if not store.written[tensor.place].all():
                raise PlanError(f"{name} leaves part of output {number} unwritten")
            values = store.data[tensor.place].copy().view(tensor.dtype.value)
            outputs.append(values.reshape(tensor.shape))
        return outputs


def _first_value(variable: RawTensor) -> Array:
    """Where the file has none, it is the zero point for int8 and 0 otherwise, as in TFLite."""
    if variable.first_value is not None:
        return np.frombuffer(variable.first_value.ljust(variable.size_bytes, b"\0"), np.uint8)
    quantization = variable.quantization if variable.dtype is DType.INT8 else None
    byte = quantization.zero_points[0] % 256 if quantization else 0
    return np.full(variable.size_bytes, byte, np.uint8)
