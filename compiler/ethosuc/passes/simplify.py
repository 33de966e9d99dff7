"""The passes, in the order they run."""

from ethosuc.graph.model import Model
from ethosuc.options import Options


def simplify(model: Model, options: Options) -> Model:
    return model
