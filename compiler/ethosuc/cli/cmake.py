"""What the CMake functions ask of the compiler, as `ethosuc for-cmake ...`."""

from collections.abc import Callable, Sequence

from ethosuc.cli.spelling import cmake_keyword, respelled_errors
from ethosuc.errors import EthosucError
from ethosuc.names import c_identifier, is_device


def serve(words: Sequence[str], run: Callable[[Sequence[str]], int]) -> int:
    """Print the C name for `target NAME` or `stem STEM`, or `run` any other command."""
    match words:
        case ["target", name] if is_device(name):  # A folder and a library would be named after it.
            raise EthosucError(f"Windows reserves the name {name!r}. Give the target another.")
        case ["target" | "stem", text]:
            print(c_identifier(text))
            return 0
    with respelled_errors(cmake_keyword):
        return run(words)
