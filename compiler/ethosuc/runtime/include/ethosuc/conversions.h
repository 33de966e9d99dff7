/* QUANTIZE and DEQUANTIZE over whole tensors, for generated kernels and for images alike.
 *
 * Each goes from the first element to the last, so an output that is no wider may start where its
 * input does. They are always inlined: in a kernel the types are constants, and the tests vanish.
 */
#ifndef ETHOSUC_CONVERSIONS_H
#define ETHOSUC_CONVERSIONS_H

#include <stddef.h>

#include "ethosuc/arithmetic.h"

#define ETHOSUC_CONVERSION static inline __attribute__((always_inline))

/* How a quantised value is stored. */
typedef enum ethosuc_narrow { ETHOSUC_INT8, ETHOSUC_UINT8, ETHOSUC_INT16 } ethosuc_narrow;

ETHOSUC_CONVERSION int32_t ethosuc_lowest(ethosuc_narrow type) {
  return type == ETHOSUC_INT8 ? INT8_MIN : type == ETHOSUC_UINT8 ? 0 : INT16_MIN;
}

ETHOSUC_CONVERSION int32_t ethosuc_highest(ethosuc_narrow type) {
  return type == ETHOSUC_INT8 ? INT8_MAX : type == ETHOSUC_UINT8 ? UINT8_MAX : INT16_MAX;
}

ETHOSUC_CONVERSION int32_t ethosuc_load(const void *values, ethosuc_narrow type, size_t i) {
  if (type == ETHOSUC_INT16) return ((const int16_t *)values)[i];
  return type == ETHOSUC_INT8 ? ((const int8_t *)values)[i] : ((const uint8_t *)values)[i];
}

ETHOSUC_CONVERSION void ethosuc_store(void *values, ethosuc_narrow type, size_t i, int32_t value) {
  if (type == ETHOSUC_INT16) {
    ((int16_t *)values)[i] = (int16_t)value;
  } else {
    ((uint8_t *)values)[i] = (uint8_t)value;
  }
}

ETHOSUC_CONVERSION void ethosuc_quantize(size_t count, const float *in, void *out,
                                         ethosuc_narrow type, int32_t zero_point, float scale) {
  const int32_t low = ethosuc_lowest(type) - zero_point, high = ethosuc_highest(type) - zero_point;
  for (size_t i = 0; i < count; i++) {
    ethosuc_store(out, type, i, ethosuc_round(in[i] / scale, low, high) + zero_point);
  }
}

ETHOSUC_CONVERSION void ethosuc_dequantize(size_t count, const void *in, ethosuc_narrow type,
                                           int32_t zero_point, float scale, float *out) {
  for (size_t i = 0; i < count; i++) out[i] = (float)(ethosuc_load(in, type, i) - zero_point) * scale;
}

/* The ratio of the two scales is multiplier / 2^shift. */
ETHOSUC_CONVERSION void ethosuc_requantize(size_t count, const void *in, ethosuc_narrow in_type,
                                           int32_t in_zero_point, void *out, ethosuc_narrow type,
                                           int32_t zero_point, int32_t multiplier, int shift) {
  const int32_t low = ethosuc_lowest(type) - zero_point, high = ethosuc_highest(type) - zero_point;
  for (size_t i = 0; i < count; i++) {
    const int32_t steps = ethosuc_load(in, in_type, i) - in_zero_point;
    const int32_t value = ethosuc_clamp(ethosuc_rescale(steps, multiplier, shift), low, high);
    ethosuc_store(out, type, i, value + zero_point);
  }
}

#endif
