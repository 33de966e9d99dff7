/* Work on a whole row of elements, of which Helium takes 16 bytes at a time.
 *
 * A row may have any length and start at any element. No byte beyond it is touched.
 */
#ifndef ETHOSUC_ROWS_H
#define ETHOSUC_ROWS_H

#include "ethosuc/helium.h"

#if ETHOSUC_HELIUM
/* Returns the next 16 bytes, with zeros for any beyond the first `bytes`. */
ETHOSUC_INLINE uint8x16_t ethosuc_load_bytes(const void *first, int32_t bytes) {
  const uint8_t *const from = (const uint8_t *)first;
  return bytes >= 16 ? vldrbq_u8(from) : vldrbq_z_u8(from, vctp8q((uint32_t)bytes));
}

/* Returns eight int8 or int16 elements that lie `stride` apart, from values[i * stride] on. */
ETHOSUC_INLINE int16x8_t ethosuc_load_x8(const void *values, ethosuc_type type, int32_t i,
                                         int32_t stride) {
  const uint16x8_t lanes = {0, 1, 2, 3, 4, 5, 6, 7}, offsets = lanes * (uint16_t)stride;
  if (type == ETHOSUC_INT16) {
    const int16_t *const first = (const int16_t *)values + i * stride;
    return stride == 1 ? vldrhq_s16(first) : vldrhq_gather_shifted_offset_s16(first, offsets);
  }
  const int8_t *const first = (const int8_t *)values + i * stride;
  return stride == 1 ? vldrbq_s16(first) : vldrbq_gather_offset_s16(first, offsets);
}

/* The sums of the products of two rows, and of each row alone. */
typedef struct {
  uint32_t products, a, b;
} ethosuc_sums;

ETHOSUC_INLINE void ethosuc_add_bytes(ethosuc_sums *sums, ethosuc_type type, const uint8_t *a,
                                      const uint8_t *b, int32_t count) {
  const uint8x16_t x = ethosuc_load_bytes(a, count), y = ethosuc_load_bytes(b, count);
  if (type == ETHOSUC_UINT8) {
    sums->products = vmladavaq_u8(sums->products, x, y);
    sums->a = vaddvaq_u8(sums->a, x);
    sums->b = vaddvaq_u8(sums->b, y);
  } else {
    sums->products = (uint32_t)vmladavaq_s8((int32_t)sums->products, (int8x16_t)x, (int8x16_t)y);
    sums->a = (uint32_t)vaddvaq_s8((int32_t)sums->a, (int8x16_t)x);
    sums->b = (uint32_t)vaddvaq_s8((int32_t)sums->b, (int8x16_t)y);
  }
}

ETHOSUC_INLINE int32_t ethosuc_best_of_bytes(int32_t best, uint8x16_t x, ethosuc_type type,
                                             bool greatest) {
  switch (type) {
  case ETHOSUC_INT8:
    return greatest ? vmaxvq_s8((int8_t)best, (int8x16_t)x) : vminvq_s8((int8_t)best, (int8x16_t)x);
  case ETHOSUC_UINT8: return greatest ? vmaxvq_u8((uint8_t)best, x) : vminvq_u8((uint8_t)best, x);
  default:
    return greatest ? vmaxvq_s16((int16_t)best, (int16x8_t)x)
                    : vminvq_s16((int16_t)best, (int16x8_t)x);
  }
}
#endif

/* These two are memcpy and memset for 16 bytes or more. The last vector overlaps the one before. */
ETHOSUC_INLINE void ethosuc_copy(void *to, const void *from, int32_t bytes) {
#if ETHOSUC_HELIUM
  uint8_t *target = (uint8_t *)to;
  const uint8_t *source = (const uint8_t *)from;
  vstrbq_u8(target + bytes - 16, vldrbq_u8(source + bytes - 16));
  for (int32_t n = (bytes - 1) / 16; n > 0; n--, target += 16, source += 16) {
    vstrbq_u8(target, vldrbq_u8(source));
  }
#else
  memcpy(to, from, (size_t)bytes);
#endif
}

ETHOSUC_INLINE void ethosuc_fill(void *to, int value, int32_t bytes) {
#if ETHOSUC_HELIUM
  uint8_t *target = (uint8_t *)to;
  const uint8x16_t values = vdupq_n_u8((uint8_t)value);
  vstrbq_u8(target + bytes - 16, values);
  for (int32_t n = (bytes - 1) / 16; n > 0; n--, target += 16) vstrbq_u8(target, values);
#else
  memset(to, value, (size_t)bytes);
#endif
}

/* The sum of (a[i] - a_zero) * (b[i] - b_zero), for two rows of one 8-bit type. It fits 32 bits. */
ETHOSUC_INLINE int32_t ethosuc_dot(int32_t count, ethosuc_type type, const void *a, int32_t a_zero,
                                   const void *b, int32_t b_zero) {
#if ETHOSUC_HELIUM
  const uint8_t *x = (const uint8_t *)a, *y = (const uint8_t *)b;
  ethosuc_sums sums = {0, 0, 0};
  for (int32_t n = count / 16; n > 0; n--, x += 16, y += 16) {
    ethosuc_add_bytes(&sums, type, x, y, 16);
  }
  if (count % 16) ethosuc_add_bytes(&sums, type, x, y, count % 16);
  const uint32_t centred_b = sums.b - (uint32_t)count * (uint32_t)b_zero;
  return (int32_t)(sums.products - (uint32_t)b_zero * sums.a - (uint32_t)a_zero * centred_b);
#else
  int32_t sum = 0;
  for (int32_t i = 0; i < count; i++) {
    sum += (ethosuc_load(a, type, i) - a_zero) * (ethosuc_load(b, type, i) - b_zero);
  }
  return sum;
#endif
}

/* The sum of a[i * a_stride] * b[i * b_stride], where b is int8 or int16 and strides < 2^13. */
ETHOSUC_INLINE int64_t ethosuc_dot_wide(int32_t count, const int16_t *a, int32_t a_stride,
                                        const void *b, ethosuc_type type, int32_t b_stride) {
  int64_t sum = 0;
  int32_t i = 0;
#if ETHOSUC_HELIUM
  for (; i < (count & ~7); i += 8) {
    sum = vmlaldavaq_s16(sum, ethosuc_load_x8(a, ETHOSUC_INT16, i, a_stride),
                         ethosuc_load_x8(b, type, i, b_stride));
  }
#endif
  for (; i < count; i++) sum += (int64_t)a[i * a_stride] * ethosuc_load(b, type, i * b_stride);
  return sum;
}

/* The greatest or the least of a row of 8- or 16-bit elements, which is not empty. */
ETHOSUC_INLINE int32_t ethosuc_extreme(int32_t count, const void *row, ethosuc_type type,
                                       bool greatest) {
  int32_t best = ethosuc_load(row, type, 0);
#if ETHOSUC_HELIUM
  const int32_t bytes = count * ethosuc_size_of(type);
  if (bytes >= 16) {
    /* The last vector overlaps the one before. */
    const uint8_t *at = (const uint8_t *)row;
    best = ethosuc_best_of_bytes(best, vldrbq_u8(at + bytes - 16), type, greatest);
    for (int32_t n = (bytes - 1) / 16; n > 0; n--, at += 16) {
      best = ethosuc_best_of_bytes(best, vldrbq_u8(at), type, greatest);
    }
    return best;
  }
#endif
  for (int32_t i = 1; i < count; i++) {
    const int32_t value = ethosuc_load(row, type, i);
    if (greatest ? value > best : value < best) best = value;
  }
  return best;
}

/* Returns `i`, moved past any number of elements whose bits are not among the `span` patterns from
 * `first` upwards. Comparing bits needs no floating point, and so treats subnormals rightly. */
ETHOSUC_INLINE int32_t ethosuc_skip(int32_t i, int32_t count, const void *row, int32_t size,
                                    uint32_t first, uint32_t span) {
#if ETHOSUC_HELIUM
  for (; i <= count - 16 / size; i += 16 / size) {
    const uint8x16_t x = vldrbq_u8((const uint8_t *)row + i * size);
    const mve_pred16_t outside =
        size == 1   ? vcmpcsq_n_u8(vsubq_n_u8(x, (uint8_t)first), (uint8_t)span)
        : size == 2 ? vcmpcsq_n_u16(vsubq_n_u16((uint16x8_t)x, (uint16_t)first), (uint16_t)span)
                    : vcmpcsq_n_u32(vsubq_n_u32((uint32x4_t)x, first), span);
    if (outside != 0xffff) return i + __builtin_ctz(~(unsigned)outside) / size;
  }
#endif
  (void)count, (void)row, (void)size, (void)first, (void)span;
  return i;
}

/* Returns `i`, moved past any number of integers that are not above `bar`, or not below it. */
ETHOSUC_INLINE int32_t ethosuc_skip_to_beyond(int32_t i, int32_t count, const void *row,
                                              ethosuc_type type, int32_t bar, bool above) {
  const uint32_t first = above ? (uint32_t)bar + 1 : (uint32_t)ethosuc_lowest(type);
  const uint32_t end = above ? (uint32_t)ethosuc_highest(type) + 1 : (uint32_t)bar;
  return ethosuc_skip(i, count, row, ethosuc_size_of(type), first, end - first);
}

/* The same for floats. Those of one sign are in the order of their bits, outwards from zero. */
ETHOSUC_INLINE int32_t ethosuc_skip_to_beyondf(int32_t i, int32_t count, const float *row,
                                               float bar, bool above) {
  const uint32_t sign = UINT32_C(1) << 31, mirror = above ? 0 : sign;
  const uint32_t bits = ethosuc_bits_of(bar) ^ mirror, first = bits < sign ? bits + 1 : 0;
  return ethosuc_skip(i, count, row, 4, first ^ mirror, bits < sign ? sign - first : bits);
}

#endif
