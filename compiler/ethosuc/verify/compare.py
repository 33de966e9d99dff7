"""Compares a compiled model, run in the simulator, with its source in a reference interpreter."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, get_args

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import DELEGATE_NPU, is_compiled
from ethosuc.frontends.read import open_model, read_model, source_hash
from ethosuc.frontends.tflite.micro import is_third_party
from ethosuc.graph.model import Model
from ethosuc.graph.state import has_state
from ethosuc.graph.text import operator_title
from ethosuc.simulator.errors import IndexRangeError
from ethosuc.simulator.job import Progress
from ethosuc.simulator.layout import Array
from ethosuc.simulator.meaning import Meaning
from ethosuc.verify.as_compiled import source_as_compiled
from ethosuc.verify.compiled_file import OnHazard, check_compiled, provenance_of
from ethosuc.verify.detached import runner_for
from ethosuc.verify.edges import Entry, as_compiled, as_source, edges_of, entries_of
from ethosuc.verify.effort import default_inferences
from ethosuc.verify.interpreter import Engine, Inferences, InterpreterError
from ethosuc.verify.layers import Groups, Tally, affected_by, compare_layers, layers_of
from ethosuc.verify.reference import Call, start_reference
from ethosuc.verify.result import OutputResult, Verification, compare_output
from ethosuc.verify.run import Runner, part_of
from ethosuc.verify.shipped import compiled_from
from ethosuc.verify.stimuli import Restriction, make_inputs

_COPYING_INFERENCES = 8  # Lost state shows from the second inference.


class _Inference(NamedTuple):
    entry: Entry
    inputs: Sequence[Array]  # For the compiled model.


def verify(
    source: bytes,
    compiled: bytes,
    *,
    inferences: int | None = None,
    seed: int = 0,
    inputs: Sequence[Sequence[Array]] | None = None,
    reference: Engine | None = None,
    meanings: Mapping[int, Meaning] | None = None,
    progress: Progress | None = None,
    on_hazard: OnHazard | None = None,
    delegate: int | None = None,
) -> Verification:
    """Report differences. Raise for models that do not belong together, or that cannot run.

    `inputs` replaces the made-up ones: for each inference, arrays for the compiled model.
    A hazard raises too, unless there is an `on_hazard` to tell, perhaps more than once.
    `compiled` may be a raw file, or an ExecuTorch program of which `delegate` chooses a part.
    """
    is_same_file, digest = source == compiled, source_hash(source)
    with _naming("SOURCE"):
        source_graph = open_model(source).graphs[0]
    with _naming("COMPILED"):
        compiled_model = compiled_from(source_graph, compiled, delegate)
    with _naming("SOURCE"):
        source = source_as_compiled(source, compiled_model)
        models = read_model(source), compiled_model
    if is_same_file or (is_compiled(models[0]) and not is_compiled(models[1])):
        raise EthosucError(
            "SOURCE and COMPILED are the same file, or in the wrong order. Give the model that was "
            "compiled, then the file that was made from it."
        )
    check_compiled(models[1], compiled, "COMPILED", on_hazard)
    entries = entries_of(*models)
    comparison = _Comparison(source, digest, models, reference, meanings, progress, on_hazard)
    if inputs:
        return comparison.run([_Inference(entries[0], each) for each in inputs])
    numbers = range(inferences or default_inferences(models[0]))
    refusals = []
    for restriction in get_args(Restriction):
        made_up = [
            _made_up(models, entry, number, seed, restriction)
            for number in numbers
            for entry in entries
        ]
        try:
            return comparison.run(made_up)
        except (InterpreterError, IndexRangeError) as refusal:
            refusals.append(refusal)
    raise refusals[0]


@contextmanager
def _naming(role: str) -> Iterator[None]:
    try:
        yield
    except EthosucError as error:
        raise EthosucError(f"{role}: {error}") from None


def _made_up(
    models: tuple[Model, Model], entry: Entry, number: int, seed: int, restriction: Restriction
) -> _Inference:
    # Only the source shows what an input is used for.
    values = make_inputs(models[0].graphs[entry.source], number, seed, restriction)
    pairs = zip(values, edges_of(models, entry, "inputs"), strict=True)
    return _Inference(entry, [as_compiled(value, *tensors) for value, tensors in pairs])


class _Comparison(NamedTuple):
    """Two models and the way to run them."""

    source: bytes
    source_sha256: str  # Of the file as it was given.
    models: tuple[Model, Model]  # The source, and the compiled model.
    engine: Engine | None
    meanings: Mapping[int, Meaning] | None
    progress: Progress | None
    on_hazard: OnHazard | None

    def run(self, inferences: Sequence[_Inference]) -> Verification:
        source, compiled = self.models
        record = provenance_of(compiled)
        inexact = record.get("inexact_operators", ())
        excused = affected_by(source, {each["operator"] for each in inexact})
        groups = Groups(layers) if (layers := layers_of(source)) else None
        wanted, got = (Tally(groups) if groups else None for _ in self.models)
        runner = runner_for(compiled)(
            compiled,
            self.meanings,
            self.engine,
            on_hazard=self.on_hazard,
            tally=got,
            uses_stand_ins=True,
        )
        calls = list(map(self._source_call, inferences))
        wait = start_reference(self.source, source, calls, self.engine, wanted)
        actual = [
            runner.invoke(inputs, entry.compiled, part_of(self.progress, number, len(calls)))
            for number, (entry, inputs) in enumerate(inferences)
        ]
        jobs = runner.jobs
        copying_fault = self._copying_fault(runner, inferences, actual, got) if jobs else ""
        reference, expected = wait()
        accelerator = jobs[0].accelerator.name if jobs else ""
        assumptions = {what: where for job in jobs[::-1] for what, where in job.assumptions.items()}
        operators = (operator for graph in compiled.graphs for operator in graph.operators)
        return Verification(
            reference,
            accelerator,
            len(jobs),
            len(inferences) // len({each.entry for each in inferences}),
            tuple(self._outputs(inferences, expected, actual)),
            compare_layers(wanted, got, excused) if wanted and got else (),
            copying_fault,
            accelerator == DELEGATE_NPU,
            tuple(f"{what} ({where})" for what, where in sorted(assumptions.items())),
            tuple(map("{operator} '{name}': {constraint} ({detail})".format_map, inexact)),
            tuple(dict.fromkeys(map(operator_title, filter(is_third_party, operators)))),
            record.get("source_sha256") not in (None, self.source_sha256),
            any(each.inputs for each in inferences),
        )

    def _source_call(self, inference: _Inference) -> Call:
        pairs = zip(inference.inputs, edges_of(self.models, inference.entry, "inputs"), strict=True)
        return Call(inference.entry.source, [as_source(value, *each) for value, each in pairs])

    def _outputs(
        self, inferences: Sequence[_Inference], expected: Inferences, actual: Inferences
    ) -> Iterator[OutputResult]:
        for entry in dict.fromkeys(each.entry for each in inferences):
            numbers = [number for number, each in enumerate(inferences) if each.entry == entry]
            for index, (tensor, compiled) in enumerate(edges_of(self.models, entry, "outputs")):
                wanted = [as_compiled(expected[n][index], tensor, compiled) for n in numbers]
                yield compare_output(tensor.name, wanted, [actual[n][index] for n in numbers])

    def _copying_fault(
        self,
        runner: Runner,
        inferences: Sequence[_Inference],
        outputs: Inferences,
        tally: Tally | None,
    ) -> str:
        """Run a model with state again as NXP's delegate would, and say what then changes."""
        is_for_tflm = provenance_of(self.models[1]).get("runtime") == "tflm"
        if is_for_tflm or not has_state(self.models[0]):
            return ""
        new_tally = tally and Tally(tally.groups)
        runner.restart(new_tally, copies_operands=True)
        for number, (entry, inputs) in enumerate(inferences[:_COPYING_INFERENCES]):
            try:
                again = runner.invoke(inputs, entry.compiled)
            except EthosucError as error:
                return str(error)
            if [each.tobytes() for each in again] != [each.tobytes() for each in outputs[number]]:
                return f"inference {number} gives other outputs"
            if tally and new_tally and not new_tally.agrees_with(tally):
                return f"inference {number} gives other values inside the network"
        return ""
