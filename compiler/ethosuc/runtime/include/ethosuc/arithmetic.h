/* The scalar arithmetic of generated CPU kernels, exact to TFLite's reference kernels, but
 * saturating where they wrap. Everything is inline, so firmware holds only what its models use. */
#ifndef ETHOSUC_ARITHMETIC_H
#define ETHOSUC_ARITHMETIC_H

#include <math.h>
#include <stdint.h>

/* Tensors of different types take turns at the same bytes of the arena. Keeping kernels apart
 * stops a compiler from reordering their accesses as if they could not overlap. */
#define ETHOSUC_KERNEL static __attribute__((noinline))

static inline int32_t ethosuc_clamp(int32_t x, int32_t low, int32_t high) {
  return x < low ? low : x > high ? high : x;
}

static inline int64_t ethosuc_clamp64(int64_t x, int64_t low, int64_t high) {
  return x < low ? low : x > high ? high : x;
}

static inline float ethosuc_clampf(float x, float low, float high) {
  return x < low ? low : x > high ? high : x;
}

/* Returns x, in a way that keeps a product from being fused with the sum that follows it. */
static inline float ethosuc_unfused(float x) {
  volatile float stored = x;
  return stored;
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

/* Rounds halves away from zero, and keeps the result within low <= 0 <= high. NaN is 0. */
static inline int32_t ethosuc_round(float x, int32_t low, int32_t high) {
  if (!(x > (float)low && x < (float)high)) return x > 0 ? high : x < 0 ? low : 0;
  const int32_t whole = (int32_t)x;
  return whole + (int32_t)(2 * (x - (float)whole));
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

/* a * b / 2^31, with halves rounded up. */
static inline int32_t ethosuc_high_product(int32_t a, int32_t b) {
  const int64_t product = ((int64_t)a * b + (1 << 30)) >> 31;
  return product > INT32_MAX ? INT32_MAX : (int32_t)product;
}

/* x / 2^bits, with halves rounded away from zero. */
static inline int32_t ethosuc_shift_right(int32_t x, int bits) {
  if (bits == 0) return x;
  if (bits > 32) return 0;
  return (int32_t)((x + ((int64_t)1 << (bits - 1)) - (x < 0)) >> bits);
}

/* x * 2^bits, saturated. */
static inline int32_t ethosuc_shift_left(int32_t x, int bits) {
  return (int32_t)ethosuc_clamp64(x * ((int64_t)1 << bits), INT32_MIN, INT32_MAX);
}

/* x * multiplier / 2^shift, rounded twice. */
static inline int32_t ethosuc_rescale(int32_t x, int32_t multiplier, int shift) {
  if (shift >= 31) return ethosuc_shift_right(ethosuc_high_product(x, multiplier), shift - 31);
  if (shift < 0) return x > 0 ? INT32_MAX : x < 0 ? INT32_MIN : 0;
  const int64_t product = ((int64_t)x * multiplier + ((1 << shift) >> 1)) >> shift;
  return (int32_t)ethosuc_clamp64(product, INT32_MIN, INT32_MAX);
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
  int bits = 0;
  for (; x > 0; x >>= 1) bits++;
  return bits;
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
