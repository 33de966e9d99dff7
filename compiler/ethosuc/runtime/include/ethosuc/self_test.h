/* A known-answer test. The compiler's simulator makes the same patterns and checksums. */
#ifndef ETHOSUC_SELF_TEST_H
#define ETHOSUC_SELF_TEST_H

#include <string.h>

#include "ethosuc.h"
#include "ethosuc/checksum.h"

/* Each byte is `level` plus noise under `mask`. The noise changes every 2^`hold_log2` bytes. */
typedef struct ethosuc_pattern {
  uint8_t seed, level, mask, hold_log2;
} ethosuc_pattern;

/* Part of the arena: an input that takes the pattern, one that takes zeros, a result, or a result
 * that earlier trials have begun. */
enum { ETHOSUC_NOISE, ETHOSUC_ZEROS, ETHOSUC_RESULT, ETHOSUC_BEGUN };
typedef struct ethosuc_part {
  uint32_t offset, bytes;
  uint8_t role;
} ethosuc_part;

/* One run of one job. Its parts are filled in their order, so inputs come last. */
typedef struct ethosuc_trial {
  const ethosuc_job *job;
  const ethosuc_part *parts;
  uint32_t part_count;
  ethosuc_pattern pattern;
  uint32_t crc; /* Of all its results. */
} ethosuc_trial;

/* Results are filled too, so that an NPU which writes nothing fails. */
static inline void ethosuc_prepare_trial(const ethosuc_trial *trial, uint8_t *arena) {
  const ethosuc_pattern pattern = trial->pattern;
  for (uint32_t i = 0; i < trial->part_count; i++) {
    const ethosuc_part part = trial->parts[i];
    if (part.role == ETHOSUC_BEGUN) continue;
    if (part.role != ETHOSUC_NOISE) {
      memset(arena + part.offset, part.role == ETHOSUC_RESULT ? 0x5a : 0, part.bytes);
      continue;
    }
    for (uint32_t at = part.offset; at < part.offset + part.bytes; at++) {
      uint32_t noise = ((at >> pattern.hold_log2 << 8) + pattern.seed) * UINT32_C(2654435761);
      noise = (noise ^ noise >> 15) * UINT32_C(2246822519) >> 24;
      arena[at] = (uint8_t)(pattern.level + (noise & pattern.mask));
    }
  }
}

static inline bool ethosuc_passes_trial(const ethosuc_trial *trial, const uint8_t *arena) {
  uint32_t crc = 0;
  for (uint32_t i = 0; i < trial->part_count; i++) {
    const ethosuc_part part = trial->parts[i];
    if (part.role >= ETHOSUC_RESULT) crc = ethosuc_crc(crc, arena + part.offset, part.bytes);
  }
  return crc == trial->crc;
}

/* Checks the trial that has just run, if any, and starts the next. `run->step` counts them. */
static inline ethosuc_status ethosuc_run_trials(ethosuc_run *run, const ethosuc_trial *trials,
                                                unsigned count) {
  const unsigned next = run->step;
  if (next && !ethosuc_passes_trial(&trials[next - 1], run->arena)) {
    return ETHOSUC_ERROR_WRONG_ANSWER;
  }
  if (next == count) return ETHOSUC_OK;
  ethosuc_prepare_trial(&trials[next], run->arena);
  return ethosuc_yield(run, trials[next].job, next + 1);
}

/* A few patterns cannot give every weight a say, so the CPU checks the stored weights as well. */
static inline ethosuc_status ethosuc_check_weights(const ethosuc_job *job, uint32_t crc) {
  const bool intact = ethosuc_crc(0, job->weights, job->weights_bytes) == crc;
  return intact ? ETHOSUC_OK : ETHOSUC_ERROR_WRONG_ANSWER;
}

#endif
