"""How often `verify` and `--self-test` notice a network that is damaged one layer at a time.

    python -m benchmarks.damage [--accelerator NAME] [--checks verify,self-test] MODEL...

For `verify`, each layer has its weights shuffled, and then one filter negated. The damaged model is
given as the source of a sound compilation, and is compiled and given with the sound source. For
`--self-test`, the simulated NPU misreads one stream of weights as shuffled. The stored weights stay
sound, so the self-test's checksum of those cannot help it.

Damage counts only if it changes some tensor: for `verify` on any of 16 inputs that it is not given,
and for the self-test on any of 16 patterns.
"""

import argparse
import collections
import os
from pathlib import Path
from unittest import mock

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from ethosuc import Options, compile_model
from ethosuc.frontends.read import read_model
from ethosuc.outputs.c.trials import Pattern, benches, checksum, job_tests
from ethosuc.outputs.tflite import write_model
from ethosuc.simulator.execute.core import Core
from ethosuc.simulator.execute.parameters import Parameters
from ethosuc.verify.compare import verify
from ethosuc.verify.layers import Groups, Tally, layers_of
from ethosuc.verify.reference import Call, start_reference
from ethosuc.verify.stimuli import make_inputs

PROBES = 16


def shuffled(weights, random):
    return random.permutation(weights.ravel()).reshape(weights.shape)


def with_damage(model, operator, kind, random):
    """Return a file in which one operator of the first graph has damaged weights."""
    graph, index = model.graphs[0], operator.inputs[1]
    tensor = graph.tensors[index]
    weights = tensor.data.copy()
    if kind == "shuffled":
        weights = shuffled(weights, random)
    else:
        filters = np.moveaxis(weights, -1 if operator.kind == "DEPTHWISE_CONV_2D" else 0, 0)
        chosen = random.integers(len(filters))
        negated = 2 * tensor.zero_point - filters[chosen].astype(int)
        filters[chosen] = negated.clip(tensor.dtype.minimum, tensor.dtype.maximum)
    tensors = (*graph.tensors[:index], tensor._replace(data=weights), *graph.tensors[index + 1 :])
    return write_model(model._replace(graphs=(graph._replace(tensors=tensors), *model.graphs[1:])))


def inner_values(source):
    """Return what a model's layers give in the reference, on inputs of another seed."""
    model = read_model(source)
    tally = Tally(Groups(layers_of(model)))
    calls = [Call(0, make_inputs(model.graphs[0], number, seed=1)) for number in range(PROBES)]
    start_reference(source, model, calls, None, tally)()
    return tally


def verify_trials(source, compile_source, random):
    """Yield a column's name, a layer's, and whether `verify` noticed."""
    model, sound, compiled = read_model(source), inner_values(source), compile_source(source)
    graph, layers = model.graphs[0], layers_of(model)
    for operator in graph.operators:
        layer = operator.outputs and layers.get((0, operator.outputs[0]))
        if not layer or graph.tensors[operator.inputs[1]].data is None:
            continue
        for kind in ("shuffled", "negated"):
            damaged = with_damage(model, operator, kind, random)
            if not inner_values(damaged).agrees_with(sound):
                yield f"{kind}, source", layer.title, not verify(damaged, compiled).exact
                noticed = not verify(source, compile_source(damaged)).exact
                yield f"{kind}, compiled", layer.title, noticed


def run_misreading(bench, patterns, victim, seed):
    """Return the arenas, all that operations gave, and the filters, with one of those shuffled."""
    read_filter, operate, filters, results = Parameters.filter, Core.operate, {}, []

    def misread(*arguments):
        bank = read_filter(*arguments)
        if filters.setdefault(id(bank), len(filters)) != victim:
            return bank
        return bank._replace(weights=shuffled(bank.weights, np.random.default_rng(seed)))

    def record(core, *arguments):
        operate(core, *arguments)
        results.append(None if core._result is None else hash(core._result.tobytes()))

    with (
        mock.patch.object(Parameters, "filter", misread),
        mock.patch.object(Core, "operate", record),
    ):
        return [bench.run(pattern) for pattern in patterns], results, len(filters)


def self_test_trials(compiled, random):
    probes = [Pattern(255 - n, 0x80, 0xFF >> n % 4, n // 4) for n in range(PROBES)]
    for bench, test in zip(benches(compiled), job_tests(compiled), strict=True):
        _, sound, count = run_misreading(bench, probes, None, 0)
        for victim in range(count):
            seed = random.integers(2**32)
            arenas, _, _ = run_misreading(bench, test.answers, victim, seed)
            noticed = [checksum(each, test.parts[-1]) for each in arenas] != [
                *test.answers.values()
            ]
            if noticed or run_misreading(bench, probes, victim, seed)[1] != sound:
                yield "self-test", f"stream {victim} of {count}", noticed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--accelerator", default="ethos-u55-128")
    parser.add_argument("--arena-cache-size", type=int)
    parser.add_argument("--checks", default="verify,self-test")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    options = Options(emit=("tflite",), arena_cache_size=arguments.arena_cache_size)

    def compile_source(source):
        return compile_model(source, arguments.accelerator, options).files["model.tflite"]

    totals = collections.defaultdict(list)
    for path in arguments.models:
        source, random, trials = path.read_bytes(), np.random.default_rng(arguments.seed), []
        if "verify" in arguments.checks:
            trials += verify_trials(source, compile_source, random)
        if "self-test" in arguments.checks:
            compiled = compile_model(source, arguments.accelerator, options).compiled
            trials += self_test_trials(compiled, random)
        columns = collections.defaultdict(list)
        for column, layer, noticed in trials:
            columns[column].append(noticed)
            totals[column].append(noticed)
            if not noticed:
                print(f"  missed: {column}: {layer}")
        report(path.stem, columns)
    report("all", totals)


def report(name, columns):
    figures = (f"{column} {sum(each)}/{len(each)}" for column, each in columns.items())
    print(f"{name}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
