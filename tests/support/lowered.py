"""Look at the primitives that a model lowers to."""

from ethosuc.lowering.lower import lower
from ethosuc.lowering.program import Job
from ethosuc.operators.registry import lowering_for, rule_for
from ethosuc.options import Options
from ethosuc.placement.place import place
from ethosuc.target.resolve import resolve_target

GENERATIONS = ("ethos-u55-128", "ethos-u85-256")


def placed(model, accelerator="ethos-u55-128", **options):
    return place(
        model, resolve_target(accelerator), Options(**{"cpu_ops": "all"} | options), rule_for
    )


def lowered(model, accelerator="ethos-u55-128"):
    return lower(placed(model, accelerator), resolve_target(accelerator), lowering_for)


def program_of(model, accelerator="ethos-u55-128"):
    return lowered(model, accelerator).programs[0]


def primitives_of(model, accelerator="ethos-u55-128"):
    steps = program_of(model, accelerator).steps
    return [primitive for step in steps if isinstance(step, Job) for primitive in step.primitives]


def ops_of(model, accelerator="ethos-u55-128"):
    return [primitive.op.name for primitive in primitives_of(model, accelerator)]
