"""An upper bound on the stack that a generated library takes on a 32-bit Arm core."""

from __future__ import annotations

from collections.abc import Collection

# Nothing recurses, and no kernel has an array on the stack whose size depends on the model. So
# these depend only on the compiler, and hold for gcc and clang at any level of optimisation.
_RUNTIME_BYTES = 512
_KERNEL_BYTES = 768  # The deepest kernel, with its helpers and the C library's functions.


def stack_bytes(kernels: Collection[str]) -> int:
    """Return the bound, less what the driver, its hooks and the firmware's own operators take."""
    return _RUNTIME_BYTES + _KERNEL_BYTES * bool(kernels)
