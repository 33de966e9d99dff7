"""`--signature`: which of a model's signatures are kept, and which is its first graph."""

import struct
from collections.abc import Collection, Mapping, Sequence

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import PLAN_METADATA, is_compiled, offline_plan
from ethosuc.frontends.tflite.schema import Encoding
from ethosuc.graph.attributes import Calls
from ethosuc.graph.model import Graph, Model, Operator, Signature
from ethosuc.graph.uses import called_graphs

_DEFAULT_KEY = "serving_default"


def chosen_signatures(model: Model, keys: Collection[str]) -> list[Signature]:
    """Return the named signatures, or all if none is named, with serving_default first."""
    known = [signature.key for signature in model.signatures]
    for key in keys:
        if key not in known:
            fix = f"Choose from: {', '.join(map(repr, known))}." if known else "Leave it out."
            raise EthosucError(f"--signature names {key!r}, which the model does not have. {fix}")
    kept = [signature for signature in model.signatures if not keys or signature.key in keys]
    return sorted(kept, key=lambda signature: signature.key != _DEFAULT_KEY)


def with_signatures(model: Model, signatures: Sequence[Signature]) -> Model:
    """Keep only what these signatures run. The first one's graph becomes the model's first."""
    if len(signatures) == len(model.signatures) and not (signatures and signatures[0].graph):
        return model._replace(signatures=tuple(signatures))
    first = signatures[0].graph
    # No operator may call a model's first graph, so one that is also called is there twice.
    entries = {signature.graph for signature in signatures}
    order = [first, *sorted(called_graphs(model, entries) | (entries - {first}))]
    numbers = {old: new for new, old in enumerate(order)}
    return model._replace(
        graphs=tuple(_renumbered(model.graphs[old], numbers) for old in order),
        signatures=tuple(each._replace(graph=order.index(each.graph)) for each in signatures),
        metadata=_with_plan_in_order(model, order) if is_compiled(model) else model.metadata,
    )


def _renumbered(graph: Graph, numbers: Mapping[int, int]) -> Graph:
    operators = (_calling(each, numbers) if each.calls else each for each in graph.operators)
    return graph._replace(operators=tuple(operators))


def _calling(operator: Operator, numbers: Mapping[int, int]) -> Operator:
    """Give an operator its graphs' new numbers, also in the options that it is written with."""
    assert isinstance(operator.encoding, Encoding)
    options = dict(operator.encoding.options)
    for name, value in options.items():
        if name.endswith("graph"):
            options[name] = numbers.get(value, value)
        elif name.endswith("graphs"):
            options[name] = tuple(numbers.get(old, old) for old in value)
    return operator._replace(
        attributes=Calls(tuple(numbers[old] for old in operator.calls)),
        encoding=operator.encoding._replace(options=options),
    )


def _with_plan_in_order(model: Model, order: Sequence[int]) -> tuple[tuple[str, bytes], ...]:
    """A compiled model's plan lists its tensors graph by graph."""
    plans = offline_plan(model)
    offsets = [offset for old in order for offset in plans[old]]
    plan = struct.pack(f"<{3 + len(offsets)}i", 0, len(order), len(offsets), *offsets)
    return tuple((name, plan if name == PLAN_METADATA else data) for name, data in model.metadata)
