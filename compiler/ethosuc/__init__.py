"""A compiler from TFLite and TOSA models to C for Arm Ethos-U NPUs."""

# Nothing is imported until it is used, since a cache hit must not wait for NumPy, or even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ethosuc.errors import EthosucError
    from ethosuc.options import Options
    from ethosuc.pipeline import Bundle, Compilation, compile_bundle, compile_model
    from ethosuc.simulation import simulate
    from ethosuc.target.resolve import resolve_target
    from ethosuc.target.types import Target

__version__ = "0.2.0"
__all__ = [
    "Bundle",
    "Compilation",
    "EthosucError",
    "Options",
    "Target",
    "compile_bundle",
    "compile_model",
    "resolve_target",
    "simulate",
]
_HOMES = {
    "EthosucError": "errors",
    "Options": "options",
    "Target": "target.types",
    "resolve_target": "target.resolve",
    "simulate": "simulation",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'ethosuc' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"ethosuc.{_HOMES.get(name, 'pipeline')}"), name)
