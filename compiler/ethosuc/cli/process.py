"""How a command ends: its exit status, and what a failure prints."""

import gc
import io
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from ethosuc import __version__
from ethosuc.errors import EthosucError, UsageError


def exit_status(action: Callable[[], object]) -> int:
    """Run a command. Return 0 if it is done, 1 if it refused or failed, 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may not fit the locale.
    try:
        action()
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, `head` say, has seen enough.
        return 1
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except (EthosucError, OSError) as error:
        message = str(error)
    except MemoryError:
        message = "out of memory. Free some, or use a smaller model."
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        message = (
            f"ethosuc {__version__} has a bug: {error!r}. Please report it, with the model and "
            "the traceback that PYTHONDEVMODE=1 shows."
        )
    else:
        return 0
    print(f"error: {message}", file=sys.stderr)
    return 1


def prepare_to_compile() -> None:
    """Switch off what a short compilation would pay for and not use."""
    # Importing NumPy starts a thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The stages' types are immutable, so they form no cycles for the collector to find.
    gc.disable()


def exit_now(status: int) -> NoReturn:
    """Exit without freeing every module and object one by one."""
    try:
        for stream in filter(None, (sys.stdout, sys.stderr)):  # A closed one is None.
            stream.flush()
    except OSError:
        status = status or 1
    os._exit(status)
