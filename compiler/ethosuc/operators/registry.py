"""Finds an operator's rule and lowering. A family is imported only when a model uses it."""

import functools
import importlib
from types import ModuleType

from ethosuc.graph.kinds import KINDS
from ethosuc.lowering.builder import Lowering
from ethosuc.npu.generation import Features
from ethosuc.placement.rule import Rule

FAMILY_OF = {name: kind.family for name, kind in KINDS.items() if kind.family}


def _module(family: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{family}")


@functools.cache
def _rules(family: str, features: Features) -> dict[str, Rule]:
    return dict(_module(family).rules(features))


def rule_for(kind: str, features: Features) -> Rule | None:
    """Return when this NPU runs a kind of operator, or None if it never does."""
    return _rules(FAMILY_OF[kind], features).get(kind) if kind in FAMILY_OF else None


@functools.cache
def lowering_for(kind: str) -> Lowering:
    """Return the function that turns a kind of operator into primitives."""
    lowerings: dict[str, Lowering] = _module(FAMILY_OF[kind]).LOWERINGS
    return lowerings[kind]
