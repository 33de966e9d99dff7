"""Loops that take four elements at a time with Helium, and one at a time without.

A kernel writes a loop's body once, as a function of `Lanes`. `across` calls that function twice,
for a vector loop and for the scalar loop that follows it. C's arithmetic operators serve both.
"""

from collections.abc import Callable
from typing import NamedTuple

from ethosuc.graph.dtype import DType
from ethosuc.outputs.c.kernels.statements import Block, Conditional, Lines, loop
from ethosuc.outputs.c.text import c_type

WIDTH = 4

# The runtime's names for the types that a lane can hold.
TYPE_NAMES = {
    DType.BOOL: "ETHOSUC_UINT8",
    DType.INT8: "ETHOSUC_INT8",
    DType.UINT8: "ETHOSUC_UINT8",
    DType.INT16: "ETHOSUC_INT16",
    DType.INT32: "ETHOSUC_INT32",
    DType.FLOAT32: "ETHOSUC_FLOAT32",
}
_OWN_FUNCTIONS = (
    "clamp clampf finite high_product interpolate rescale round shift_right steps unfused"
)
_VECTOR_FUNCTIONS = {
    **{f"ethosuc_{name}": f"ethosuc_{name}_x4" for name in _OWN_FUNCTIONS.split()},
    "ethosuc_add": "vaddq_s32",
    "ethosuc_subtract": "vsubq_s32",
    "ethosuc_multiply": "vmulq_s32",
    "ceilf": "vrndpq_f32",
    "fabsf": "vabsq_f32",
    "floorf": "vrndmq_f32",
    "rintf": "vrndnq_f32",
    "ethosuc_truncate": "vcvtq_s32_f32",
}
# Helium's "less" holds for NaN, so those relations swap their operands instead.
_RELATIONS = {"==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
_SWAPPED = {"<": ">", "<=": ">="}


class _NoVectorFormError(Exception):
    """The loop's body cannot take four elements at a time."""


class Place(NamedTuple):
    """A place is an element of an array, and the way from there to the next lane's."""

    array: str
    subscript: str
    stride: int = 1

    def plus(self, offset: str) -> "Place":
        """Return the place that lies so many elements further on."""
        terms = [term for term in (self.subscript, offset) if term != "0"]
        return self._replace(subscript=" + ".join(terms) or "0")

    def __str__(self) -> str:
        return f"{self.array}[{self.subscript}]"


class Lanes:
    """These methods spell C for one element. `_Vectors` spells the same for four."""

    def require(self, condition: object) -> None:
        """State something that must hold for the body to take several elements at a time."""

    def type(self, dtype: DType) -> str:
        """Return the type of a variable that holds elements."""
        return "int32_t" if dtype in TYPE_NAMES and dtype != DType.FLOAT32 else c_type(dtype)

    def declare(self, dtype: DType, name: str, value: str) -> str:
        return f"const {self.type(dtype)} {name} = {value};"

    def variable(self, dtype: DType, name: str, first_value: object) -> str:
        return f"{self.type(dtype)} {name} = {self.spread(dtype, first_value)};"

    def spread(self, dtype: DType, value: object) -> str:
        """Return the same value for every lane."""
        return str(value)

    def load(self, dtype: DType, place: Place) -> str:
        return f"ethosuc_scalar({place})" if dtype == DType.FLOAT32 else str(place)

    def factor(self, dtype: DType, place: Place) -> str:
        """Load an operand of C's arithmetic, which takes a scalar where all lanes are alike."""
        return self.load(dtype, place) if place.stride else str(place)

    def look_up(self, dtype: DType, array: str, index: str) -> str:
        return f"{array}[{index}]"

    def store(self, dtype: DType, place: Place, value: str) -> Lines:
        is_narrower = c_type(dtype) != self.type(dtype)
        return [f"{place} = {cast(dtype, value) if is_narrower else value};"]

    def copy(self, dtype: DType, target: Place, source: Place) -> Lines:
        return [f"{target} = {source};"]

    def call(self, function: str, *arguments: object) -> str:
        return f"{function}({', '.join(map(str, arguments))})"

    def call_with_vectors(self, function: str, *arguments: object) -> str:
        """Call a function with its own value of every argument for each lane."""
        return self.call(function, *arguments)

    def as_float(self, value: str) -> str:
        return cast(DType.FLOAT32, value)

    def divide(self, dividend: str, divisor: str) -> str:
        """Return the quotient of two floats."""
        return f"{dividend} / {divisor}"

    def choose(self, test: "Test", dtype: DType, if_true: str, if_false: str) -> str:
        return f"{test.left} {test.relation} {test.right} ? {if_true} : {if_false}"

    def truth(self, test: "Test") -> str:
        return f"{test.left} {test.relation} {test.right}"

    def extreme(self, dtype: DType, a: str, relation: str, b: str) -> str:
        """Return `a` if it stands in a relation, > or <, to `b`, and otherwise `b`."""
        return self.choose(Test(dtype, a, relation, b), dtype, a, b)

    def total(self, value: str) -> str:
        """Return the sum of the lanes of an integer."""
        return value

    def one_by_one(self, name: str, body: Callable[[str, str], Lines]) -> Lines:
        """Run scalar statements for each lane of an integer. `body` gets it, and its number."""
        return body(name, "0")


class Test(NamedTuple):
    """A test compares two values of a type."""

    dtype: DType
    left: str
    relation: str
    right: str


class _Vectors(Lanes):
    def __init__(self) -> None:
        self.has_floats = False

    def require(self, condition: object) -> None:
        if not condition:
            raise _NoVectorFormError

    def _suffix(self, dtype: DType) -> str:
        self.require(dtype in TYPE_NAMES)
        self.has_floats |= dtype == DType.FLOAT32
        return "f32" if dtype == DType.FLOAT32 else "s32"

    def type(self, dtype: DType) -> str:
        return "float32x4_t" if self._suffix(dtype) == "f32" else "int32x4_t"

    def spread(self, dtype: DType, value: object) -> str:
        return f"vdupq_n_{self._suffix(dtype)}({value})"

    def load(self, dtype: DType, place: Place) -> str:
        self.require(place.stride >= 0)
        if place.stride == 0:
            return self.spread(dtype, place)
        if self._suffix(dtype) == "f32":
            return f"ethosuc_loadf_x4(&{place}, {place.stride})"
        return f"ethosuc_load_x4(&{place}, {TYPE_NAMES[dtype]}, {place.stride})"

    def look_up(self, dtype: DType, array: str, index: str) -> str:
        return f"ethosuc_gather_x4({array}, {TYPE_NAMES[dtype]}, {index})"

    def store(self, dtype: DType, place: Place, value: str) -> Lines:
        self.require(place.stride == 1)
        if self._suffix(dtype) == "f32":
            is_checked = value.startswith("ethosuc_finite_x4(")
            value = "(int32x4_t)" + (value if is_checked else self.call("ethosuc_finite", value))
        if not self.has_floats:
            return [f"ethosuc_store_x4(&{place}, {TYPE_NAMES[dtype]}, {value});"]
        return [
            f"const int32x4_t result = {value};",
            *self._watch("result"),
            f"ethosuc_store_x4(&{place}, {TYPE_NAMES[dtype]}, result);",
        ]

    def copy(self, dtype: DType, target: Place, source: Place) -> Lines:
        if dtype == DType.FLOAT32 and source.stride:  # Its bits need no floating point.
            dtype = DType.INT32
        return self.store(dtype, target, self.load(dtype, source))

    def call(self, function: str, *arguments: object) -> str:
        self.require(function in _VECTOR_FUNCTIONS)
        return super().call(_VECTOR_FUNCTIONS[function], *arguments)

    def call_with_vectors(self, function: str, *arguments: object) -> str:
        return super().call(f"{function}_each_x4", *arguments)

    def as_float(self, value: str) -> str:
        return f"ethosuc_as_float_x4({value})"

    def divide(self, dividend: str, divisor: str) -> str:
        return f"ethosuc_divide_x4({dividend}, {divisor})"

    def choose(self, test: Test, dtype: DType, if_true: str, if_false: str) -> str:
        if test.relation in _SWAPPED:
            test = Test(test.dtype, test.right, _SWAPPED[test.relation], test.left)
        compare = f"vcmp{_RELATIONS[test.relation]}q_{self._suffix(test.dtype)}"
        holds = f"{compare}({test.left}, {test.right})"
        return f"vpselq_{self._suffix(dtype)}({if_true}, {if_false}, {holds})"

    def truth(self, test: Test) -> str:
        return self.choose(test, DType.BOOL, self.spread(DType.BOOL, 1), self.spread(DType.BOOL, 0))

    def extreme(self, dtype: DType, a: str, relation: str, b: str) -> str:
        if dtype == DType.FLOAT32:  # Helium's own would treat NaN and the two zeros otherwise.
            return super().extreme(dtype, a, relation, b)
        return f"v{'max' if relation == '>' else 'min'}q_{self._suffix(dtype)}({a}, {b})"

    def total(self, value: str) -> str:
        return f"vaddvq_s32({value})"

    def one_by_one(self, name: str, body: Callable[[str, str], Lines]) -> Lines:
        return [*self._watch(name), *loop(body(f"{name}[lane]", "lane"), lane=WIDTH)]

    def _watch(self, name: str) -> Lines:
        """Leave the vector loop if any float so far may differ from the scalar loop's."""
        return [f"if (ethosuc_is_unusual({name})) break;"] * self.has_floats


SCALAR = Lanes()


def cast(dtype: DType, value: str) -> str:
    return f"({c_type(dtype)})({value})"


def across(counter: str, count: int, body: Callable[[Lanes], Lines]) -> Lines:
    """Loop forwards over `count` elements, four at a time where the core and the body allow it."""
    whole, vectors = count - count % WIDTH, _Vectors()
    try:
        vectors.require(whole)
        vector_body = body(vectors)
    except _NoVectorFormError:
        return loop(body(SCALAR), **{counter: count})
    heading = f"for (; {counter} < {whole}; {counter} += {WIDTH})"
    vector_loop: Lines = [
        *["ethosuc_lower_flags();"] * vectors.has_floats,
        Block(heading, vector_body, whole // WIDTH),
    ]
    both: Lines = [
        f"int32_t {counter} = 0;",
        Conditional("ETHOSUC_HELIUM" + "_FLOATS" * vectors.has_floats, vector_loop),
        Block(f"for (; {counter} < {count}; {counter}++)", body(SCALAR), count - whole),
    ]
    return [Block("", both)]
