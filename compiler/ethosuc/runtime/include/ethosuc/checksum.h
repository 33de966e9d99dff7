/* The CRC-32 that zlib computes. */
#ifndef ETHOSUC_CHECKSUM_H
#define ETHOSUC_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Continues a CRC, which starts as 0. Four bits at a time take a table of only 64 bytes. */
static inline uint32_t ethosuc_crc(uint32_t crc, const uint8_t *data, size_t bytes) {
  static const uint32_t remainders[16] = {
      0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
      0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c};
  uint32_t remainder = ~crc;
  for (size_t i = 0; i < bytes; i++) {
    remainder ^= data[i];
    remainder = remainder >> 4 ^ remainders[remainder & 15];
    remainder = remainder >> 4 ^ remainders[remainder & 15];
  }
  return ~remainder;
}

#endif
