/* The parts of a known-answer test. The compiler's simulator makes the same pattern and checksum. */
#ifndef ETHOSUC_SELF_TEST_H
#define ETHOSUC_SELF_TEST_H

#include "ethosuc.h"

/* Fills a tensor with noise that depends only on where each byte lies in the arena. */
static inline void ethosuc_fill_pattern(uint8_t *arena, uint32_t offset, uint32_t bytes) {
  for (uint32_t at = offset; at < offset + bytes; at++) {
    const uint32_t mixed = at * UINT32_C(2654435761);
    arena[at] = (uint8_t)((mixed ^ mixed >> 15) * UINT32_C(2246822519) >> 24);
  }
}

/* Compares a tensor's CRC-32, as zlib computes it. */
static inline ethosuc_status ethosuc_check_answer(const uint8_t *data, size_t bytes, uint32_t crc) {
  uint32_t remainder = UINT32_MAX;
  for (size_t i = 0; i < bytes; i++) {
    remainder ^= data[i];
    for (int bit = 0; bit < 8; bit++) {
      remainder = remainder >> 1 ^ (remainder & 1 ? UINT32_C(0xedb88320) : 0);
    }
  }
  return ~remainder == crc ? ETHOSUC_OK : ETHOSUC_ERROR_WRONG_ANSWER;
}

#endif
