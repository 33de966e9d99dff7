"""How the simulator refuses a stream."""

from ethosuc.errors import EthosucError


class StreamError(EthosucError):
    """A command stream breaks a rule of the hardware, which would give wrong results or hang."""


class IndexRangeError(StreamError):
    """An indexed transfer is given an index that is out of range, which the inputs may cause."""
