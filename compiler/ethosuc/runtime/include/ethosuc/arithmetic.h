/* The scalar arithmetic of generated CPU kernels, exact to TFLite's reference kernels, but
 * saturating where they wrap. Everything is inline, so firmware holds only what its models use. */
#ifndef ETHOSUC_ARITHMETIC_H
#define ETHOSUC_ARITHMETIC_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Tensors of different types take turns at the same bytes of the arena. Keeping kernels apart
 * stops a compiler from reordering their accesses as if they could not overlap. */
#define ETHOSUC_KERNEL static __attribute__((noinline))

/* In a kernel most arguments of these functions are constants, so their tests vanish. */
#ifdef __OPTIMIZE__
#define ETHOSUC_INLINE static inline __attribute__((always_inline))
#else
#define ETHOSUC_INLINE static inline
#endif

/* Every floating-point unit with a fused multiply-add has the instructions that are used here. */
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP) && defined(__ARM_FEATURE_FMA) && \
    !defined(__SOFTFP__)
#define ETHOSUC_ARM_FLOATS 1
#else
#define ETHOSUC_ARM_FLOATS 0
#endif

/* How an element is stored. */
typedef enum ethosuc_type {
  ETHOSUC_INT8,
  ETHOSUC_UINT8,
  ETHOSUC_INT16,
  ETHOSUC_FLOAT32,
  ETHOSUC_INT32
} ethosuc_type;

ETHOSUC_INLINE int32_t ethosuc_size_of(ethosuc_type type) {
  return type < ETHOSUC_INT16 ? 1 : type == ETHOSUC_INT16 ? 2 : 4;
}

/* The range of an integer type. */
ETHOSUC_INLINE int32_t ethosuc_highest(ethosuc_type type) {
  if (type < ETHOSUC_INT16) return type == ETHOSUC_INT8 ? INT8_MAX : UINT8_MAX;
  return type == ETHOSUC_INT16 ? INT16_MAX : INT32_MAX;
}

ETHOSUC_INLINE int32_t ethosuc_lowest(ethosuc_type type) {
  return type == ETHOSUC_UINT8 ? 0 : ~ethosuc_highest(type);
}

/* These two are for the types of 8 and 16 bits. */
ETHOSUC_INLINE int32_t ethosuc_load(const void *values, ethosuc_type type, int32_t i) {
  if (type == ETHOSUC_INT16) return ((const int16_t *)values)[i];
  return type == ETHOSUC_INT8 ? ((const int8_t *)values)[i] : ((const uint8_t *)values)[i];
}

ETHOSUC_INLINE void ethosuc_store(void *values, ethosuc_type type, int32_t i, int32_t value) {
  if (type == ETHOSUC_INT16) {
    ((int16_t *)values)[i] = (int16_t)value;
  } else {
    ((uint8_t *)values)[i] = (uint8_t)value;
  }
}

ETHOSUC_INLINE uint32_t ethosuc_bits_of(float x) {
  uint32_t bits;
  __builtin_memcpy(&bits, &x, sizeof bits);
  return bits;
}

ETHOSUC_INLINE int32_t ethosuc_clamp(int32_t x, int32_t low, int32_t high) {
  return x < low ? low : x > high ? high : x;
}

static inline int64_t ethosuc_clamp64(int64_t x, int64_t low, int64_t high) {
  return x < low ? low : x > high ? high : x;
}

ETHOSUC_INLINE float ethosuc_clampf(float x, float low, float high) {
  return x < low ? low : x > high ? high : x;
}

/* These three wrap round, as the reference's plain integers do in practice. */
ETHOSUC_INLINE int32_t ethosuc_add(int32_t a, int32_t b) {
  return (int32_t)((uint32_t)a + (uint32_t)b);
}

ETHOSUC_INLINE int32_t ethosuc_subtract(int32_t a, int32_t b) {
  return (int32_t)((uint32_t)a - (uint32_t)b);
}

ETHOSUC_INLINE int32_t ethosuc_multiply(int32_t a, int32_t b) {
  return (int32_t)((uint32_t)a * (uint32_t)b);
}

/* Returns x, and keeps its loop scalar. Clang would use Helium, whose floats have no subnormals. */
ETHOSUC_INLINE float ethosuc_scalar(float x) {
#if defined(__clang__) && defined(__ARM_FEATURE_MVE) && ETHOSUC_ARM_FLOATS
  __asm__ volatile("" : "+t"(x));
#endif
  return x;
}

/* Returns x, in a way that keeps a product from being fused with the sum that follows it. */
ETHOSUC_INLINE float ethosuc_unfused(float x) {
#if ETHOSUC_ARM_FLOATS
  __asm__("" : "+t"(x));
  return ethosuc_scalar(x);
#else
  volatile float stored = x;
  return stored;
#endif
}

/* The reference clamps sums and products to the finite floats, even with no activation. */
ETHOSUC_INLINE float ethosuc_finite(float x) {
  return __builtin_expect(fabsf(x) > FLT_MAX, 0) ? copysignf(FLT_MAX, x) : x;
}

/* Rounds towards zero. Unlike a cast, it is defined for every float: it saturates, and NaN is 0. */
static inline int32_t ethosuc_truncate(float x) {
  if (x > -2147483648.0f && x < 2147483648.0f) return (int32_t)x;
  return x > 0 ? INT32_MAX : x < 0 ? INT32_MIN : 0;
}

static inline int64_t ethosuc_truncate64(float x) {
  if (x > -9223372036854775808.0f && x < 9223372036854775808.0f) return (int64_t)x;
  return x > 0 ? INT64_MAX : x < 0 ? INT64_MIN : 0;
}

/* Rounds halves away from zero, and keeps the result within -2^30 < low <= 0 <= high < 2^30.
 * NaN is 0. It compares no floats, so it is right under -ffast-math too. */
ETHOSUC_INLINE int32_t ethosuc_round(float x, int32_t low, int32_t high) {
#if ETHOSUC_ARM_FLOATS
  __asm__("vcvt.s32.f32 %0, %0, #1" : "+t"(x)); /* It saturates, and gives 0 for NaN. */
  const int32_t halves = (int32_t)ethosuc_bits_of(x);
#else
  const uint32_t bits = ethosuc_bits_of(x), magnitude = bits & INT32_MAX;
  if (magnitude >= ethosuc_bits_of(1073741824.0f)) {
    return magnitude > UINT32_C(0x7f800000) ? 0 : bits >> 31 ? low : high;
  }
  const int32_t halves = (int32_t)(2 * x);
#endif
  const int32_t whole = halves - halves / 2;
  const bool fits = (uint32_t)whole - (uint32_t)low <= (uint32_t)(high - low);
  return __builtin_expect(fits, 1) ? whole : whole < 0 ? low : high;
}

/* x / divisor for a positive divisor, with halves rounded away from zero. */
static inline int32_t ethosuc_divide_rounding(int32_t x, int32_t divisor) {
  return (x > 0 ? x + divisor / 2 : x - divisor / 2) / divisor;
}

static inline int32_t ethosuc_divide_rounding64(int64_t x, int64_t divisor) {
  return (int32_t)((x > 0 ? x + divisor / 2 : x - divisor / 2) / divisor);
}

/* The quotient rounded down, and the remainder that goes with it. The divisor is not 0. */
static inline int64_t ethosuc_floor_mod(int64_t x, int64_t divisor) {
  const int64_t rest = divisor == -1 ? 0 : x % divisor;
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

static inline int64_t ethosuc_floor_div(int64_t x, int64_t divisor) {
  if (divisor == -1) return (int64_t)(0 - (uint64_t)x);
  return x / divisor - (x % divisor != 0 && (x < 0) != (divisor < 0));
}

static inline float ethosuc_floor_modf(float x, float divisor) {
  const float rest = fmodf(x, divisor);
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

static inline float ethosuc_logisticf(float x) { return x < -9 ? expf(x) : 1 / (1 + expf(-x)); }

/* a * b / 2^31, with halves rounded up. */
ETHOSUC_INLINE int32_t ethosuc_high_product(int32_t a, int32_t b) {
  if (a == INT32_MIN && b == INT32_MIN) return INT32_MAX;
  return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
}

/* x / 2^bits, with halves rounded away from zero. */
ETHOSUC_INLINE int32_t ethosuc_shift_right(int32_t x, int bits) {
  if (bits == 0) return x;
  if (bits > 32) return 0;
  const uint32_t magnitude = x < 0 ? 0 - (uint32_t)x : (uint32_t)x;
  const int32_t rounded = (int32_t)(((magnitude >> (bits - 1)) + 1) >> 1);
  return x < 0 ? -rounded : rounded;
}

/* x * 2^bits, saturated. */
static inline int32_t ethosuc_shift_left(int32_t x, int bits) {
  return (int32_t)ethosuc_clamp64(x * ((int64_t)1 << bits), INT32_MIN, INT32_MAX);
}

/* x * multiplier / 2^shift, rounded twice. The multiplier is not negative. */
ETHOSUC_INLINE int32_t ethosuc_rescale(int32_t x, int32_t multiplier, int shift) {
  if (shift < 0) return x > 0 ? INT32_MAX : x < 0 ? INT32_MIN : 0;
  const int first = shift < 31 ? shift : 31;
  const int64_t product = ((int64_t)x * multiplier + (UINT32_C(1) << first >> 1)) >> first;
  if (shift >= 31) return ethosuc_shift_right((int32_t)product, shift - 31);
  return product == (int32_t)product ? (int32_t)product : product < 0 ? INT32_MIN : INT32_MAX;
}

/* The same for a value of up to 47 bits, which the reference would wrap. */
static inline int32_t ethosuc_rescale_long(int64_t x, int32_t multiplier, int shift) {
  if (shift <= 31) {
    return ethosuc_rescale((int32_t)ethosuc_clamp64(x, INT32_MIN, INT32_MAX), multiplier, shift);
  }
  const int64_t low = ((x & 0xffff) * multiplier + (1 << 30)) >> 16;
  const int64_t product = ((x >> 16) * multiplier + low) >> 15;
  const int64_t rounded = (product + ((int64_t)1 << (shift - 32)) - (product < 0)) >> (shift - 31);
  return (int32_t)ethosuc_clamp64(rounded, INT32_MIN, INT32_MAX);
}

/* The same for the 48-bit sums of 16-bit operators: 16 bits of the multiplier, rounded once. */
static inline int32_t ethosuc_rescale_wide(int64_t x, int32_t multiplier, int shift) {
  const int64_t narrow = multiplier < 0x7fff0000 ? (multiplier + 0x8000) >> 16 : 0x7fff;
  const int64_t product = (x * narrow + ((int64_t)1 << (shift - 17))) >> (shift - 16);
  return (int32_t)ethosuc_clamp64(product, INT32_MIN, INT32_MAX);
}

/* How many bits a value that is not negative needs. */
static inline int ethosuc_bit_length(int32_t x) {
  return x > 0 ? 32 - __builtin_clz((unsigned)x) : 0;
}

/* 1 / x for x above 0, as the result / 2^(30 + ethosuc_bit_length(x)). Newton's method finds it,
 * with 29 fractional bits, starting from 48/17 - 32/17 d. */
static inline int32_t ethosuc_reciprocal(int32_t x) {
  const int32_t d = (int32_t)((uint32_t)x << (31 - ethosuc_bit_length(x)));
  int32_t r = 1515870810 + ethosuc_high_product(d, -1010580540);
  for (int step = 0; step < 3; step++) {
    r += 4 * ethosuc_high_product(r, (1 << 29) - ethosuc_high_product(d, r));
  }
  return ethosuc_shift_left(r, 1);
}

/* (x / divisor) * multiplier / 2^shift. Division by zero saturates. */
static inline int32_t ethosuc_quotient(int32_t x, int32_t divisor, int32_t multiplier, int shift) {
  if (divisor == 0) return x > 0 ? INT32_MAX : x < 0 ? INT32_MIN : 0;
  const int32_t top = divisor < 0 ? -x : x, bottom = divisor < 0 ? -divisor : divisor;
  const int headroom = 31 - ethosuc_bit_length(top < 0 ? ~top : top);
  const int32_t raw = ethosuc_rescale(top, ethosuc_reciprocal(bottom), 31 - headroom);
  shift += ethosuc_bit_length(bottom) - 1 + headroom;
  return ethosuc_rescale(raw, multiplier, shift);
}

/* 1 / sqrt(x) as the result / 2^*shift, for x from 0, which counts as 1. */
static inline int32_t ethosuc_inverse_square_root(int32_t x, int *shift) {
  int32_t root = 1 << 28;
  *shift = 31;
  if (x <= 1) return INT32_MAX;
  /* Bring x to 28 or 29 bits, moving an even number of places. */
  const int pairs = (33 - ethosuc_bit_length(x)) / 2 - 2;
  const int32_t half = ethosuc_shift_right((pairs < 0 ? x >> -2 * pairs : x << 2 * pairs) >> 1, 1);
  for (int step = 0; step < 5; step++) {
    const int32_t square = ethosuc_high_product(root, root);
    const int32_t cube = ethosuc_shift_left(ethosuc_high_product(square, root), 6);
    const int32_t next = ethosuc_high_product(root, 3 << 27) - ethosuc_high_product(half, cube);
    root = ethosuc_shift_left(next, 3);
  }
  root = ethosuc_high_product(root, 1518500250); /* sqrt(1/2) */
  if (pairs > 11) return root << (pairs - 11);
  *shift += 11 - pairs;
  return root;
}

/* Interpolates in a table of 513 values that spans all of int16. */
static inline int32_t ethosuc_interpolate(const int16_t *table, int32_t x) {
  const int16_t *const pair = table + 256 + (x >> 7);
  return pair[0] + (((int16_t)(pair[1] - pair[0]) * (x & 127) + 64) >> 7);
}

/* Interpolates at `distance` in a table of 256 sigmoids, whose entries are 2^bits apart. */
static inline int32_t ethosuc_sigmoid(const uint16_t *table, int32_t distance, int bits,
                                      int32_t beyond) {
  const int32_t entry = distance >> bits, rest = distance - (entry << bits);
  if (entry >= 255) return beyond;
  return (table[entry] << bits) + rest * (table[entry + 1] - table[entry]);
}

/* For x in steps of 1/12288. */
static inline int16_t ethosuc_logistic16(const uint16_t *table, int32_t x) {
  const int32_t y = ethosuc_sigmoid(table, x < 0 ? -x : x, 9, 0x7fff << 10);
  return (int16_t)(((x < 0 ? (1 << 25) - y - 1 : y) + (1 << 9)) >> 10);
}

static inline int16_t ethosuc_tanh16(const uint16_t *table, int32_t x) {
  const int32_t y = ethosuc_sigmoid(table, x < 0 ? -x : x, 8, 0xffff << 8) - (1 << 23);
  return (int16_t)(((x < 0 ? -y - 1 : y) + (1 << 7)) >> 8);
}

/* The natural logarithm, with 26 fractional bits, of a sum of at least 1 with 19.
 *
 * The sum is r * 2^n with r within a factor of 2^(1/4) of c = 2^(-1/4), and a rational function
 * of p = (r + c) / 2 and q = 2 (r - c) gives log(r / c).
 */
static inline int32_t ethosuc_log_of_sum(int32_t sum) {
  const int32_t root_half = 1518500250, c = 1805811301, log_2 = 1488522236;
  const int bits = ethosuc_bit_length(sum);
  const int reduced_bits = ethosuc_bit_length(ethosuc_high_product(sum, root_half));
  const int32_t upper = ethosuc_shift_left(ethosuc_high_product(sum << (31 - bits), root_half), 1);
  const int32_t lower = ethosuc_shift_left(sum, 31 - reduced_bits);
  const int32_t r = upper < lower ? upper : lower;
  const int32_t quarters = 4 * (bits - 20) + (reduced_bits == bits ? 3 : 1);

  const int32_t p = (int32_t)(((int64_t)r + c + 1) / 2), q = 2 * (r - c);
  const int32_t square = ethosuc_high_product(q, q);
  const int32_t top = ethosuc_high_product(q, r) +
                      ethosuc_high_product(ethosuc_high_product(q, square), 117049297);
  const int32_t bottom_less_one =
      ethosuc_high_product(p, 1057819769 + q + ethosuc_high_product(square, 127690142)) +
      ethosuc_high_product(q, 638450708);
  const int32_t inverse = ethosuc_reciprocal((1 << 30) + bottom_less_one / 2);
  return ethosuc_shift_left(ethosuc_high_product(quarters << 23, log_2) +
                                ethosuc_high_product(ethosuc_shift_right(top, 6), inverse),
                            1);
}

#endif
