"""The passes, in the order they run."""

from ethosuc.graph.model import Model
from ethosuc.options import Options


def simplify(model: Model, options: Options) -> Model:
    if model.is_tosa:
        from ethosuc.passes.tosa.fuse import fuse_tosa

        model = fuse_tosa(model)
    return model
