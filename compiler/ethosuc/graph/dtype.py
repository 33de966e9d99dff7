"""Element types."""

import enum


class DType(enum.Enum):
    """A DType is the type of a tensor's elements. Plain numeric ones have NumPy's name as value."""

    INT8 = "int8", 1
    UINT8 = "uint8", 1
    INT16 = "int16", 2
    UINT16 = "uint16", 2
    INT32 = "int32", 4
    UINT32 = "uint32", 4
    INT64 = "int64", 8
    UINT64 = "uint64", 8
    BOOL = "bool", 1
    FLOAT16 = "float16", 2
    FLOAT32 = "float32", 4
    FLOAT64 = "float64", 8
    COMPLEX64 = "complex64", 8
    COMPLEX128 = "complex128", 16
    # These only pass through.
    BFLOAT16 = "bfloat16", 2
    INT4 = "int4", 1
    STRING = "string", 0
    RESOURCE = "resource", 4
    VARIANT = "variant", 0

    _value_: str
    size_bytes: int
    is_integer: bool
    signed: bool
    minimum: int  # The range means something only for integers.
    maximum: int

    __hash__ = object.__hash__  # Enum's own is written in Python.

    def __new__(cls, label: str, size_bytes: int = 0) -> "DType":
        member = object.__new__(cls)
        member._value_ = label
        member.size_bytes = size_bytes
        member.is_integer = "int" in label
        member.signed = not label.startswith(("uint", "bool"))
        span = 256**size_bytes
        member.minimum = -span // 2 if member.signed else 0
        member.maximum = member.minimum + span - 1
        return member


EIGHT_BIT = (DType.INT8, DType.UINT8)
QUANTISED = (*EIGHT_BIT, DType.INT16)  # The types whose values have a scale and a zero point.
