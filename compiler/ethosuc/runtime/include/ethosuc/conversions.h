/* QUANTIZE and DEQUANTIZE, for generated kernels and for images alike.
 *
 * Each goes from the first element to the last and reads before it writes, so it can work in place.
 * All of this is right under -ffast-math.
 */
#ifndef ETHOSUC_CONVERSIONS_H
#define ETHOSUC_CONVERSIONS_H

#include "ethosuc/helium.h"

/* Returns x / scale, or a float that rounds to the same quantised value.
 *
 * `leading + rest` is 1 / scale to twice a float's precision, and the compiler has checked at every
 * step of the quantised type that it may stand for the division. Where it may not, `leading` is 0.
 */
ETHOSUC_INLINE float ethosuc_steps(float x, float scale, float leading, float rest) {
  (void)leading, (void)rest;
#if ETHOSUC_ARM_FLOATS
  if (leading != 0) {
    float steps = ethosuc_unfused(x * rest);
    __asm__("vfma.f32 %0, %1, %2" : "+t"(steps) : "t"(x), "t"(leading));
    return steps;
  }
  __asm__("vdiv.f32 %0, %0, %1" : "+t"(x) : "t"(scale));
  return x;
#else
  const volatile float divisor = scale; /* So that no compiler multiplies by its reciprocal. */
  return x / divisor;
#endif
}

#if ETHOSUC_HELIUM_FLOATS
/* `leading` is not 0. */
ETHOSUC_INLINE float32x4_t ethosuc_steps_x4(float32x4_t x, float scale, float leading, float rest) {
  (void)scale;
  return vfmaq_n_f32(ethosuc_unfused_x4(vmulq_n_f32(x, rest)), x, leading);
}
#endif

ETHOSUC_INLINE void ethosuc_quantize(size_t count, const float *in, void *out, ethosuc_type type,
                                     int32_t zero_point, float scale, float leading, float rest) {
  const int32_t low = ethosuc_lowest(type) - zero_point, high = ethosuc_highest(type) - zero_point;
  size_t i = 0;
#if ETHOSUC_HELIUM_FLOATS
  for (const size_t whole = leading != 0 ? count / 4 * 4 : 0; i < whole; i += 4) {
    const float32x4_t steps = ethosuc_steps_x4(vldrwq_f32(in + i), scale, leading, rest);
    void *const to = (uint8_t *)out + i * (size_t)ethosuc_size_of(type);
    ethosuc_store_x4(to, type, ethosuc_round_x4(steps, low, high) + zero_point);
  }
  leading = 0; /* For the last few, a division is less code. */
#endif
  for (; i < count; i++) {
    const float steps = ethosuc_steps(in[i], scale, leading, rest);
    ethosuc_store(out, type, (int32_t)i, ethosuc_round(steps, low, high) + zero_point);
  }
}

/* The scale is not subnormal, so no result is. */
ETHOSUC_INLINE void ethosuc_dequantize(size_t count, const void *in, ethosuc_type type,
                                       int32_t zero_point, float scale, float *out) {
  size_t i = 0;
#if ETHOSUC_HELIUM_FLOATS
  for (; i < count / 4 * 4; i += 4) {
    const void *const from = (const uint8_t *)in + i * (size_t)ethosuc_size_of(type);
    const int32x4_t steps = ethosuc_load_x4(from, type, 1) - zero_point;
    vstrwq_f32(out + i, vmulq_n_f32(ethosuc_as_float_x4(steps), scale));
  }
#endif
  for (; i < count; i++) {
    out[i] = ethosuc_scalar((float)(ethosuc_load(in, type, (int32_t)i) - zero_point)) * scale;
  }
}

/* The ratio of the two scales is multiplier / 2^shift. */
ETHOSUC_INLINE void ethosuc_requantize(size_t count, const void *in, ethosuc_type in_type,
                                       int32_t in_zero_point, void *out, ethosuc_type type,
                                       int32_t zero_point, int32_t multiplier, int shift) {
  const int32_t low = ethosuc_lowest(type) - zero_point, high = ethosuc_highest(type) - zero_point;
  for (size_t i = 0; i < count; i++) {
    const int32_t steps = ethosuc_load(in, in_type, (int32_t)i) - in_zero_point;
    const int32_t value = ethosuc_clamp(ethosuc_rescale(steps, multiplier, shift), low, high);
    ethosuc_store(out, type, (int32_t)i, value + zero_point);
  }
}

#endif
