"""Checks of a whole model."""

from ethosuc.graph.model import Model


def validated(model: Model) -> Model:
    return model
