"""`--runtime tflm`: the model array, the resolver and the arena's size."""

import pytest

from ethosuc.errors import EthosucError
from tests.support import firmware_models as models
from tests.support.builder import ModelBuilder
from tests.support.firmware import cc, compile_c, execute, succeed, write
from tests.support.tflm_arena import arena_is_enough, header_number

# Has only the methods that the model needs, so a call to any other does not compile.
APPLICATION = """
#include <cstdio>
#include "model.h"
struct TFLMRegistration { const char *name; };
TFLMRegistration *model_register_my_op() { static TFLMRegistration r{"mine"}; return &r; }
struct Resolver {
  int AddEthosU() { return std::puts("npu") < 0; }
  int AddDequantize() { return std::puts("dequantize") < 0; }
  int AddConv2D() { return std::puts("convolution") < 0; }
  int AddCustom(const char *code, TFLMRegistration *r) {
    return std::printf("%s %s\\n", code, r->name) < 0;
  }
};
MODEL_DEFINE_MEMORY(memory);
int main() {
  Resolver resolver;
  static_assert(MODEL_OPERATOR_COUNT == 4 && sizeof memory_arena == MODEL_ARENA_BYTES, "");
  std::FILE *out = std::fopen("copy", "wb");
  std::fwrite(model_model, 1, MODEL_MODEL_BYTES, out);
  return std::fclose(out) || !model_add_operators(resolver) || !memory.arena ||
         reinterpret_cast<uintptr_t>(model_model) % 16;
}
"""


def test_the_array_is_the_file_and_the_resolver_has_exactly_what_it_needs(tmp_path):
    b = ModelBuilder()
    x = b.custom('my "op"', b.custom('my "op"', b.max_pool(b.input((1, 8, 8, 3)))))
    model = b.build(b.conv2d(b.dequantize(x), 2))
    files = compile_c(model, runtime="tflm").files
    write(tmp_path, {**files, "main.cpp": APPLICATION})
    succeed(cc(tmp_path, "g++", "-std=c++17", "main.cpp", "model.c", "-o", "program"))
    lines = succeed(execute(tmp_path, simulate=False)).stdout.splitlines()
    assert lines == ["convolution", 'my "op" mine', "dequantize", "npu"]
    assert (tmp_path / "copy").read_bytes() == files["model.tflite"]


def heavy_kernels():
    b = ModelBuilder()
    x = b.transpose_conv(b.depthwise_conv2d(b.conv2d(b.input((1, 6, 6, 4)), 300)), 16)
    return b.build(b.softmax(b.quantize(b.fully_connected(b.mean(x), 9), "int16")), b.mean(x, 3))


def many_tensors():
    b = ModelBuilder()
    x = b.input((1, 4), "float32")
    for _ in range(60):
        x = b.add(x, b.constant([1], "float32"))
    return b.build(x)


@pytest.mark.parametrize(
    ("model", "on_cpu"),
    [
        *((model, "") for model in (models.plain, models.float_edged, models.streaming)),
        *((model, "") for model in (models.control_flow, many_tensors)),
        (lambda: models.detector("float32", {}), ""),
        (models.recurrent, "UNIDIRECTIONAL_SEQUENCE_LSTM"),
        (heavy_kernels, "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV MEAN FULLY_CONNECTED SOFTMAX"),
    ],
)
def test_the_arena_is_enough_and_not_far_more(model, on_cpu):
    files = compile_c(model(), runtime="tflm", force_cpu=tuple(on_cpu.split())).files
    arena_bytes = header_number(files, "ARENA_BYTES")
    assert arena_is_enough(files["model.tflite"], arena_bytes)
    assert not arena_is_enough(files["model.tflite"], arena_bytes // 3)


# The most that CMSIS-NN's size functions return for each, over releases 5 to 7 and all builds.
@pytest.mark.parametrize(
    ("shape", "dtype", "layer", "cmsis_nn_bytes"),
    [
        ((1, 12, 12, 2), "int8", lambda b, x: b.depthwise_conv2d(x, 7), 24304),
        ((1, 6, 6, 1), "int8", lambda b, x: b.depthwise_conv2d(x, multiplier=700), 6364),
        ((1, 6, 6, 300), "int16", lambda b, x: b.depthwise_conv2d(x), 21608),
        ((1, 6, 6, 256), "int8", lambda b, x: b.conv2d(x, 8, groups=8), 9216),
        ((1, 1, 8, 2), "int8", lambda b, x: b.transpose_conv(x, 40, 9, 1), 104960),
        ((1, 2, 2, 200), "int8", lambda b, x: b.transpose_conv(x, 8, 5), 60032),
        ((1, 1, 4), "int16", lambda b, x: b.lstm(x, 256), 8 * 8 * 256 + 3 * 2 * 256),
    ],
)
def test_the_arena_has_room_for_cmsis_nn(shape, dtype, layer, cmsis_nn_bytes):
    b = ModelBuilder()
    kinds = "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "UNIDIRECTIONAL_SEQUENCE_LSTM"
    files, _, compiled = compile_c(
        b.build(layer(b, b.input(shape, dtype))), runtime="tflm", force_cpu=kinds
    )
    assert header_number(files, "ARENA_BYTES") > compiled.arena_bytes + cmsis_nn_bytes + 1000


def test_the_limit_on_sram_counts_the_interpreter():
    b = ModelBuilder()
    model = b.build(b.conv2d(b.conv2d(b.conv2d(b.input((1, 48, 48, 3)), 64), 64), 3))
    roomy = header_number(compile_c(model, runtime="tflm").files, "ARENA_BYTES")
    tight = compile_c(model, runtime="tflm", max_sram=roomy - 1).files
    assert header_number(tight, "ARENA_BYTES") < roomy
    planned = compile_c(models.plain(), optimise="Size").compiled.arena_bytes
    with pytest.raises(EthosucError, match="TFLite Micro's own data take up to"):
        compile_c(models.plain(), runtime="tflm", max_sram=planned // 2)
