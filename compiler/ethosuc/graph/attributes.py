"""The typed settings of operators. Pairs are (height, width)."""

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from ethosuc.graph.tosa import Tosa

Activation = Literal["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]
PaddingMode = Literal["SAME", "VALID"]


class Window(NamedTuple):
    """A window slides over the input of a convolution, a transposed convolution or a pool."""

    padding: PaddingMode
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    activation: Activation = "NONE"
    size: tuple[int, int] | None = None  # Pools only: a convolution's weights give its size.
    int32_sums: bool = False  # The file declares an int32 bias, even if it has none.


class Volume(NamedTuple):
    """These settings place the windows of a CONV_3D. Triples are (depth, height, width)."""

    padding: PaddingMode
    stride: tuple[int, int, int] = (1, 1, 1)
    dilation: tuple[int, int, int] = (1, 1, 1)
    activation: Activation = "NONE"


class Scan(NamedTuple):
    """A CUMSUM may leave each element out of its own sum, and may start from the end."""

    exclusive: bool = False
    reverse: bool = False


class Fused(NamedTuple):
    """These settings serve ADD, SUB, MUL, DIV, FULLY_CONNECTED and L2_NORMALIZATION."""

    activation: Activation = "NONE"
    pot_scale_int16: bool = False  # ADD and SUB only.
    shuffled_weights: bool = False  # FULLY_CONNECTED only.
    int32_sums: bool = False  # FULLY_CONNECTED only; as in `Window`.


class Axis(NamedTuple):
    """CONCATENATION, PACK, UNPACK and GATHER work along this axis, which may be negative."""

    axis: int
    activation: Activation = "NONE"  # CONCATENATION only.
    batch_dims: int = 0  # GATHER only.


class Factor(NamedTuple):
    """A factor is SOFTMAX's beta or LEAKY_RELU's alpha."""

    value: float


class Gelu(NamedTuple):
    approximate: bool


class Resize(NamedTuple):
    align_corners: bool = False
    half_pixel_centers: bool = False


class SliceMasks(NamedTuple):
    """In each of STRIDED_SLICE's masks, bit i concerns entry i of begin, end and strides."""

    begin: int = 0
    end: int = 0
    ellipsis: int = 0
    new_axis: int = 0
    shrink_axis: int = 0
    offset: bool = False


class Mirror(NamedTuple):
    mode: Literal["REFLECT", "SYMMETRIC"]


class BlockSize(NamedTuple):
    """SPACE_TO_DEPTH and DEPTH_TO_SPACE move square blocks of pixels, `size` on a side."""

    size: int


class MatMul(NamedTuple):
    adjoint_x: bool = False
    adjoint_y: bool = False


class Lstm(NamedTuple):
    activation: Activation
    cell_clip: float
    projection_clip: float
    time_major: bool
    diagonal_recurrent: bool = False


class Svdf(NamedTuple):
    rank: int
    activation: Activation


class Calls(NamedTuple):
    """WHILE calls its condition and body, IF its branches, and CALL_ONCE one graph, by index."""

    graphs: tuple[int, ...]


class VariableName(NamedTuple):
    """VAR_HANDLE names its variable by these two strings together."""

    container: str
    shared_name: str


class Rows(NamedTuple):
    """READ_ROWS, which takes rows of an input from the caller, and quantises them if it must."""

    axis: int
    rows: range


class Custom(NamedTuple):
    code: str
    options: bytes


Attributes: TypeAlias = (
    "Window | Fused | Axis | Factor | Gelu | Resize | SliceMasks | Mirror | BlockSize | MatMul"
    " | Lstm | Svdf | Calls | VariableName | Rows | Custom | Volume | Scan | Tosa | None"
)
