"""Seeded random models, each with a random NPU, memory mode and budget.

Check many from the repository's root, or one to see its graph and traceback:

    python -m tests.support.random_graphs 0 20000
    python -m tests.support.random_graphs 1234
"""

import math
import random
import re
import sys
import traceback
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.graph.dtype import DType
from ethosuc.graph.printer import format_model
from ethosuc.target.types import ACCELERATORS
from ethosuc.verify.interpreter import InterpreterError
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.graph_builder import QUANTISED, calibrate
from tests.support.random_layers import IMAGE_LAYERS
from tests.support.random_tensor_layers import TENSOR_LAYERS

_BRANCHINESS = 0.15
_MAX_ELEMENTS = 24_000
# For each style of graph, how many of its layers are those of images.
_IMAGE_SHARES = {"hourglass": 0.85, "tall": 0.8, "image": 0.45, "any": 0.1}
_SYSTEMS = {
    "u55": ("Deep_Embedded", "High_End_Embedded"),
    "u65": ("Embedded", "Mid_End", "High_End", "Client_Server"),
    "u85": ("SYS_Flash_Low", "SYS_DRAM_Low", "SYS_DRAM_Mid", "SYS_DRAM_High"),
}


class Case(NamedTuple):
    model: bytes
    accelerator: str
    settings: dict  # Keywords of `assert_exact`.
    budget: dict  # One more of them, if any: a limit that may be refused.


class RandomGraph(ModelBuilder):
    """A builder with dice. Some of its graphs get scales and zero points far from sensible ones."""

    def __init__(self, seed=0, parent=None):
        super().__init__(seed, parent)
        self.dice = parent.dice if parent else random.Random(seed)
        self.wildness = self.pick(0, 0, 0.1, 0.4)
        self.branchiness = _BRANCHINESS
        self.values, self.extra_outputs = [], []

    def chance(self, probability):
        return self.dice.random() < probability

    def pick(self, *choices):
        return self.dice.choice(choices)

    def between(self, low, high):
        return self.dice.randint(low, high)

    def pair(self, *choices):
        first = self.pick(*choices)
        return first, first if self.chance(0.7) else self.pick(*choices)

    def shuffled(self, items):
        return self.dice.sample(list(items), len(items))

    def divisors(self, number):
        small = [n for n in range(1, int(number**0.5) + 1) if number % n == 0]
        return sorted({*small, *(number // n for n in small)})

    def activation(self):
        return self.pick("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")

    def channels(self, x):
        """Return a depth for a result of about as many pixels as `x` has."""
        depth = self.pick(self.between(1, 9), self.between(1, 70), 8 * self.between(1, 12))
        return max(min(depth, _MAX_ELEMENTS * x.shape[-1] // x.tensor.elements), 1)

    def has_room(self, x, factor):
        return x.tensor.elements * factor <= _MAX_ELEMENTS

    def tensor(self, shape, dtype, typical=None, **result):
        dtype = DType(dtype)
        if dtype in QUANTISED and not result and self.chance(self.wildness):
            scale = 1 / dtype.maximum if typical is None else calibrate(dtype, typical)[0]
            result["scale"] = scale * 2 ** self.dice.uniform(-4, 6)
            if self.chance(0.3):
                result["scale"] = 2.0 ** math.frexp(result["scale"])[1]
            if dtype is not DType.INT16:
                anywhere = self.between(dtype.minimum, dtype.maximum)
                result["zero_point"] = self.pick(dtype.minimum, dtype.maximum, anywhere)
        return super().tensor(shape, dtype, typical, **result)

    def grow(self, image_share):
        """Add one layer, usually to the newest value."""
        for _ in range(100):
            x = self.pick(*self.values) if self.chance(self.branchiness) else self.values[-1]
            layers = IMAGE_LAYERS if self.chance(image_share) else TENSOR_LAYERS
            function, types, ranks = self.pick(*layers)
            if x.dtype in types and x.rank in ranks and (y := function(self, x)):
                self.values.append(y)
                return

    def finish(self):
        """Return the model. Every value that nothing reads is an output, and so are a few more."""
        read = {index for operator in self.operators for index in operator.inputs}
        outputs = [
            v for v in self.values[1:] if v.index not in read or self.chance(self.branchiness / 3)
        ]
        outputs = {v.index: v for v in [*outputs, *self.extra_outputs] or self.values[-1:]}
        return self.build(*outputs.values())


def _random_model(g, copies):
    """Copies have the same shapes but other weights and scales, as repeated layers do."""
    dice = g.dice.getstate()
    for _ in range(copies):
        g.extra_outputs += g.values[-1:]
        g.values, g.branchiness = [], _BRANCHINESS
        g.dice.setstate(dice)
        _random_layers(g)
    return g.finish()


def _random_layers(g):
    dtype = g.pick("int8", "int8", "int8", "int8", "uint8", "int16")
    style = g.pick(*_IMAGE_SHARES)
    if style == "hourglass":
        shape = 1, 2 * g.between(6, 24), 2 * g.between(2, 8), g.between(1, 4)
    elif style == "tall":
        shape = 1, g.between(12, 64), g.between(1, 20), g.pick(1, 3, 3, 4, 8, 16, 17)
    elif style == "image":
        shape = g.pick(1, 1, 1, 2), g.between(1, 14), g.between(1, 14), g.between(1, 36)
    else:
        rank = g.between(1, 5)
        shape = [g.between(1, (300, 40, 14, 7, 5)[rank - 1]) for _ in range(rank)]
    if g.chance(0.15):  # One long axis, which may have no small factor.
        shape = list(shape)
        axis = g.between(len(shape) > 3, len(shape) - 1)
        room = _MAX_ELEMENTS // 2 * shape[axis] // math.prod(shape)
        shape[axis] = max(shape[axis], min(g.pick(67, 103, 257, g.between(65, 1100)), room))
    if dtype != "int16" and g.chance(0.08):
        g.values.append(g.quantize(g.input(shape, "float32"), dtype))
    else:
        g.values.append(g.input(shape, dtype))
    if style == "hourglass":  # Thin ends make the middle the peak, and so worth striping.
        g.values.append(g.conv2d(g.values[-1], g.pick(8, 16, 19, 32), g.pick(1, 3)))
        g.branchiness = 0
    for _ in range(g.between(1, 7)):
        g.grow(_IMAGE_SHARES[style])
    if style == "hourglass" and g.values[-1].rank == 4:
        g.values.append(g.conv2d(g.values[-1], g.between(1, 3), 1))
    if g.chance(0.08):
        g.values.append(g.dequantize(g.values[-1]))


def random_case(seed):
    g = RandomGraph(seed)
    copies = 3 if seed % 8 == 7 else 1
    model, accelerator = _random_model(g, copies), g.pick(*ACCELERATORS.values())
    system = g.pick(*_SYSTEMS[accelerator.family])
    modes = ["Shared_Sram", "Shared_Sram", "Sram_Only"]
    if any(word in system for word in ("Mid_End", "Client", "DRAM")) or system == "High_End":
        modes += ["Dedicated_Sram"] * 3
    settings = {
        "system_config": f"Ethos_{accelerator.family.upper()}_{system}",
        "memory_mode": g.pick(*modes),
        "exact": True,
        "optimise": g.pick("Performance", "Size"),
        "inferences": 3 if g.initial_values or any(t.state is not None for t in g.tensors) else 1,
    }
    sizes = sorted(tensor.size_bytes for tensor in g.tensors if tensor.data is None)
    limit = int(sum(sizes[-2:]) * 2 ** g.dice.uniform(-2, 1.5)) + 1
    limited = g.chance(0.9 if settings["memory_mode"] == "Dedicated_Sram" else 0.4)
    budget = {g.pick("max_sram", "arena_cache_size"): limit} if limited else {}
    graph = read_model(model).graphs[0]
    first = graph.inputs[0] if graph.inputs else None
    has_rows = (
        first is not None and len(graph.tensors[first].shape) > 1 and first not in graph.outputs
    )
    settings |= g.pick({}, {}, {"separate_io": True}, {"stream_input": has_rows})
    settings["cautious"] = g.chance(0.1)
    if budget and g.chance(0.3):
        settings["optimise"] = "Speed"
    return Case(model, accelerator.name, settings, budget)


def check_case(case):
    """Check that the case is exact, and that its limit holds or is refused with one that does."""
    model, accelerator, settings, budget = case

    def compiled_within(budget):
        return assert_exact(model, accelerator, wholly_on_npu=False, **settings, **budget).compiled

    try:
        compiled = compiled_within(budget)
    except EthosucError as refusal:
        if not (budget and (least := re.search(r"needs at least (\d+) bytes", str(refusal)))):
            raise
        assert int(least[1]) > max(budget.values())
        budget = dict.fromkeys(budget, int(least[1]))
        compiled = compiled_within(budget)
    cached = compiled.fast_bytes if compiled.target.fast else compiled.arena_bytes
    used = {"max_sram": compiled.sram_bytes, "arena_cache_size": cached}
    assert all(used[option] <= limit for option, limit in budget.items()), (used, budget)
    return compiled


def main(first, count=None):
    if count is None:
        case = random_case(first)
        print(format_model(read_model(case.model)), *case[1:], sep="\n")
        check_case(case)
        return 0
    failures = unchecked = 0
    for seed in range(first, first + count):
        try:
            check_case(random_case(seed))
        except InterpreterError:  # Wild scales can be more than either reference accepts.
            unchecked += 1
        except Exception as error:
            failures += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
            print(f"python -m {__spec__.name} {seed}  # {place} {error!r:.300}", flush=True)
    print(f"{failures} of {count} graphs failed; {unchecked} compiled but had no reference")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
