"""Runs any compiled file on a user's own inputs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.frontends.shipped.program import Program
from ethosuc.frontends.tflite.signatures import chosen_signatures
from ethosuc.graph.model import Model, Tensor
from ethosuc.numerics.floats import dequantize
from ethosuc.simulator.job import Progress
from ethosuc.simulator.layout import Array
from ethosuc.verify.batches import Batch, describe
from ethosuc.verify.detached import runner_for
from ethosuc.verify.program_run import ProgramRunner
from ethosuc.verify.run import part_of


class Simulation(NamedTuple):
    """A signature or a method that is ready to run. It keeps its state between inferences."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    invoke: Callable[[Sequence[Array], Progress | None], list[Array]]

    def run(self, batch: Batch, float_outputs: bool, progress: Progress | None) -> list[Array]:
        if float_outputs and all(t.dtype.is_integer and not t.has_one_scale for t in self.outputs):
            raise EthosucError(
                f"the file records no scale for {', '.join(map(describe, self.outputs))}, so there "
                "are no float outputs to give. Take the integers, and scale them yourself."
            )
        results = [
            self.invoke(batch.inputs(number), part_of(progress, number, batch.inferences))
            for number in range(batch.inferences)
        ]
        outputs = map(batch.joined, zip(*results, strict=True))
        return [
            dequantize(values, tensor.scale, tensor.zero_point)
            if float_outputs and tensor.has_one_scale
            else values
            for values, tensor in zip(outputs, self.outputs, strict=True)
        ]


def simulation_of(compiled: Model | Program, signature: str | None) -> Simulation:
    """`signature` names a .tflite's signature or a .pte's method."""
    if isinstance(compiled, Program):
        program_runner = ProgramRunner(compiled, compiled.method(signature))
        return Simulation(program_runner.inputs, program_runner.outputs, program_runner.invoke)
    number = 0 if signature is None else chosen_signatures(compiled, [signature])[0].graph
    graph, runner = compiled.graphs[number], runner_for(compiled)(compiled)
    return Simulation(
        [graph.tensors[index] for index in graph.inputs],
        [graph.tensors[index] for index in graph.outputs],
        lambda inputs, progress: runner.invoke(inputs, number, progress),
    )
