"""The most stack that a generated library takes on a 32-bit Arm core.

Nothing recurses, and no kernel has an array on the stack whose size depends on the model. So the
figures depend on the C compiler, and are about a third over the most that gcc or clang has taken.
"""

from collections.abc import Sequence

_RUNTIME_BYTES = 512
_KERNEL_BYTES = 896  # The deepest kernel, with its helpers and the C library's functions.
_POINTER_BYTES = 12  # The caller builds an argument and passes it, and the kernel may copy it.
_STATUS_BYTES = 4  # Unoptimised code has a variable for the status of each call.


def stack_bytes(argument_counts: Sequence[int], fallible_calls: int) -> int:
    """Return the bound, less what the driver, its hooks and the firmware's own operators take.

    `argument_counts` has an entry for each kernel.
    """
    if not argument_counts:
        return _RUNTIME_BYTES
    calls_bytes = _POINTER_BYTES * max(argument_counts) + _STATUS_BYTES * fallible_calls
    return _RUNTIME_BYTES + _KERNEL_BYTES + calls_bytes
