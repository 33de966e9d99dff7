"""Shares a bundle's `--signature` and `--input-shape` out among its members.

A value is for each member that has such a signature or input, or for the one that it names first.
"""

from collections.abc import Mapping

from ethosuc.errors import EthosucError
from ethosuc.frontends.tflite.input_shapes import inputs_of
from ethosuc.graph.model import Model
from ethosuc.options import Options, split_input_shapes


def member_options(models: Mapping[str, Model], options: Options) -> dict[str, Options]:
    keys = {member: _keys(member, model, options) for member, model in models.items()}
    shapes = {member: _shapes(member, model, options) for member, model in models.items()}
    for flag, given, shares in (
        ("--signature", options.signature, keys),
        ("--input-shape", split_input_shapes(options.input_shape), shapes),
    ):
        for text in given:
            if not any(text in share for share in shares.values()):
                raise EthosucError(
                    f"{flag} {text} is for no member of the bundle. Check the name in it, which "
                    "may start with a member's and a dot."
                )
    return {
        member: options._replace(
            name=member,
            signature=tuple(keys[member].values()),
            input_shape=tuple(shapes[member].values()),
        )
        for member in models
    }


def _keys(member: str, model: Model, options: Options) -> dict[str, str]:
    """Map the values that are for a member to the keys of its signatures."""
    known = {text: s.key for s in model.signatures for text in (s.key, f"{member}.{s.key}")}
    return {text: known[text] for text in options.signature if text in known}


def _shapes(member: str, model: Model, options: Options) -> dict[str, str]:
    """Map the values that are for a member to how it would be given them alone."""
    inputs = inputs_of(model)
    known = {text: f"{n}=" for i in inputs for n in i.names for text in (n, f"{member}.{n}")}
    known[member] = ""
    given = {text: text.rpartition("=") for text in split_input_shapes(options.input_shape)}
    named = {known[name] for name, _, _ in given.values() if name and name in known}
    is_covered = all(named & {f"{n}=" for n in i.names} for i in inputs if i.unsized_axes)
    if is_covered or "" in named:
        known.pop("", None)
    else:
        known[""] = ""
    return {text: known[name] + sizes for text, (name, _, sizes) in given.items() if name in known}
