/* Arithmetic on four elements at a time, for cores with Helium (the M-profile vector extension).
 *
 * A function whose name ends in _x4 gives each lane what its namesake in arithmetic.h would. A
 * kernel's vector loop takes whole vectors from the start, and its scalar loop takes what is left.
 */
#ifndef ETHOSUC_HELIUM_H
#define ETHOSUC_HELIUM_H

#include "ethosuc/arithmetic.h"

/* Unoptimised intrinsics are slower than scalar code, and take far more stack. */
#if defined(__ARM_FEATURE_MVE) && defined(__GNUC__) && defined(__OPTIMIZE__) && \
    !defined(__ARM_BIG_ENDIAN) && !defined(ETHOSUC_NO_HELIUM)
#define ETHOSUC_HELIUM (__ARM_FEATURE_MVE & 1)
#define ETHOSUC_HELIUM_FLOATS (__ARM_FEATURE_MVE >> 1 & 1)
#else
#define ETHOSUC_HELIUM 0
#define ETHOSUC_HELIUM_FLOATS 0
#endif

#if ETHOSUC_HELIUM
#include <arm_mve.h>

ETHOSUC_INLINE uint32x4_t ethosuc_offsets_x4(int32_t stride) {
  const uint32x4_t offsets = {0, (uint32_t)stride, 2 * (uint32_t)stride, 3 * (uint32_t)stride};
  return offsets;
}

/* Returns values[index] for each index, none of which is negative. A float gives its bits. */
ETHOSUC_INLINE int32x4_t ethosuc_gather_x4(const void *values, ethosuc_type type, int32x4_t index) {
  const uint32x4_t at = (uint32x4_t)index;
  switch (type) {
  case ETHOSUC_INT8: return vldrbq_gather_offset_s32((const int8_t *)values, at);
  case ETHOSUC_UINT8: return (int32x4_t)vldrbq_gather_offset_u32((const uint8_t *)values, at);
  case ETHOSUC_INT16: return vldrhq_gather_shifted_offset_s32((const int16_t *)values, at);
  default: return vldrwq_gather_shifted_offset_s32((const int32_t *)values, at);
  }
}

/* Returns four elements that lie `stride` elements apart. */
ETHOSUC_INLINE int32x4_t ethosuc_load_x4(const void *first, ethosuc_type type, int32_t stride) {
  if (stride != 1) return ethosuc_gather_x4(first, type, (int32x4_t)ethosuc_offsets_x4(stride));
  switch (type) {
  case ETHOSUC_INT8: return vldrbq_s32((const int8_t *)first);
  case ETHOSUC_UINT8: return (int32x4_t)vldrbq_u32((const uint8_t *)first);
  case ETHOSUC_INT16: return vldrhq_s32((const int16_t *)first);
  default: return vldrwq_s32((const int32_t *)first);
  }
}

ETHOSUC_INLINE void ethosuc_store_x4(void *first, ethosuc_type type, int32x4_t x) {
  switch (ethosuc_size_of(type)) {
  case 1: vstrbq_s32((int8_t *)first, x); break;
  case 2: vstrhq_s32((int16_t *)first, x); break;
  default: vstrwq_s32((int32_t *)first, x);
  }
}

ETHOSUC_INLINE int32x4_t ethosuc_clamp_x4(int32x4_t x, int32_t low, int32_t high) {
  return vminq_s32(vmaxq_s32(x, vdupq_n_s32(low)), vdupq_n_s32(high));
}

ETHOSUC_INLINE int32x4_t ethosuc_high_product_x4(int32x4_t a, int32_t b) {
  return vqrdmulhq_n_s32(a, b);
}

/* The instruction rounds halves up, so negative values go down by one first. None is INT32_MIN. */
ETHOSUC_INLINE int32x4_t ethosuc_shift_right_x4(int32x4_t x, int bits) {
  return bits == 0 ? x : vrshlq_n_s32(x + (x >> 31), -bits);
}

/* Beyond 2^29 either way, results are only sure to stay beyond it, which any clamp hides. */
ETHOSUC_INLINE int32x4_t ethosuc_rescale_x4(int32x4_t x, int32_t multiplier, int shift) {
  if (shift >= 31) return ethosuc_shift_right_x4(vqrdmulhq_n_s32(x, multiplier), shift - 31);
  return vqrdmulhq_n_s32(vqshlq_r_s32(x, shift < 0 ? 31 : 31 - shift), multiplier);
}

/* The same with a multiplier, and a shift that is not negative, for each lane. */
ETHOSUC_INLINE int32x4_t ethosuc_rescale_each_x4(int32x4_t x, int32x4_t multiplier,
                                                 int32x4_t shift) {
  const int32x4_t places = 31 - shift, right = vminq_s32(places, vdupq_n_s32(0));
  const int32x4_t product = vqrdmulhq_s32(vqshlq_s32(x, places - right), multiplier);
  return vrshlq_s32(product + ((product & right) >> 31), right);
}

ETHOSUC_INLINE int32x4_t ethosuc_interpolate_x4(const int16_t *table, int32x4_t x) {
  const int32x4_t entry = (x >> 7) + 256, below = ethosuc_gather_x4(table, ETHOSUC_INT16, entry);
  const int32x4_t rise = ethosuc_gather_x4(table + 1, ETHOSUC_INT16, entry) - below;
  return below + vrshlq_n_s32(vmovlbq_s16((int16x8_t)rise) * (x & 127), -7);
}
#endif

#if ETHOSUC_HELIUM_FLOATS
/* Helium's floats differ from the scalar unit's in two ways: subnormals count as zero, and every
 * NaN becomes the same one. Each raises a flag in FPSCR. So a vector loop looks at the flags before
 * it stores, and once one is raised it leaves the rest to the scalar loop. */
enum { ETHOSUC_INVALID = 1 << 0, ETHOSUC_UNDERFLOW = 1 << 3, ETHOSUC_SUBNORMAL_INPUT = 1 << 7 };
#define ETHOSUC_UNUSUAL (ETHOSUC_INVALID | ETHOSUC_UNDERFLOW | ETHOSUC_SUBNORMAL_INPUT)

ETHOSUC_INLINE void ethosuc_lower_flags(void) {
  uint32_t status;
  __asm__ volatile("vmrs %0, fpscr" : "=r"(status));
  __asm__ volatile("vmsr fpscr, %0" : : "r"(status & ~(uint32_t)ETHOSUC_UNUSUAL) : "memory");
}

/* Tells whether `result`, or any since the flags were lowered, may differ from the scalar one. */
ETHOSUC_INLINE bool ethosuc_is_unusual(int32x4_t result) {
  uint32_t status;
  __asm__ volatile("vmrs %0, fpscr" : "=r"(status) : "w"(result));
  return __builtin_expect(status & ETHOSUC_UNUSUAL, 0);
}

ETHOSUC_INLINE float32x4_t ethosuc_unfused_x4(float32x4_t x) {
  __asm__("" : "+w"(x));
  return x;
}

/* Clang 14 would fold a product with a power of two into the conversion, at times wrongly. */
ETHOSUC_INLINE float32x4_t ethosuc_as_float_x4(int32x4_t x) {
  return ethosuc_unfused_x4(vcvtq_f32_s32(x));
}

/* Leaves NaN and infinities to the scalar loop: converting them to integers raises a flag. */
ETHOSUC_INLINE float32x4_t ethosuc_finite_x4(float32x4_t x) {
  int32x4_t unused;
  __asm__ volatile("vcvt.s32.f32 %q1, %q0" : "+w"(x), "=w"(unused));
  return x;
}

ETHOSUC_INLINE float32x4_t ethosuc_loadf_x4(const float *first, int32_t stride) {
  if (stride == 1) return vldrwq_f32(first);
  return vldrwq_gather_shifted_offset_f32(first, ethosuc_offsets_x4(stride));
}

/* Helium has no division, but each lane is a register of the scalar unit, which GCC overlooks. */
ETHOSUC_INLINE float32x4_t ethosuc_divide_x4(float32x4_t a, float32x4_t b) {
#if defined(__clang__) || defined(__cplusplus)
  return a / b;
#else
  register float32x4_t quotient __asm__("q0") = a, divisor __asm__("q1") = b;
  __asm__("vdiv.f32 s0, s0, s4\n\tvdiv.f32 s1, s1, s5\n\tvdiv.f32 s2, s2, s6\n\tvdiv.f32 s3, s3, s7"
          : "+w"(quotient)
          : "w"(divisor));
  return quotient;
#endif
}

ETHOSUC_INLINE float32x4_t ethosuc_clampf_x4(float32x4_t x, float low, float high) {
  const float32x4_t least = vdupq_n_f32(low), most = vdupq_n_f32(high);
  return vpselq_f32(least, vpselq_f32(most, x, vcmpgtq_f32(x, most)), vcmpgtq_f32(least, x));
}

ETHOSUC_INLINE int32x4_t ethosuc_round_x4(float32x4_t x, int32_t low, int32_t high) {
  return ethosuc_clamp_x4(vcvtaq_s32_f32(x), low, high);
}
#endif

#endif
