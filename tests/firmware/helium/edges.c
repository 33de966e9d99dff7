/* The runtime's vector functions against plain loops, on rows of every length and alignment that
 * end where the board's SRAM does. A byte too many faults. Prints the line of any failure. */
#include <stdio.h>
#include <stdlib.h>

#include "ethosuc/conversions.h"
#include "ethosuc/rows.h"

#define SRAM_END (sram + 0x400000)
#define CHECK(condition) (void)((condition) || (printf("line %d\n", __LINE__), exit(1), 0))

enum { MOST = 70 };

static uint8_t *volatile sram = (uint8_t *)0x21000000;
static int16_t other[3 * MOST];
static float reals[MOST];

static void *random_row(int32_t bytes) {
  for (int32_t i = 1; i <= bytes; i++) SRAM_END[-i] = (uint8_t)(rand() >> 8);
  return SRAM_END - bytes;
}

static void check_rows(int32_t count, ethosuc_type type) {
  const void *const row = random_row(count * ethosuc_size_of(type));
  int32_t least = INT32_MAX, most = INT32_MIN, dot = 0;
  int64_t wide = 0;
  for (int32_t i = 0; i < count; i++) {
    const int32_t value = ethosuc_load(row, type, i);
    least = value < least ? value : least;
    most = value > most ? value : most;
    wide += (int64_t)other[3 * i] * value;
    if (type != ETHOSUC_INT16) dot += (value - 7) * (ethosuc_load(other, type, i) - 100);
  }
  CHECK(ethosuc_extreme(count, row, type, true) == most);
  CHECK(ethosuc_extreme(count, row, type, false) == least);
  CHECK(type == ETHOSUC_INT16 || ethosuc_dot(count, type, row, 7, other, 100) == dot);
  CHECK(type == ETHOSUC_UINT8 || ethosuc_dot_wide(count, other, 3, row, type, 1) == wide);
  const int32_t skipped = ethosuc_skip_to_beyond(0, count, row, type, most - 1, true);
  for (int32_t i = 0; i < skipped; i++) CHECK(ethosuc_load(row, type, i) < most);
  CHECK(!ETHOSUC_HELIUM || count - skipped < 16 || ethosuc_load(row, type, skipped) == most);
}

/* Bytes go in place, as the scheduler plans: they start with their floats, or end with them. */
static void check_conversions(int32_t count, ethosuc_type type) {
  const int32_t bytes = count * ethosuc_size_of(type);
  float *const floats = (float *)(void *)SRAM_END - count;
  const void *const row = random_row(bytes);
  int32_t stored[MOST];
  for (int32_t i = 0; i < count; i++) stored[i] = ethosuc_load(row, type, i);
  float *const wide = type == ETHOSUC_INT16 ? reals : floats;
  ethosuc_dequantize(count, row, type, 3, 0.25f, wide);
  for (int32_t i = 0; i < count; i++) CHECK(wide[i] == (float)(stored[i] - 3) / 4);
  void *const narrow = type == ETHOSUC_INT16 ? (void *)(SRAM_END - bytes) : (void *)floats;
  ethosuc_quantize(count, wide, narrow, type, 3, 0.25f, 3.99999976f, 2.38418579e-07f);
  for (int32_t i = 0; i < count; i++) CHECK(ethosuc_load(narrow, type, i) == stored[i]);
}

static void check_copies(int32_t bytes) {
  uint8_t *const row = (uint8_t *)random_row(bytes + 1) + 1;
  const uint8_t before = row[-1];
  ethosuc_copy(reals, row, bytes);
  CHECK(memcmp(reals, row, (size_t)bytes) == 0);
  ethosuc_fill(row, -3, bytes);
  for (int32_t i = 0; i < bytes; i++) CHECK(row[i] == 253);
  ethosuc_copy(row, reals, bytes);
  CHECK(memcmp(reals, row, (size_t)bytes) == 0 && row[-1] == before);
}

int main(void) {
  for (int i = 0; i < 3 * MOST; i++) other[i] = (int16_t)rand();
  for (int32_t count = 1; count <= MOST; count++) {
    check_copies(15 + count);
    for (int type = ETHOSUC_INT8; type <= ETHOSUC_INT16; type++) {
      check_rows(count, (ethosuc_type)type);
      check_conversions(count, (ethosuc_type)type);
    }
  }
  printf("%d\n", ETHOSUC_HELIUM + ETHOSUC_HELIUM_FLOATS);
  return fflush(stdout) || *(volatile uint8_t *)SRAM_END; /* This must fault. */
}
